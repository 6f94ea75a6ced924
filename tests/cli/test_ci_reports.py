import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import splitgate

BOTH = ("--junit", "out/a.xml", "--markdown", "out/a.md")
ODD = "<img src=x>|`a`\\| [b](c) @d ]]>&\x01\ufffe\n# e"


@pytest.fixture(autouse=True)
def inputs(write, monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    for name, texts in (("train", ["secret a", "secret b"]), ("test", ["secret c", "SECRET b"])):
        columns = {"id": ["1", "2"], "text": texts, "none": ["", ""]}
        write(f"data/{name}.csv", columns | {ODD: [f"secret {name}", "secret both"]})
    write("data/other.csv", {"id": ["1"], "text": ["secret z"]})


def cases(path="out/a.xml"):
    suite = ElementTree.parse(path).find("testsuite")
    found = {case.get("name"): [child.tag for child in case] for case in suite.iter("testcase")}
    assert int(suite.get("tests")) == len(found)
    for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(suite.get(count)) == list(found.values()).count([tag])
    return found


def test_each_check_is_a_case_and_users_strings_stay_text(cli):
    flags = ("--key", "text", "--id", "id", "--group", ODD, "--label", "none", "--show-text")
    assert cli("audit", "data/train.csv", "data/test.csv", *flags, *BOTH).code == 1
    shown = ODD.replace("\x01\ufffe\n", r"\x01\ufffe\n")
    assert cases() == {
        "normalized": ["failure"],
        f"group on {shown}": ["failure"],
        "id on id": ["system-out"],
        "target": ["skipped"],
    }
    failure = ElementTree.parse("out/a.xml").find(".//failure")
    assert failure.text == "test[1] -> train[1] (normalized)"
    page = MarkdownIt("commonmark").enable("table").render(Path("out/a.md").read_text())
    tags = {"h2", "h3", "p", "pre", "code", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) <= tags
    escaped = shown.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert f"<td>group on <code>{escaped}</code></td>\n<td><strong>failed" in page
    assert "<strong>1 of 2</strong>" in page
    assert "secret" not in (page + Path("out/a.xml").read_text()).lower()


def test_a_check_that_only_reports_does_not_fail(cli):
    assert cli("audit", "data/train.csv", "data/other.csv", "--id", "id", *BOTH).code == 0
    assert cases() == {"normalized": [], "id on id": ["system-out"]}
    assert Path("out/a.md").read_text().startswith("## splitgate audit: clean\n")


def test_findings_of_one_name_are_separate_cases(cli, write, tickets):
    files = []
    for start in (0, 1000):
        columns = tickets(start, 200)
        files.append(write(f"{start}.csv", columns | {"label": sorted(columns["label"])}))
    assert cli("audit", *files, "--key", "text", "--label", "label", *BOTH).code == 0
    assert cases()["target"] == cases()["target (2)"] == ["system-out"]


def test_many_matches_make_a_short_summary_with_the_impact(cli, write, tickets):
    files = write("a.csv", tickets(0, 60)), write("b.csv", tickets(20, 60))
    assert cli("audit", *files, "--label", "label", "--impact", *BOTH).code == 1
    summary = Path("out/a.md").read_text()
    assert (summary.count("| identical |"), "20 of 40 row(s)" in summary) == (20, True)
    assert "| f1_macro | leaked | 40 | 1.000 |" in summary


@pytest.mark.parametrize(
    ("more", "error", "code", "said"),
    [
        (["--key", "absent"], None, 2, "absent"),
        (["--near", "x"], None, 2, "See --help"),
        (["--header", "--no-header"], None, 2, "contradicts"),
        ([], ValueError("secret"), 3, "unexpected ValueError"),
        ([], KeyboardInterrupt(), 3, "did not finish"),
    ],
)
def test_no_verdict_leaves_an_error_where_a_pass_was(cli, monkeypatch, more, error, code, said):
    def fail(*_, **__):
        left_by_a_kill.append(cases())
        raise error

    line, left_by_a_kill = ("audit", "data/train.csv", "data/other.csv", *BOTH), []
    assert cli(*line).code == 0
    if error:
        monkeypatch.setattr(splitgate, "audit", fail)
    assert cli(*line, *more).code == code
    assert [cases(), *left_by_a_kill] == [{"audit": ["error"]}] * (2 if error else 1)
    for text in (Path("out/a.xml").read_text(), Path("out/a.md").read_text()):
        assert said in text
        assert not re.search("clean|secret", text)


@pytest.mark.parametrize(
    "line",
    [
        "data/train.csv data/test.csv --junit data/../data/test.csv",
        "bare data/test.csv --junit link",
        "bare data/test.csv --junit hard",
        "ba* data/test.csv --markdown bare",
        "bare data/test.csv --junit bare --near x",
        "data data/test.csv --junit data/new.xml",
        "--junit data/train.csv data/test.csv",
        "bare data/test.csv --junit data",
        "bare data/test.csv --junit bare/a.xml",
        "bare data/test.csv --junit=",
        "bare data/test.csv --junit s3://bucket/a.xml",
    ],
)
def test_a_bad_path_is_refused_before_the_work_and_changes_nothing(cli, write, monkeypatch, line):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    Path("link").symlink_to(write("bare", "text\nrow\n"))
    os.link("bare", "hard")
    before = files()
    monkeypatch.setattr(splitgate, "audit", None)
    ran = cli("audit", *line.split())
    assert (ran.code, files()) == (2, before), ran.err


@pytest.mark.parametrize("markdown", ["data", "a.xml"])
def test_one_bad_path_leaves_an_error_in_the_other(cli, write, markdown):
    ran = cli("audit", "data", "--junit", write("a.xml", "stale"), "--markdown", markdown)
    assert (ran.code, cases("a.xml")) == (2, {"audit": ["error"]})
    assert ran.err.startswith(f"ERROR: {markdown}: ")


def test_a_report_that_could_pass_for_data_is_still_replaced(cli):
    Path("data/other.csv").unlink()
    line = ("audit", "data", "--junit", "data/a.xml", "--markdown", "summary.txt")
    assert cli(*line).code == 1
    assert cases("data/a.xml") == {"normalized": ["failure"]}
    assert cli(*line, "--near", "x").code == 2
    assert cases("data/a.xml") == {"audit": ["error"]}
    assert Path("summary.txt").read_text().startswith("## splitgate audit: error")


def test_the_summary_of_a_github_step_is_added_to(cli, write, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", write("step", "# Earlier"))
    for test in ("other", "test"):
        cli("audit", "data/train.csv", f"data/{test}.csv", "--markdown", "step")
    headings = re.findall("^##? (.*)", Path("step").read_text(), re.MULTILINE)
    assert headings == ["Earlier", "splitgate audit: clean", "splitgate audit: overlap"]


def test_a_stream_gets_one_report_and_a_plain_audit_loads_none_of_this():
    script = """if True:
        import sys
        from splitgate.cli.main import main
        main(line := ["audit", "data/train.csv", "data/test.csv"])
        assert not [name for name in sys.modules if "describing" in name or "_ci_" in name]
        main([*line, "--markdown", "/dev/stdout"])
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert re.findall("## splitgate audit: (.*)", ran.stdout) == ["overlap"]
