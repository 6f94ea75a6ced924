"""Send a notice to a webhook or a notification block. No message here holds an address."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import iscoroutine

import httpx
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.utilities.asyncutils import run_coro_as_sync

from splitgate.errors import InputError, SplitgateError, TransientError
from splitgate.spec.model import Notify, is_web_address
from splitgate.tasks.notice import Notice

_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = (1.0, 4.0)
_LOGGERS_THAT_QUOTE_ADDRESSES = ("apprise", "httpcore", "httpx", "urllib3")


def deliver(notice: Notice, notify: Notify) -> list[str]:
    """Try each place that `notify` names, and return a line for each that failed."""
    if ("blocked" if notice.status == "incomplete" else notice.status) not in notify.when:
        return []
    senders: dict[str, Callable[[], None]] = {}
    if address := notify.webhook:
        senders["webhook"] = partial(_post, notice, address)
    if variable := notify.webhook_env:
        senders["webhook_env"] = lambda: _post(notice, address_in(variable))
    if block := notify.block:
        senders["block"] = partial(_notify, notice, block)
    with _libraries_silenced():
        causes = {key: _failure_of(send) for key, send in senders.items()}
    return [f"notify.{key}: not delivered: {cause}" for key, cause in causes.items() if cause]


def address_in(variable: str) -> str:
    if not (address := os.environ.get(variable, "").strip()):
        raise InputError(f"the variable {variable} is not set")
    if not is_web_address(address):
        raise InputError(f"the variable {variable} does not hold an http(s) address")
    return address


def load_block(slug: str) -> NotificationBlock:
    import prefect.blocks.notifications  # noqa: F401  (it registers the built-in types)

    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise InputError(f"the Prefect server has no usable block {slug}") from None
    if not isinstance(block, NotificationBlock):
        raise InputError(f"{slug} is not a notification block")
    return block


def _failure_of(send: Callable[[], None]) -> str | None:
    for pause in (*_RETRY_SECONDS, None):
        try:
            send()
        except Exception as error:
            failure = _without_address(error)
            if pause is None or not isinstance(failure, TransientError):
                return str(failure)
            time.sleep(pause)
        else:
            break
    return None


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


def _post(notice: Notice, address: str) -> None:
    # `text` is what the incoming webhooks of Slack and its likes show.
    message = {"text": f"{notice.subject}\n{notice.body}", **notice.payload()}
    with httpx.stream("POST", address, json=message, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()


def _notify(notice: Notice, slug: str) -> None:
    block = load_block(slug)
    with block.raise_on_failure():
        sent: object = block.notify(notice.body, subject=notice.subject)
        if iscoroutine(sent):
            run_coro_as_sync(sent)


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
