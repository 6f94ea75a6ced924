"""The reports that CI reads, `--junit` and `--markdown`: true to the command, however it ends."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitgate.checks.registry import kind_named
from splitgate.errors import InputError, SplitgateError, crash, without_credentials, writing
from splitgate.inputs.files import find_files
from splitgate.inputs.names import DATA_SUFFIXES
from splitgate.inputs.ready_made import require_splits
from splitgate.inputs.remote import is_remote
from splitgate.releases.markdown import block, code, codes, document, table
from splitgate.results import figure, visible

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult, Match
    from splitgate.api.scan import ScanResult
    from splitgate.checks.protocol import Check
    from splitgate.scoring.scores import Impact

R = TypeVar("R")

_REPORT_START = re.compile(rb'(?s)(## |<\?xml[^"]*".*<testsuite name=")splitgate (audit|scan)')


class _Report:
    """An open report. Each write replaces the last, unless it goes to a pipe or a terminal."""

    def __init__(
        self, command: str, flag: str, name: str, inputs: Sequence[str], stack: ExitStack
    ) -> None:
        if not name or is_remote(name):
            raise InputError(f"{flag}: give the path of a local file")
        self.name, self.flag, path = name, flag, Path(name)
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
        is_data = has_rows or any(map(self.is_at, _input_files(command, inputs)))
        may_stay = command == "audit" and _is_a_report(path)  # which skips its own reports
        if is_data and (any(map(self.is_at, inputs)) or not may_stay):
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


def _input_files(command: str, inputs: Sequence[str]) -> list[Path]:
    """Of a lone folder, an audit reads only the splits. A scan reads documents too."""
    places, files = [place for place in inputs if not is_remote(place)], list[Path]()
    if command == "scan":
        from splitgate.corpus.formats import corpus_files

        for place in places:
            with suppress(InputError):
                files += [file.path for file in corpus_files(place)]
        return files
    if len(inputs) == len(places) == 1 and Path(places[0]).is_dir():
        folder, places = places[0], []
        with suppress(InputError):
            places += require_splits(folder, Path(), "").splits.values()
    for place in places:
        with suppress(InputError):  # which the audit will raise
            files += [file.path for file in find_files(place, Path())]
    return files


def with_reports(
    run: Callable[[], R],
    inputs: Sequence[str],
    names: Mapping[str, str | None],
    command: str = "audit",
) -> R:
    """`names` has each flag's file, which says "error" until there is a verdict, even if killed."""
    subject = " and ".join(map(without_credentials, inputs))
    unfinished = f"the {command} started and did not finish"
    with ExitStack() as stack:
        reports, refusals = _open(command, names, inputs, stack)
        try:
            if refusals:
                raise InputError("\n".join(refusals))
            for report in (report for report in reports if not report.is_stream):
                report.write(_OF_ERROR[report.flag](command, subject, unfinished))
            result = run()
            sys.stdout.flush()
            for report in reports:
                report.write(_OF_RESULT[command, report.flag](subject, result))
            return result
        except (KeyboardInterrupt, BrokenPipeError):
            _fail(reports, command, subject, unfinished)
            raise
        except BaseException as error:
            failure = error if isinstance(error, SplitgateError) else crash(error)
            _fail(reports, command, subject, str(failure))
            raise failure from None


def report_bad_usage(command: str, arguments: Sequence[str], message: str) -> None:
    """The line did not parse, so any other word of it may be an input."""
    names, others, words = {}, [], iter(arguments)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag not in _OF_ERROR:
            others += [word, value] if flag.startswith("--") and value else [word]
        elif not (value := value if joined else next(words, "")).startswith("-"):
            names[flag] = value
    with ExitStack() as stack:
        _fail(_open(command, names, others, stack)[0], command, "the command line", message)


def _open(
    command: str, names: Mapping[str, str | None], inputs: Sequence[str], stack: ExitStack
) -> tuple[list[_Report], list[str]]:
    """Those that open, and why the others do not."""
    reports: list[_Report] = []
    refusals = []
    for flag, name in names.items():
        try:
            if name is not None:
                if any(report.is_at(name) and not report.is_stream for report in reports):
                    raise InputError(f"{name}: holds the other report; give {flag} another path")
                reports.append(_Report(command, flag, name, inputs, stack))
        except InputError as error:
            refusals.append(str(error))
    return reports, refusals


def _fail(reports: Iterable[_Report], command: str, subject: str, message: str) -> None:
    for report in reports:
        with suppress(SplitgateError):  # the first error is the one to tell
            report.write(_OF_ERROR[report.flag](command, subject, message))


