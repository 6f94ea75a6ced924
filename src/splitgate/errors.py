"""The errors that splitgate raises on purpose, each with its exit code."""

from __future__ import annotations

import difflib
import errno
import math
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

_PASSING = {errno.EIO, errno.EAGAIN, errno.EBUSY, errno.ESTALE, errno.ETIMEDOUT, errno.ECONNRESET}
_FORBIDDEN = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST}
# A password may hold slashes, and a query may be a signature. Outside the web, `?` is a wildcard.
_USER = r"(?<=://)((?:(?!::)[^/\s])*:(?!:)(?:(?!://)\S)*|[^/\s]*)@"
_QUERY = r"(https?://[^\s?]*|://[^\s?]*(?=\?[^\s/]*=))\?\S*?(?=[:;,]?(\s|$))"


def without_credentials(text: str) -> str:
    """`text` with the user, password and query of any URL left out."""
    return re.sub(_QUERY, r"\1", re.sub(_USER, "", text)) if "://" in text else text


class SplitgateError(Exception):
    """A run could not reach a verdict. The message never quotes a cell."""

    exit_code = 3

    def __init__(self, message: str = "") -> None:
        super().__init__(without_credentials(message))


class TransientError(SplitgateError):
    """A disk or a server failed in a way that another try may not."""


class InputError(SplitgateError, ValueError):
    """Bad usage, or an input that is unreadable, empty or lacks a column."""

    exit_code = 2


class BlockedError(SplitgateError):
    """The data was read and may not be published, such as when it cannot be split as asked."""

    exit_code = 1


@contextmanager
def about(place: object) -> Iterator[None]:
    """Say where the bad input is that the block refuses."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Report a file that the system will not open as bad input, by name."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except OSError as error:
        kind = TransientError if error.errno in _PASSING else InputError
        raise kind(f"{path}: cannot be read: {error.strerror or error}") from None


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Report a folder that cannot be written to by its own name, not a hidden file's."""
    try:
        yield
    except OSError as error:
        if not error.errno:
            raise
        failure = f"{path}: cannot be written to: {os.strerror(error.errno)}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SplitgateError(f"{failure}; free some space and run again") from None
        kind = InputError if error.errno in _FORBIDDEN else SplitgateError
        raise (TransientError if error.errno in _PASSING else kind)(failure) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return "did you mean ...?" for the choice nearest to `word`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0)
    return f"did you mean '{by_folded[nearest[0]]}'?" if nearest else "there are none"


def require_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise InputError(f"{name}: '{value}' is not known; {suggest(str(value), choices)}")


def require_count(name: str, value: int, least: int = 1, most: int | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= (most or math.inf):
        span = f"from {least} to {most}" if most else f"of {least} or more"
        raise InputError(f"{name}: {value} is not a whole number {span}")


def newer_format(path: object, version: int, known: int) -> InputError:
    return InputError(
        f"{path}: has format version {version}, and this splitgate reads up to {known}; "
        "upgrade splitgate"
    )


def crash(error: BaseException) -> SplitgateError:
    """An unforeseen error as its type and place. Its message is dropped: it may hold cells."""
    if os.environ.get("SPLITGATE_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, OSError) and error.strerror:
        kind = TransientError if error.errno in _PASSING else SplitgateError
        return kind(f"{error.filename or 'system'}: {error.strerror}")
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "splitgate" in Path(frame.filename).parts] or frames
    place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else "splitgate"
    return SplitgateError(
        f"{place}: unexpected {type(error).__name__}; "
        "set SPLITGATE_DEBUG=1 for the traceback, which may quote cells"
    )


@contextmanager
def without_cells() -> Iterator[None]:
    """Let only splitgate's own errors out, since a library's message may quote a cell."""
    try:
        yield
    except SplitgateError:
        raise
    except Exception as error:
        raise crash(error) from None


def changed_during_run(shown: str) -> SplitgateError:
    return SplitgateError(f"{shown}: changed during the run; run again once it is fully written")


class UndecodableError(Exception):
    """Why an image or a clip cannot be decoded. The code that knows its name reports it."""
