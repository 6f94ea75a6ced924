"""The manual is true: its examples run, its links lead somewhere and its reference is current.

Each page's code blocks run in order, in a fresh copy of examples/.

| the fence says | the block is |
|---|---|
| `sh` | run; a command exits 0 unless it ends in a comment such as `# exits 1` |
| `console` | the same, for lines that start with `$`; the others must be in the output, in order |
| `python` | run |
| `yaml title="NAME"` | written to that file |
| `... fragment` | not run, since it needs what a test lacks; its splitgate commands must parse |
"""

import inspect
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest

import splitgate
from splitgate.cli.commands import app
from tests.loopback import await_start

REPOSITORY = Path(__file__).parent.parent
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```", re.MULTILINE)


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


def steps(fence, text):
    """Each command, with the lines that it should print."""
    found = []
    for line in filter(None, re.sub(r"\\\n *", "", text).splitlines()):
        if fence.startswith("sh") or line.startswith("$ "):
            found.append((line.removeprefix("$ "), []))
        else:
            found[-1][1].append(line)
    return found


def runnable(page):
    return [
        (fence, text)
        for fence, text in FENCE.findall(page.read_text())
        if fence in ("sh", "console", "python") or "title=" in fence
    ]


def parse(command):
    arguments = shlex.split(command.partition(" > ")[0], comments=True)[1:]
    app.parse_args(arguments, print_error=False, exit_on_error=False)


@pytest.fixture
def run(cli, server, prefect_client, background, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PREFECT_API_URL", server)

    def run(command):
        program, *arguments = shlex.split(command, comments=True)
        if program == "cd":
            monkeypatch.chdir(*arguments)
            return 0, ""
        if program == "splitgate" and arguments[0] == "serve":
            with background(program, *arguments) as served:
                await_start(served, lambda: served.log.read_text().index("next run"))
            return served.process.returncode, served.log.read_text()
        if program == "splitgate" and ">" not in arguments:
            ran = cli(*arguments)
            return ran.code, ran.err + ran.out
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
            return 0, ""
        ran = subprocess.run(command, shell=True, capture_output=True, text=True)
        return ran.returncode, ran.stderr + ran.stdout

    return run


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_a_page_does_what_it_says(page, run, request):
    leftovers = shutil.ignore_patterns("releases", "gold-runs")
    shutil.copytree(REPOSITORY / "examples", "examples", ignore=leftovers)
    names = {}
    for fence, text in runnable(page):
        if title := re.search(r'title="(.*)"', fence):
            Path(title[1]).write_text(text)
        elif fence == "python":
            if "import datasets" in text:
                request.getfixturevalue("datasets")
            exec(compile(text, str(page), "exec"), names)
        else:
            for command, shown in steps(fence, text):
                code, said = run(command)
                expected = re.search(r"# exits (\d)", command)
                assert code == (int(expected[1]) if expected else 0), f"{command}\n{said}"
                lines = ".*".join(re.escape(line.removesuffix("...")) for line in shown)
                assert re.search(lines, said, re.DOTALL), f"{command}\n{said}"


def test_the_commands_that_are_not_run_parse():
    commands = [
        command
        for page in PAGES
        for fence, text in FENCE.findall(page.read_text())
        if fence == "sh fragment"
        for command, _ in steps(fence, text)
        if command.startswith("splitgate ")
    ]
    assert commands
    for command in commands:
        parse(command)


def commands_of(group, path=()):
    for name in (name for name in group if not name.startswith("-")):
        yield (*path, name)
        yield from commands_of(group[name], (*path, name))


@pytest.mark.parametrize("command", list(commands_of(app)), ids=" ".join)
def test_help_ends_with_an_example_that_parses(cli, command):
    ran = cli(*command, "--help")
    example = " ".join(ran.out.rpartition("Example:")[2].split())
    assert ran.code == 0
    assert example.startswith(" ".join(["splitgate", *command]))
    parse(example)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_page_that_the_code_names_exists():
    patterns = ["*.md", "*.yaml", "*.toml", "Makefile", "examples/*/*.yaml"]
    patterns += [f"{folder}/**/*.py" for folder in ("src", "flows", "tasks", "expectations")]
    named = {
        (name_of(path), page)
        for pattern in patterns
        for path in REPOSITORY.glob(pattern)
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())
    }
    assert named
    assert not [(path, page) for path, page in named if not (REPOSITORY / page).exists()]


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    pages = map(name_of, REPOSITORY.glob("docs/**/*.md"))
    assert not [page for page in pages if f"]({page})" not in readme]


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(REPOSITORY / "docs/generate.py"))


def test_the_generated_reference_is_current(generator):
    for page, text in generator["pages"]().items():
        assert page.read_text() == text, f"{name_of(page)} is stale: run `make docs`"


def test_the_api_reference_describes_every_parameter():
    page = (REPOSITORY / "docs/reference/api.md").read_text()
    sections = dict(part.split("\n", 1) for part in re.split(r"\n#{3,4} ", page)[1:])
    assert set(splitgate.__all__) <= set(sections)
    for name, text in sections.items():
        if "```text" in text:
            listed = "".join(re.findall(r"^\| (`.*?`) \|", text, re.MULTILINE))
            parameters = set(inspect.signature(attrgetter(name)(splitgate)).parameters)
            assert set(re.findall(r"\w+", listed)) == parameters - {"self"}, name


def test_every_key_of_the_spec_has_a_meaning(generator):
    meanings = generator["meanings"]((REPOSITORY / "docs/reference/spec.md").read_text())
    assert "`policy.near.threshold`" in meanings
    assert not [key for key, meaning in meanings.items() if not meaning]