# What each check of an audit came to.

_SHOWN = 20  # matches of a check, or notes
_CAVEAT = "A pass means no match under this policy. It is no proof that nothing leaks."


@dataclass(frozen=True)
class _Outcome:
    check: Check
    status: Literal["passed", "failed", "reported", "skipped"]
    matches: tuple[Match, ...]  # the first few of those that no stronger check has
    between: str = ""  # names the pair of splits, unless it is train and test


def _outcomes(result: AuditResult) -> list[_Outcome]:
    listed: dict[tuple[str | None, ...], list[Match]] = {}
    for match in (*result.matches, *result.reported):
        kind = kind_named(match.kind).name
        some = listed.setdefault((kind, match.column, match.earlier_split, match.split), [])
        if len(some) < _SHOWN:
            some.append(match)
    return [_outcome(c, tuple(listed.get((c.kind, c.column, *c.pair), ()))) for c in result.checks]


def _outcome(check: Check, matches: tuple[Match, ...]) -> _Outcome:
    between = "" if check.pair == ("train", "test") else " between {} and {}".format(*check.pair)
    if check.rows:
        return _Outcome(
            check, "failed" if check.action == "block" else "reported", matches, between
        )
    # A check that saw no rows is never a pass. One for target leakage can do with train alone.
    saw_rows = check.compared[0] if kind_named(check.kind).of_columns else all(check.compared)
    return _Outcome(check, "passed" if saw_rows else "skipped", (), between)


# JUnit XML: one test case for each check.

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _junit(subject: str, result: AuditResult) -> str:
    cases = [_check_case(subject, outcome) for outcome in _outcomes(result)]
    seen = Counter[str]()
    for case in cases:  # one column can leak the target in each split
        seen[name := case.attrib["name"]] += 1
        case.set("name", name if seen[name] == 1 else f"{name} ({seen[name]})")
    said = Element("system-out")
    said.text = _lines([*(f"NOTE: {note}" for note in result.notes), result.summary, _CAVEAT])
    return _suite("audit", subject, [*cases, said])


def _junit_of_scan(subject: str, result: ScanResult) -> str:
    """One test case for each benchmark."""
    cases = []
    for b in result.benchmarks:
        cases.append(case := _case(subject, b.name))
        if b.matched_rows:
            own = (m for m in result.matches if m.benchmark == b.name)
            rows = [f"{m.file}[{m.row}] -> {m.benchmark}[{m.item}] ({m.kind})" for m in own]
            if more := b.matched_rows - len(rows):
                rows.append(f"{more} row(s) are not listed here")
            message = f"{b.matched_items} of {b.items} items are in {b.matched_rows} row(s)"
            SubElement(case, "failure", type="benchmark", message=message).text = _lines(rows)
        SubElement(case, "system-out").text = (
            f"{b.items} items; {b.templates} template(s) set aside; "
            f"{b.whole_only} item(s) searched only whole"
        )
    said = Element("system-out")
    said.text = _lines([*(f"NOTE: {note}" for note in result.notes), result.summary, _CAVEAT])
    return _suite("scan", subject, [*cases, said])


def _junit_error(command: str, subject: str, message: str) -> str:
    case = _case(subject, command)
    lines = message.split("\n")
    SubElement(case, "error", message=visible(lines[0])).text = _lines(lines)
    return _suite(command, subject, [case])


def _case(subject: str, name: str) -> Element:
    # Viewers merge cases of equal names, so the inputs tell one audit's from another's.
    return Element("testcase", classname=visible(subject), name=visible(name), time="0")


def _check_case(subject: str, outcome: _Outcome) -> Element:
    check = outcome.check
    name = f"{check.kind} on {check.column}" if check.column else check.kind
    case = _case(subject, name + outcome.between)
    earlier, later = check.pair
    rows = [f"{later}[{m.test}] -> {earlier}[{m.train}] ({m.kind})" for m in outcome.matches]
    if not check.detail and (more := check.rows - len(rows)):
        rows.append(f"{more} row(s) are not listed here")
    if outcome.status == "failed":
        failure = SubElement(case, "failure", type=check.kind, message=visible(str(check)))
        failure.text = _lines(rows)
    elif outcome.status == "reported":
        SubElement(case, "system-out").text = _lines([f"REPORT {check}", *rows])
    elif outcome.status == "skipped":
        SubElement(case, "skipped", message="it had too few rows with a value to compare")
    return case


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(map(visible, lines))


