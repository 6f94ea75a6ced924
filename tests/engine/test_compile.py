import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import splitgate
from splitgate.engine import compile
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input

KERNEL = """
import sys
from pathlib import Path
import numba
import numpy as np
from helper import double
from splitgate.engine.compile import Kernel

def loop(numbers, add):
    return double(numbers[1]) + add

def run(dtype):
    kernel = Kernel(loop, double)
    result = kernel.compiled(np.arange(0, 60, 10, dtype)[::2], 1)
    (jitted,) = kernel.variants.values()
    print(result, "loaded" if jitted.stats.cache_hits else "compiled", end=" ")
"""
HELPER = """
from constants import FACTOR

def double(number):
    return [FACTOR * number for _ in range(1)][0]
"""
AUDIT = """
import sys
from splitgate.cli.main import main
from splitgate.engine import compile

compile._LOADING_SECONDS = float(sys.argv.pop(1))
print(main(), [name for name in ("numba", "llvmlite", "scipy", "pydantic") if name in sys.modules])
"""
RUN = "from kernel import *; run('int64'); "


def start(source, *arguments, cache="cache", **variables):
    variables |= {"XDG_CACHE_HOME": str(Path(cache).absolute()), "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"SPLITGATE_CACHE_DIR": ""}
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def last_line(process):
    printed, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return printed.splitlines()[-1].strip()


def run(source, *arguments, **variables):
    return last_line(start(source, *arguments, **variables))


@pytest.fixture
def installed():
    """A kernel whose loop, helper and constant are in three files."""
    files = {"kernel.py": KERNEL, "helper.py": HELPER, "constants.py": "FACTOR = 2"}
    for name, source in files.items():
        Path(name).write_text(source)
    yield
    assert all(file.parts[0] == "cache" for file in Path().rglob("*.nb[ci]"))


def test_small_jobs_add_up_to_one_that_pays(monkeypatch):
    monkeypatch.setattr(compile, "_interpreted_seconds", 0.0)
    monkeypatch.setattr(compile, "_LOADING_SECONDS", 1)
    assert [compile.pays_to_compile(0.22) for _ in range(6)] == [False] * 4 + [True] * 2


def test_a_large_input_compiles_from_its_first_job_and_small_ones_do_not_add_up(write):
    for _ in range(5):
        read_input("small", write("small.parquet", {"n": np.arange(100_000)}), ReadOptions())
    assert not compile.pays_to_compile(0)
    read_input("large", write("large.parquet", {"n": np.arange(500_000)}), ReadOptions())
    assert compile.pays_to_compile(0)


@pytest.mark.parametrize("flags", [[], ["--near", "0.8", "--key", "text", "--json"]])
def test_a_small_audit_compiles_nothing_and_imports_little(write, flags):
    files = write("a.csv", {"text": ["a b", "c"]}), write("b.json", ["A  b"])
    assert run(AUDIT, str(compile._LOADING_SECONDS), "audit", *files, *flags) == "1 []"


def test_numba_keeps_every_kernel_of_an_audit(write, monkeypatch):
    monkeypatch.setattr(compile, "_LOADING_SECONDS", -1)
    table = write("a.csv", {"text": ["Cafe\u0301 au lait", "c"], "n": [1, 2]})
    assert splitgate.audit(table, table, key=["text", "n"], near=0.8).verdict != "clean"
    kernels = [each for each in gc.get_objects() if type(each) is compile.Kernel]
    ours = [each for each in kernels if each.loop.__module__.startswith("splitgate.")]
    variants = [(each.loop, jitted) for each in ours for jitted in each.variants.values()]
    assert len(variants) >= 5
    for loop, jitted in variants:
        assert list(Path(jitted.stats.cache_path).glob("*.nbc")), loop


def test_cached_code_is_reused_unless_it_is_damaged(installed):
    damage = """
for pattern in ("*.nbc", "*.nbi", "*.sha256"):
    (file,) = Path("cache/splitgate").rglob(pattern)
    stored = bytearray(file.read_bytes())
    stored[len(stored) // 2] ^= 1
    file.write_bytes(stored)
    run("int64")
run("int64")
"""
    assert run(RUN) == "41 compiled"
    assert run(RUN + damage) == "41 loaded " + "41 compiled " * 3 + "41 loaded"


def test_an_edit_or_an_upgrade_never_runs_stale_code(installed):
    # The first edit comes under a process that has the old code loaded, as an upgrade may.
    edit = f"Path('helper.py').write_text({HELPER.replace('* number', '+ number')!r})"
    assert run(f"from kernel import *; {edit}; run('int64')") == "41 compiled"
    assert run(RUN) == "23 compiled"
    Path("constants.py").write_text("FACTOR = 3")
    assert run(RUN) == "24 compiled"


def test_two_processes_fill_the_cache_at_once(installed):
    orders = [("int64", "int8"), ("int8", "int64")]
    processes = [start(f"from kernel import *; [*map(run, {order})]") for order in orders]
    words = " ".join(map(last_line, processes)).split()
    assert sorted(words) == ["41"] * 4 + ["compiled"] * 2 + ["loaded"] * 2


def test_a_kernel_works_when_no_cache_can_be_written(installed, write):
    # Not even root can make a folder where a file is.
    assert run(RUN, cache=write("file", "")) == "41 compiled"
    block = """
import shutil
(folder,) = (path for path in Path("cache/splitgate").iterdir() if path.is_dir())
(inner,) = folder.iterdir()
shutil.rmtree(inner)
inner.write_text("")
folder.with_suffix(".sha256").write_bytes(_checksum(folder))
run("int64")
"""
    source = "from splitgate.engine.compile import _checksum; " + RUN + block
    assert run(source) == "41 compiled 41 compiled"


def test_the_users_numba_settings_stay_as_they_are(installed):
    settings = "print(numba.config.CACHE_DIR, repr(numba.config.CACHE_LOCATOR_CLASSES))"
    assert run(RUN + settings, NUMBA_CACHE_DIR="theirs") == "41 compiled theirs ''"
    assert not Path("theirs").exists()


def halves(numbers):
    return numbers / 2


def divide(numbers):
    return numbers[0] // numbers[1]


@pytest.mark.parametrize("disabled", [0, 1])
def test_a_kernel_may_allocate_and_numba_may_be_switched_off(monkeypatch, disabled):
    monkeypatch.setattr("numba.config.DISABLE_JIT", disabled)
    assert compile.Kernel(halves).compiled(np.array([3])).tolist() == [1.5]


def test_an_exception_in_compiled_code_is_not_lost():
    with pytest.raises(ArithmeticError):
        compile.Kernel(divide).compiled(np.array([3, 0]))


def test_an_audit_reads_nested_nanoseconds(write):
    moments = pa.array([[1], [2]], pa.list_(pa.timestamp("ns")))
    files = write("a.parquet", {"at": moments}), write("b.parquet", {"at": moments[1:]})
    assert run(AUDIT, "inf", "audit", *files) == "1 []"
