import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from splitgate.engine import compile as _compile
from splitgate.engine import native

KERNEL = """
import sys
import numpy as np
from splitgate.engine.compile import Kernel

def double(number):
    return 2 * number

def loop(numbers, add):
    return double(numbers[1]) + add, len(numbers)

print(*Kernel(loop, double).compiled(np.arange(0, 60, 10)[::2], 1), "numba" in sys.modules)
"""
AUDIT = """
import sys
from splitgate.cli.main import main
from splitgate.engine import compile as _compile

_compile._LOADING_SECONDS = float(sys.argv.pop(1))
print(main(), [name for name in ("numba", "llvmlite", "pandas", "cyclopts") if name in sys.modules])
"""


def run(source, *arguments, cache="cache"):
    Path("script.py").write_text(source)
    environment = os.environ | {"XDG_CACHE_HOME": str(Path(cache).absolute())}
    command = [sys.executable, "script.py", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_small_jobs_add_up_to_one_that_pays(monkeypatch):
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", 1)
    assert [_compile.pays_to_compile(0.22) for _ in range(6)] == [False] * 4 + [True] * 2


@pytest.mark.parametrize("flags", [[], ["--near", "0.8", "--key", "text", "--json"]])
def test_a_small_audit_compiles_nothing_and_imports_little(write, flags):
    files = write("a.csv", {"text": ["a b", "c"]}), write("b.json", ["A  b"])
    assert run(AUDIT, str(_compile._LOADING_SECONDS), "audit", *files, *flags) == "1 []"


def test_a_second_audit_runs_every_kernel_without_numba(write):
    table = write("a.csv", {"text": ["Cafe\u0301 au lait", "c"], "n": [1, 2]})
    arguments = ["-1", "audit", table, table, "--key", "text", "--key", "n", "--near", "0.8"]
    assert "numba" in run(AUDIT, *arguments)
    assert run(AUDIT, *arguments) == "1 ['llvmlite']"


def test_cached_code_is_reused_until_it_is_damaged_or_its_source_changes():
    assert [run(KERNEL), run(KERNEL)] == ["41 3 True", "41 3 False"]
    (cached,) = Path("cache/splitgate").iterdir()
    cached.write_bytes(cached.read_bytes()[:-1] + b"?")
    assert run(KERNEL) == "41 3 True"
    assert run(KERNEL.replace("2 * number", "3 * number")) == "61 3 True"


def test_a_kernel_works_when_no_cache_folder_can_be_made(write):
    # Not even root can make a folder where a file is.
    assert run(KERNEL, cache=write("file", "")) == "41 3 True"


def halve(numbers):
    return numbers[0] / 2


def divide(numbers):
    return numbers[0] // numbers[1]


def test_numba_makes_the_calls_that_the_loader_does_not_know(monkeypatch):
    monkeypatch.setattr(native, "load", None)
    assert _compile.Kernel(halve).compiled(np.array([3])) == 1.5


def test_an_exception_in_compiled_code_is_not_lost():
    with pytest.raises(ArithmeticError):
        _compile.Kernel(divide).compiled(np.array([3, 0]))


def test_an_audit_without_pandas_still_reads_nested_nanoseconds(write):
    moments = pa.array([[1], [2]], pa.list_(pa.timestamp("ns")))
    files = write("a.parquet", {"at": moments}), write("b.parquet", {"at": moments[1:]})
    assert run(AUDIT, "inf", "audit", *files) == "1 ['pandas']"
