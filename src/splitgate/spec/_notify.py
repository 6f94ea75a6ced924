"""The `notify` key of a release spec or a gold spec: whom to tell how a run ended."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from splitgate._errors import InputError

Ending = Literal["blocked", "crashed", "published", "unchanged", "finished"]


def is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and parts.scheme in ("http", "https") and not re.search(r"\s", text)


@dataclass(frozen=True)
class Notify:
    # No message quotes a value, since a secret may have been put under any of these keys.
    webhook: str | None = field(default=None, repr=False)
    webhook_env: str | None = None
    block: str | None = None
    when: tuple[Ending, ...] = ("blocked", "crashed")

    def __post_init__(self) -> None:
        if self.webhook is not None and not is_web_address(self.webhook):
            raise InputError(
                "webhook: expected an http(s) address; to keep it in an environment variable, "
                "name that in `webhook_env`"
            )
        if self.webhook_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.webhook_env):
            raise InputError("webhook_env: give the name of a variable, in capitals and with no $")
        if self.block is not None and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", self.block):
            raise InputError("block: expected a block's type and name, as in slack-webhook/alerts")
        if not (self.webhook or self.webhook_env or self.block):
            raise InputError("give `webhook_env`, `webhook` or `block`")
