"""A copy of splitgate with one more file and one more line, as CONTRIBUTING.md gives them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import splitgate

CONTRIBUTING = Path(__file__).parents[1] / "CONTRIBUTING.md"


def extend(folder, heading):
    """Follow that section. Returns a function that runs the copy's command line in `folder`."""
    section = CONTRIBUTING.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    name, source = re.search(r"as\s`(\S+\.py)`.*?```python.*?\n(.*?)```", section, re.S).groups()
    line, table, registry = re.search(r"line `(.*?)` to `(\w+)` in\s`(.*?)`", section).groups()
    package = folder / "copy" / "splitgate"
    shutil.copytree(Path(splitgate.__file__).parent, package)
    (package / name).write_text(source)
    before = (package / registry).read_text()
    listed = rf"(?ms)^({table}\b[^\n]*\($.*?)^\)"
    after, edits = re.subn(listed, lambda found: f"{found[1]}    {line}\n)", before, count=1)
    assert edits
    (package / registry).write_text(after)

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "splitgate", *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(package.parent)},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run
