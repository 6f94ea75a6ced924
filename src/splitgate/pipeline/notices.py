"""How a run ended, in counts, and telling the spec's webhooks. No message holds an address."""

from __future__ import annotations

import datetime as dt
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import httpx
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from splitgate.documents import load_document
from splitgate.errors import InputError, SplitgateError, TransientError, crash
from splitgate.pipeline.events import Announced, Warned, emit
from splitgate.results import as_json, figure, visible
from splitgate.spec import Notify, is_web_address, validated

if TYPE_CHECKING:
    from splitgate.gold.result import GoldRunResult
    from splitgate.pipeline.result import ReleaseResult

Kind = Literal["release", "gold"]

FORMAT_VERSION = 1
_MOST_PROBLEMS, _MOST_CHARACTERS = 5, 300
_DISCORD_CHARACTERS = 2000
_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = (1.0, 4.0)
_LONGEST_PAUSE_SECONDS = 300
_LOGGERS_THAT_QUOTE_ADDRESSES = ("apprise", "httpcore", "httpx", "urllib3")
# Tags, mentions, entities, the end of a code span, and the placeholders of Prefect's templates.
_LOOK_ALIKES = str.maketrans("<>@&`{}", "‹›＠＆'｛｝")


def _now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Notice:
    flow: Kind
    name: str
    status: str
    version: int | None = None
    counts: dict[str, int | float] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    path: str | None = None
    flow_run_id: str | None = None
    url: str | None = None
    time: str = field(default_factory=_now)

    @classmethod
    def of_release(cls, result: ReleaseResult) -> Notice:
        rows = {name: split.rows for name, split in result.splits.items()}
        rows = rows or result.stages["ingest"]["rows"]
        counts: dict[str, int | float] = {f"{name}_rows": count for name, count in rows.items()}
        counts |= {} if result.overlap is None else {"overlap": result.overlap}
        name, path = result.name, str(result.path)
        return cls("release", name, result.status, result.version, counts, result.problems, path)

    @classmethod
    def of_gold(cls, result: GoldRunResult) -> Notice:
        known = {"score": result.score, "invented": result.invented}
        counts = {name: value for name, value in known.items() if value is not None}
        path = str(result.path)
        return cls("gold", result.name, result.status, None, counts, result.problems, path)

    @property
    def event(self) -> str:
        return f"splitgate.{self.flow}.{self.status}"

    @property
    def subject(self) -> str:
        name = re.sub(r"[^\w.-]", "-", self.name)
        version = f" v{self.version}" if self.version else ""
        return f"splitgate {self.flow} {name}{version}: {self.status}"

    @property
    def figures(self) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')} {figure(value) if isinstance(value, float) else value}"
            for name, value in self.counts.items()
        )

    @property
    def body(self) -> str:
        lines = [self.figures, *(f"- {chat_text(problem)}" for problem in self._first_problems())]
        if (more := len(self.problems) - _MOST_PROBLEMS) > 0:
            lines.append(f"- and {more} more")
        if self.path:
            lines.append(f"{'Evidence' if self.problems else 'Folder'}: {chat_text(self.path)}")
        return "\n".join(filter(None, [*lines, self.url]))

    @property
    def text(self) -> str:
        return f"{self.subject}\n{self.body}"

    def payload(self) -> dict[str, Any]:
        problems = {"problems": self._first_problems(), "problem_count": len(self.problems)}
        return {"format_version": FORMAT_VERSION, "event": self.event} | as_json(self) | problems

    def _first_problems(self) -> list[str]:
        return [
            text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 3] + "..."
            for text in self.problems[:_MOST_PROBLEMS]
        ]


def chat_text(text: str) -> str:
    """Make text inert for a reader of Markdown, Slack's markup or HTML, which share no escape."""
    return f"`{visible(text).translate(_LOOK_ALIKES)}`"


@dataclass(frozen=True)
class Audience:
    name: str
    notify: Notify | None = None
    known: bool = True  # False if the spec is too broken to say

    @classmethod
    def of(cls, spec: Path) -> Audience:
        """Read only these two keys, so that a mistake in any other can still be reported."""
        name = spec.stem
        with suppress(SplitgateError):
            if isinstance(document := load_document(spec, str(spec)), dict):
                name, keys = str(document.get("name") or name)[:100], document.get("notify")
                return cls(name, None if keys is None else validated(keys, Notify, spec))
        return cls(name, known=False)


@contextmanager
def announcing(
    flow: Kind, spec: Path, announce: Callable[[Notice, Notify | None], Notice]
) -> Iterator[Callable[[Notice], Notice]]:
    """Announce an error that leaves the block, and yield the way to announce any other ending."""
    audience = Audience.of(spec)
    try:
        yield lambda notice: announce(notice, audience.notify)
    except Exception as error:
        said = str(error if isinstance(error, SplitgateError) else crash(error))
        notice = Notice(flow, audience.name, "crashed", problems=tuple(said.split("\n")))
        announce(notice, audience.notify)
        raise