def _suite(command: str, subject: str, children: Sequence[Element]) -> str:
    suite = Element("testsuite", name=visible(f"splitgate {command} {subject}"))
    suite.extend(children)
    counts = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in _COUNTED.items()}
    counts["tests"] = str(len(suite.findall("testcase")))
    suite.attrib |= counts
    (root := Element("testsuites", counts)).append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


# Markdown, short enough for the summary page of a CI job.


def _markdown(subject: str, result: AuditResult) -> str:
    found, steps = _outcomes(result), ", ".join(result.policy["normalize"]) or "none"
    checks = (
        [_name(o), "**failed**" if o.status == "failed" else o.status, o.check.rows] for o in found
    )
    remarks = [str(o.check) for o in found if o.check.detail] + list(result.notes)
    return document(
        [
            f"## splitgate audit: {result.verdict}",
            f"{code(subject)}: {_counts(result)}",
            table(["check", "result", "rows"], checks),
            *_matches(found),
            *_impact(result.impact),
            *_notes(remarks),
            f"Key: {codes(result.policy['key'])}. Normalization: {steps}. {_CAVEAT}",
        ]
    )


def _markdown_of_scan(subject: str, result: ScanResult) -> str:
    counts = (
        [code(b.name), b.items, b.matched_items, b.matched_rows, b.templates, b.whole_only]
        for b in result.benchmarks
    )
    heads = ["items", "matched items", "matched rows", "templates set aside", "searched only whole"]
    parts = [
        f"## splitgate scan: {result.verdict}",
        f"{code(subject)}: **{result.matched_rows} of {result.rows}** rows match a benchmark.",
        table(["benchmark", *heads], counts),
    ]
    for b in (b for b in result.benchmarks if b.matched_rows):
        own = [
            [code(m.file), m.row, m.item, m.kind] for m in result.matches if m.benchmark == b.name
        ]
        parts.append(f"### {code(b.name)}: {len(own)} of {b.matched_rows} row(s)")
        parts.append(table(["file", "row", "item", "match"], own))
    words = f"A run is {result.policy['contained']} words. {_CAVEAT}"
    return document([*parts, *_notes(result.notes), words])


def _markdown_error(command: str, subject: str, message: str) -> str:
    heading = f"## splitgate {command}: error"
    return document([heading, f"{code(subject)}: there is no verdict.", block(message)])


def _counts(result: AuditResult) -> str:
    test = f"**{result.matched_test_rows} of {result.test_rows}** test rows"
    waived = f" {result.waived} more have only waived matches." * bool(result.waived)
    if not result.holdout_rows:
        return f"{test} have a blocking match among {result.train_rows} train rows.{waived}"
    return (
        f"{test} and **{result.matched_holdout_rows} of {result.holdout_rows}** holdout rows have "
        f"a blocking match in an earlier split. Train has {result.train_rows} rows.{waived}"
    )


def _name(outcome: _Outcome) -> str:
    check = outcome.check
    return check.kind + (f" on {code(check.column)}" if check.column else "") + outcome.between


def _matches(found: Sequence[_Outcome]) -> Iterator[str]:
    for outcome in (outcome for outcome in found if outcome.matches):
        yield f"### {_name(outcome)}: {len(outcome.matches)} of {outcome.check.rows} row(s)"
        yield table(
            [*(f"{split} row" for split in reversed(outcome.check.pair)), "match"],
            ([m.test, m.train, m.kind + ", label conflict" * m.conflicts] for m in outcome.matches),
        )


def _impact(impact: Impact | None) -> Iterator[str]:
    if impact:
        yield f"### {impact.model} on test"
        yield table(
            ["metric", "test rows", "count", "score", "95% interval"],
            (
                [
                    *(s.metric, s.subset, s.rows, figure(s.score)),
                    " to ".join(map(figure, s.interval or ())),
                ]
                for s in impact.scores
            ),
        )


def _notes(notes: Sequence[str]) -> Iterator[str]:
    if notes:
        more = [f"and {len(notes) - _SHOWN} more"] * (len(notes) > _SHOWN)
        yield "### Notes"
        yield block("\n".join(map(visible, [*notes[:_SHOWN], *more])))


_OF_RESULT: dict[tuple[str, str], Callable[[str, Any], str]] = {
    ("audit", "--junit"): _junit,
    ("audit", "--markdown"): _markdown,
    ("scan", "--junit"): _junit_of_scan,
    ("scan", "--markdown"): _markdown_of_scan,
}
_OF_ERROR = {"--junit": _junit_error, "--markdown": _markdown_error}
