"""Reach a board through its site's API."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar

from splitgate.adapters import adapter
from splitgate.competition.judging import SubmitResult
from splitgate.competition.standings import BoardResult
from splitgate.errors import InputError, SplitgateError, TransientError

R = TypeVar("R")

_CONNECT_SECONDS, _SCORING_SECONDS = 10, 900


def is_site(place: str | os.PathLike[str]) -> bool:
    return os.fspath(place).lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class Site:
    url: str
    token: str | None

    def __post_init__(self) -> None:
        if "#" in self.url:  # an error must not quote it
            raise InputError("url: give the site's address alone, and what follows # as --token")

    def show(self) -> BoardResult:
        return self._ask(BoardResult, "GET", "leaderboard")

    def submit(self, file: BinaryIO) -> SubmitResult:
        files = {"file": ("submission.csv", file)}
        return self._ask(SubmitResult, "POST", "submissions", headers=self._bearer(), files=files)

    def select(self, numbers: Sequence[int]) -> BoardResult:
        form = {"number": list(map(str, numbers))}
        return self._ask(BoardResult, "POST", "selections", headers=self._bearer(), data=form)

    def _bearer(self) -> dict[str, str]:
        token = (self.token or os.environ.get("SPLITGATE_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(f"{self.url}: give your team's token as --token or SPLITGATE_TOKEN")
        return {"Authorization": f"Bearer {token}"}

    def _ask(self, kind: type[R], method: str, name: str, **request: Any) -> R:
        import httpx

        address = f"{self.url.rstrip('/')}/api/{name}"
        timeout = httpx.Timeout(_SCORING_SECONDS, connect=_CONNECT_SECONDS)
        try:
            response = httpx.request(method, address, timeout=timeout, **request)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise InputError(f"{self.url}: is not a valid address") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise TransientError(f"{self.url}: cannot be reached: {error}") from None
        except httpx.HTTPError:
            raise SplitgateError(
                f"{self.url}: gave no answer; see with `board show` whether it took the request"
            ) from None
        try:
            if response.is_success:
                return adapter(kind).validate_json(response.content)
            reason = response.json()["error"]
        except (ValueError, LookupError, TypeError):
            moved = response.headers.get("location")
            reason = f"did not answer as a board does (HTTP {response.status_code}); " + (
                f"it points to {moved}" if moved else "give the address of its first page"
            )
        passing = response.is_server_error or response.status_code == 429
        raise (TransientError if passing else InputError)(f"{self.url}: {reason}")
