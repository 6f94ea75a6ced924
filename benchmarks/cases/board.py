"""How long a board's site takes to show its leaderboard, while it scores many large files."""

import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx

from benchmarks.bench import Bench
from benchmarks.process import Contender, RunError, environment, run

_BOARD = ("-m", "splitgate", "board")
_CLASSES = ("billing", "delivery", "refund", "account", "other")
_TEAMS, _AT_ONCE = 200, 20
_PAUSE_SECONDS = 0.2  # between looks at the leaderboard


def board(bench: Bench) -> None:
    """Every team submits once, and then twenty submit again while a visitor keeps looking."""
    report, rows = bench.report, bench.scaled(100_000)
    names = [f"team {number}" for number in range(max(_AT_ONCE, round(_TEAMS * bench.scale)))]
    report.heading(f"{len(names)} teams, and {_AT_ONCE} files of {rows:,} rows at once")
    with tempfile.TemporaryDirectory(dir=bench.data) as name:
        folder, answers, sample = (Path(name, part) for part in ("board", "a.csv", "sample.csv"))
        usage = ("public", "private", "private")
        lines = (f"T-{row},{_CLASSES[row % 5]},{usage[row % 3]}\n" for row in range(rows))
        answers.write_text("".join(["id,label,usage\n", *lines]))
        sample.write_bytes(_submission(rows, 0))
        create = ["--answers", answers, "--sample", sample, "--metric", "f1_macro", "--json"]
        run(Contender("board create", [*_BOARD, "create", folder, *create]), bench.data)
        invite = Contender("board invite", [*_BOARD, "invite", folder, *names, "--json"])
        tokens = [team["token"] for team in run(invite, bench.data).answer["teams"]]
        with _site(folder) as site, ThreadPoolExecutor(_AT_ONCE) as pool:

            def submit(token: str, file: bytes) -> None:
                headers = {"Authorization": f"Bearer {token}"}
                answer = site.post("/api/submissions", files={"file": file}, headers=headers)
                if not answer.is_success or answer.json()["status"] != "scored":
                    raise RunError(f"a file was not scored: {answer.text}")

            list(pool.map(lambda at: submit(tokens[at], _submission(rows, at)), range(len(names))))
            files = [_submission(rows, len(names) + at) for at in range(_AT_ONCE)]
            waits: dict[str, list[float]] = {"/leaderboard": [], "/api/leaderboard": []}
            start = time.perf_counter()
            scoring = [pool.submit(submit, *pair) for pair in zip(tokens, files, strict=False)]
            while not (waits["/leaderboard"] and all(each.done() for each in scoring)):
                for path, seconds in waits.items():
                    asked = time.perf_counter()
                    site.get(path).raise_for_status()
                    seconds.append(time.perf_counter() - asked)
                    time.sleep(_PAUSE_SECONDS)
            report.line(f"- Scoring them took {time.perf_counter() - start:.1f} s")
            for each in scoring:
                each.result()
            if len(site.get("/api/leaderboard").json()["ranking"]) != len(names):
                raise RunError("the leaderboard lacks a team")
    for path, seconds in waits.items():
        what = f"The slowest of {len(seconds)} answers to {path} (median {median(seconds):.2f} s)"
        report.target(what, max(seconds), "under", 1, " s")


def _submission(rows: int, seed: int) -> bytes:
    """Every other file is quoted, as R writes it, which takes the slower parser."""
    form = '"T-{}","{}"\n' if seed % 2 else "T-{},{}\n"
    wrong = random.Random(seed).choices((0, 1), (4, 1), k=rows)
    lines = (form.format(row, _CLASSES[(row + wrong[row]) % 5]) for row in range(rows))
    return "".join(["id,label\n", *lines]).encode()


@contextmanager
def _site(folder: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, *_BOARD, "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, env=environment({}), stdout=subprocess.PIPE, text=True) as site:
        try:
            if not site.stdout or not (url := re.search(r"http://\S+", site.stdout.readline())):
                raise RunError("the site did not start")
            with httpx.Client(base_url=url[0], timeout=900, trust_env=False) as client:
                yield client
        finally:
            site.terminate()
