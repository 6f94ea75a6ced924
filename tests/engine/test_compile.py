import os
import subprocess
import sys
from pathlib import Path

from splitgate.engine import _compile

KERNEL = """
from splitgate.engine._compile import Kernel

def double(number):
    return 2 * number

def loop(number):
    return double(number) + 1

compiled = Kernel(loop, double).compiled
print(compiled(20), len(compiled.stats.cache_hits), compiled.stats.cache_path is not None)
"""
CALLS = """
import sys
import numpy as np
import pyarrow as pa
from splitgate.engine import _compile, _hashing
from splitgate.keys import _fold, _fold_kernel, _token_hashes, _token_kernels

data = "Cafe\\u0301 au lait".encode()
buffers = [None, pa.py_buffer(np.array([0, len(data), len(data)])), pa.py_buffer(data)]
texts = pa.Array.from_buffers(pa.large_string(), 2, buffers)

def call_all():
    _hashing.hash_bytes(_fold.fold(texts, ("nfkc", "casefold")))
    _token_hashes.hash_tokens(texts, ("nfkc",), None)
"""


def run(source, **environment):
    if not Path("script.py").exists():  # writing it again would make its cache stale
        Path("script.py").write_text(source)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "script.py"], env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_small_jobs_add_up_to_one_that_pays(monkeypatch):
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", 1)
    assert [_compile.pays_to_compile(0.4) for _ in range(4)] == [False, False, True, True]


def test_small_work_imports_neither_numba_nor_pandas():
    check = "call_all(); print('numba' in sys.modules, 'pandas' in sys.modules)"
    assert run(CALLS + check) == ["False", "False"]


def test_a_second_process_loads_every_kernel_from_the_cache_without_pandas():
    check = """
_compile._LOADING_SECONDS = -1
call_all()
kernels = _hashing._HASH, _fold_kernel.FOLD_ROWS
for kernel in (*kernels, _token_kernels.CUT_TOKENS, _token_kernels.KEEP_DISTINCT):
    print(len(kernel.compiled.stats.cache_hits), len(kernel.compiled.stats.cache_misses))
print("pandas" in sys.modules)
"""
    run(CALLS + check)
    assert run(CALLS + check) == ["1", "0"] * 4 + ["False"]


def test_a_kernel_is_compiled_once_across_processes():
    assert run(KERNEL) == ["41", "0", "True"]
    assert run(KERNEL) == ["41", "1", "True"]


def test_a_kernel_works_when_no_cache_folder_can_be_made():
    # Not even root can make a folder where a file is.
    blocked = Path("__pycache__").absolute()
    blocked.touch()
    assert run(KERNEL, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["41", "0", "False"]