def announce(notice: Notice, notify: Notify | None) -> Notice:
    """Deliver a notice without Prefect. A failure is reported, and is never an error."""
    for failure in deliver(notice, notify) if notify else ():
        if not emit(Warned(failure)):
            logging.getLogger("splitgate").warning("%s", failure)
    emit(Announced(notice))
    return notice


def deliver(
    notice: Notice, notify: Notify, to_block: Callable[[Notice, str], None] | None = None
) -> list[str]:
    """Try each place that `notify` names, and return a line for each that failed."""
    if ("blocked" if notice.status == "incomplete" else notice.status) not in notify.when:
        return []
    senders: dict[str, Callable[[], None]] = {}
    if address := notify.webhook:
        senders["webhook"] = partial(_post, notice, address)
    if variable := notify.webhook_env:
        senders["webhook_env"] = lambda: _post(notice, address_in(variable))
    if to_block and (block := notify.block):
        senders["block"] = partial(to_block, notice, block)
    with _libraries_silenced():
        causes = {key: _failure_of(send) for key, send in senders.items()}
    return [f"notify.{key}: not delivered: {cause}" for key, cause in causes.items() if cause]


def address_in(variable: str) -> str:
    if not (address := os.environ.get(variable, "").strip()):
        raise InputError(f"the variable {variable} is not set")
    if not is_web_address(address):
        raise InputError(f"the variable {variable} does not hold an http(s) address")
    return address


def _failure_of(send: Callable[[], None]) -> str | None:
    for pause in (*_RETRY_SECONDS, None):
        try:
            send()
        except Exception as error:
            failure = _without_address(error)
            if pause is None or not isinstance(failure, TransientError):
                return str(failure)
            if (asked := _retry_after(error)) > _LONGEST_PAUSE_SECONDS:
                return f"{failure}, with a wait of over {_LONGEST_PAUSE_SECONDS} seconds"
            time.sleep(max(pause, asked))
        else:
            break
    return None


def _retry_after(error: Exception) -> float:
    if not isinstance(error, httpx.HTTPStatusError):
        return 0
    asked = error.response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return float(asked)  # Discord's has a fraction, which the standard does not allow
    with suppress(InvalidHeader, ValueError):
        return Retry().parse_retry_after(asked)
    return 0


def _without_address(error: Exception) -> SplitgateError:
    if isinstance(error, SplitgateError):
        return error
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        kind = TransientError if status == 429 or status >= 500 else SplitgateError
        return kind(f"the answer was HTTP {status}")
    if isinstance(error, httpx.TransportError):
        return TransientError(f"there was no answer ({type(error).__name__})")
    return SplitgateError(f"sending failed ({type(error).__name__})")


def _for_any(notice: Notice) -> dict[str, Any]:
    # `text` is what the incoming webhooks of Slack and its likes show.
    return {"text": notice.text, **notice.payload()}


def _for_discord(notice: Notice) -> dict[str, Any]:
    text = notice.text
    if len(text) > _DISCORD_CHARACTERS:  # at a line's end, so that no code span is left open
        text = text[:_DISCORD_CHARACTERS].rpartition("\n")[0]
    return {"content": text, "allowed_mentions": {"parse": []}}


def _for_teams(notice: Notice) -> dict[str, Any]:
    # A text run is shown as it is, whereas a card's Markdown has no code spans to keep names inert.
    lines = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
        for line in notice.text.split("\n")
    ]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": lines}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    # A workflow that posts no card has the same kind of address, and reads the usual keys.
    return {"type": "message", "attachments": [attachment], **_for_any(notice)}


# Services that drop or refuse the usual message, by the host and path of their webhooks.
_CHAT_SERVICES: dict[str, Callable[[Notice], dict[str, Any]]] = {
    r"(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/[^/]+/[^/]+/?": _for_discord,
    r"chat\.googleapis\.com/.*": lambda notice: {"text": notice.text},
    r"[^/]+\.(logic\.azure|powerplatform|appsplatform)\.[^/]+/.*": _for_teams,
}


def message_for(notice: Notice, address: str) -> dict[str, Any]:
    url = httpx.URL(address)
    for service, message in _CHAT_SERVICES.items():
        if re.fullmatch(service, url.host + url.path):
            return message(notice)
    return _for_any(notice)


def _post(notice: Notice, address: str) -> None:
    message = message_for(notice, address)
    with httpx.stream("POST", address, json=message, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()


@contextmanager
def _libraries_silenced() -> Iterator[None]:
    levels = {log: log.level for log in map(logging.getLogger, _LOGGERS_THAT_QUOTE_ADDRESSES)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
