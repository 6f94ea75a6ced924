"""Keep the files of `--junit` and `--markdown` true to the audit, however it ends."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from splitgate.cli import job_summary, junit
from splitgate.errors import InputError, SplitgateError, crash, without_credentials, writing
from splitgate.inputs.files import find_files
from splitgate.inputs.names import DATA_SUFFIXES
from splitgate.inputs.ready_made import require_splits
from splitgate.inputs.remote import is_remote

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult

_FORMS = {"--junit": junit, "--markdown": job_summary}
_REPORT_START = re.compile(rb'(## |<\?xml[^"]*".*<testsuite name=")splitgate audit', re.DOTALL)
_UNFINISHED = "the audit started and did not finish"


class _Report:
    """An open report. Each write replaces the last, unless it goes to a pipe or a terminal."""

    def __init__(self, flag: str, name: str, inputs: Sequence[str], stack: ExitStack) -> None:
        if not name or is_remote(name):
            raise InputError(f"{flag}: give the path of a local file")
        self.name, self.form, path = name, _FORMS[flag], Path(name)
        try:
            is_new = not os.path.lexists(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = stack.enter_context(path.open("ab", buffering=0))
        except OSError as error:
            cause = f"cannot be written to: {error.strerror}"
            raise InputError(f"{name}: {cause}; give {flag} another path") from None
        self.status = os.fstat(self.file.fileno())
        # With its value forgotten, the flag takes an input, which is then not among `inputs`.
        has_rows = self.status.st_size and path.suffix.lower() in (*DATA_SUFFIXES, ".txt")
        is_data = has_rows or any(map(self.is_at, _input_files(inputs)))
        if is_data and (any(map(self.is_at, inputs)) or not _is_a_report(path)):
            if is_new:
                path.unlink()
            raise InputError(f"{name}: is an input or a data file; give {flag} another path")
        self.is_stream = not stat.S_ISREG(self.status.st_mode) or any(map(self.is_at, (1, 2)))
        # Earlier commands of a GitHub step may have written their own summaries.
        is_shared = self.is_at(os.environ.get("GITHUB_STEP_SUMMARY", ""))
        self.start = self.status.st_size if is_shared else 0

    def is_at(self, place: Path | str | int) -> bool:
        with suppress(OSError):
            return os.path.samestat(self.status, os.stat(place))  # noqa: PTH116 (or a descriptor)
        return False

    def write(self, text: str) -> None:
        data = memoryview((("\n" if self.start else "") + text).encode())
        with writing(self.name):
            if not self.is_stream:
                self.file.truncate(self.start)
            while data:
                data = data[self.file.write(data) :]


def _is_a_report(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_REPORT_START.match(file.read(300)))
    return False


def _input_files(inputs: Sequence[str]) -> list[Path]:
    """Of a lone folder, only the splits are read."""
    places, files = [place for place in inputs if not is_remote(place)], []
    if len(inputs) == len(places) == 1 and Path(places[0]).is_dir():
        folder, places = places[0], []
        with suppress(InputError):
            places += require_splits(folder, Path(), "").splits.values()
    for place in places:
        with suppress(InputError):  # which the audit will raise
            files += [file.path for file in find_files(place, Path())]
    return files


def with_reports(
    audit: Callable[[], AuditResult], inputs: Sequence[str], names: Mapping[str, str | None]
) -> AuditResult:
    """`names` has each flag's file, which says "error" until there is a verdict, even if killed."""
    subject = " and ".join(map(without_credentials, inputs))
    with ExitStack() as stack:
        reports, refusals = _open(names, inputs, stack)
        try:
            if refusals:
                raise InputError("\n".join(refusals))
            for report in (report for report in reports if not report.is_stream):
                report.write(report.form.error_report(subject, _UNFINISHED))
            result = audit()
            sys.stdout.flush()
            for report in reports:
                report.write(report.form.audit_report(subject, result))
            return result
        except (KeyboardInterrupt, BrokenPipeError):
            _fail(reports, subject, _UNFINISHED)
            raise
        except BaseException as error:
            failure = error if isinstance(error, SplitgateError) else crash(error)
            _fail(reports, subject, str(failure))
            raise failure from None


def report_bad_usage(arguments: Sequence[str], message: str) -> None:
    """The line did not parse, so any other word of it may be an input."""
    names, others, words = {}, [], iter(arguments)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag not in _FORMS:
            others += [word, value] if flag.startswith("--") and value else [word]
        elif not (value := value if joined else next(words, "")).startswith("-"):
            names[flag] = value
    with ExitStack() as stack:
        _fail(_open(names, others, stack)[0], "the command line", message)


def _open(
    names: Mapping[str, str | None], inputs: Sequence[str], stack: ExitStack
) -> tuple[list[_Report], list[str]]:
    """Those that open, and why the others do not."""
    reports: list[_Report] = []
    refusals = []
    for flag, name in names.items():
        try:
            if name is not None:
                if any(report.is_at(name) and not report.is_stream for report in reports):
                    raise InputError(f"{name}: holds the other report; give {flag} another path")
                reports.append(_Report(flag, name, inputs, stack))
        except InputError as error:
            refusals.append(str(error))
    return reports, refusals


def _fail(reports: Iterable[_Report], subject: str, message: str) -> None:
    for report in reports:
        with suppress(SplitgateError):  # the first error is the one to tell
            report.write(report.form.error_report(subject, message))
