"""A copy of splitgate with one more file and one more line, as CONTRIBUTING.md gives them."""

import io
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from pathlib import Path

CONTRIBUTING = Path(__file__).parents[1] / "CONTRIBUTING.md"


def extend(folder, heading):
    """Follow that section. Returns a function that runs the copy's command line in `folder`."""
    section = CONTRIBUTING.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    name, source = re.search(r"as\s`(\S+\.py)`.*?```python.*?\n(.*?)```", section, re.S).groups()
    line, table, registry = re.search(r"line `(.*?)` to `(\w+)` in\s`(.*?)`", section).groups()
    package = folder / "copy" / "splitgate"
    shutil.copytree(Path(find_spec("splitgate").origin).parent, package)
    (package / name).write_text(source)
    before = (package / registry).read_text()
    listed = rf"(?ms)^({table}\b[^\n]*\($.*?)^\)"
    after, edits = re.subn(listed, lambda found: f"{found[1]}    {line}\n)", before, count=1)
    assert edits
    (package / registry).write_text(after)

    # One process for all its commands, since the imports take longer than any of them.
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, [folder])
    return lambda *arguments: process.submit(_run, [*map(str, arguments)]).result(300)


def _enter(folder):
    assert "splitgate" not in sys.modules
    sys.path.insert(0, str(folder / "copy"))
    os.chdir(folder)


def _run(arguments):
    from splitgate.cli.main import main

    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = main(arguments)
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())
