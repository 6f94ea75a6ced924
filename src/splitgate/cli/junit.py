"""An audit as JUnit XML: one test case for each check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitgate.cli.outcomes import CAVEAT, Outcome, outcomes
from splitgate.results import visible

if TYPE_CHECKING:
    from splitgate.api.audit import AuditResult

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def audit_report(subject: str, result: AuditResult) -> str:
    cases = [_check_case(subject, outcome) for outcome in outcomes(result)]
    seen = Counter[str]()
    for case in cases:  # one column can leak the target in each split
        seen[name := case.attrib["name"]] += 1
        case.set("name", name if seen[name] == 1 else f"{name} ({seen[name]})")
    said = Element("system-out")
    said.text = _lines([*(f"NOTE: {note}" for note in result.notes), result.summary, CAVEAT])
    return _document(subject, [*cases, said])


def error_report(subject: str, message: str) -> str:
    case = _case(subject, "audit")
    lines = message.split("\n")
    SubElement(case, "error", message=visible(lines[0])).text = _lines(lines)
    return _document(subject, [case])


def _case(subject: str, name: str) -> Element:
    # Viewers merge cases of equal names, so the inputs tell one audit's from another's.
    return Element("testcase", classname=visible(subject), name=visible(name), time="0")


def _check_case(subject: str, outcome: Outcome) -> Element:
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


def _document(subject: str, children: Sequence[Element]) -> str:
    suite = Element("testsuite", name=visible(f"splitgate audit {subject}"))
    suite.extend(children)
    counts = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in _COUNTED.items()}
    counts["tests"] = str(len(suite.findall("testcase")))
    suite.attrib |= counts
    (root := Element("testsuites", counts)).append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
