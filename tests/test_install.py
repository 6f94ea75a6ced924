"""Install the project as users do, and run the demo away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

import pytest

# The dependencies come from the test environment, so nothing is downloaded.
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def run(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture
def source(repository):
    copy = Path("source").resolve()
    for folder in ("src", "flows", "tasks", "expectations"):
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(repository / folder, copy / folder, ignore=litter)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(repository / file, copy)
    return copy


def from_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", "dist", source)
    (wheel,) = Path("dist").resolve().iterdir()
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.split("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"splitgate"}
    return wheel


def from_git(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in ("init", "add .", "commit --no-gpg-sign -m test"):
        run(*git, *command.split())
    return f"git+{source.as_uri()}"


def installed(package):
    """The files that pip puts in a new environment, and its folder."""
    home = Path(tempfile.mkdtemp(dir=Path.cwd()))
    venv.create(home, symlinks=True)
    # A .pth line adds the folder but not its own .pth files, so the editable install stays out.
    site = sysconfig.get_path("purelib", "venv", {"base": home})
    Path(site, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "bin/python"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", package)
    files = Path(site, "splitgate").rglob("*")
    where = run(python, "-B", "-c", "import splitgate; print(splitgate.__file__)")
    assert where.startswith(str(home))
    return {path.relative_to(site): path.read_bytes() for path in files if path.is_file()}, home


def test_a_wheel_and_a_clone_install_the_same_and_the_demo_runs_without_the_source(source, server):
    cloned, _ = installed(from_git(source))
    built, home = installed(from_wheel(source))
    assert cloned == built
    shutil.rmtree(source)
    said = run(home / "bin/splitgate", "demo", env=os.environ | {"PREFECT_API_URL": server})
    assert said.index("BLOCKED tickets") < said.index("PUBLISHED tickets v1")
    run(home / "bin/splitgate", "verify", "splitgate-demo/releases/tickets/v1")
