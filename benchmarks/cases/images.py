"""Edited copies of images: recall, false alarms and speed, against pHash."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.bench import PEERS, Bench, Dataset
from benchmarks.cases.commands import audit_command, matched_test_rows
from benchmarks.process import Contender, Timing

_PACKAGES = "lomiri-wallpapers-16.04 lomiri-wallpapers-20.04 mate-backgrounds"
_HELD_OUT = {
    "backgrounds/{}*.jpg": "analogpattern Dragonfly free_by friends Kleiber life_by Picture_0B "
    "sunset_by Wine",
    "backgrounds/mate/nature/{}.jpg": "Blinds GreenMeadow RainDrops Storm YellowFlower",
    "wallpapers/{}/contents/images/2560x1600.jpg": "BytheWater ColorfulCups EveningGlow Grey Path",
}
# The pixels of a photograph that a picture is cut from, its own side, and the copies of each edit.
_SIZES = {
    "32 pixels": (64, 32, 500),
    "80 pixels": (80, 80, 500),
    "320 pixels": (320, 320, 200),
    "Whole photographs": (0, 0, 5),
}
_NO_TARGET = ("four edits at once", "at 75% by nearest pixel", "cropped by 5%")


def wallpapers() -> list[Path]:
    """The held-out photographs, or none unless all of them are installed."""
    root = Path(os.environ.get("WALLPAPERS", "/usr/share"))
    patterns = [place.format(name) for place, names in _HELD_OUT.items() for name in names.split()]
    found = [path for pattern in patterns for path in root.glob(pattern)]
    return found if len(found) == len(patterns) else []


def images(bench: Bench) -> None:
    report = bench.report
    if not wallpapers():
        report.skip(f"install Debian's {_PACKAGES} and plasma-workspace-wallpapers")
        return
    for name, (cut, side, copies) in _SIZES.items():
        data = bench.dataset("photographs", cut, side, bench.scaled(10_000), copies)
        report.heading(f"{name}, against {data.truth['train']:,}")
        _accuracy(bench, data.truth["test"], *_race(bench, data))
    few = bench.scaled(500)
    peaks = []
    for rows in (few, 10 * few):
        report.heading(f"JPEG of 500 by 375 pixels, {rows:,} x {rows // 10:,}")
        ours, phash = _race(bench, bench.dataset("snapshots", rows))
        peaks.append(ours.megabytes)
    report.target("Speed against imagehash", phash.seconds / ours.seconds, "at least", 2)
    report.target("Growth of memory", peaks[1] / peaks[0], "at most", 2)


def _race(bench: Bench, data: Dataset) -> list[Timing]:
    folders = data.folder / "train", data.folder / "test"
    ours = replace(audit_command("splitgate", *folders), answer=matched_test_rows)
    phash = Contender("imagehash", [PEERS / "imagehash_audit.py", *folders])
    timings = bench.race(*(replace(own, warm_up=False) for own in (ours, phash)))
    for timing in timings:
        busy = median(run.processor_seconds for run in timing.runs)
        bench.report.line(f"- Processor time of {timing.name}: {busy:.1f} s")
    return timings


def _accuracy(bench: Bench, kinds: list[str], ours: Timing, phash: Timing) -> None:
    report, totals = bench.report, Counter(kinds)
    found = [Counter(kinds[row] for row in timing.answers[0]) for timing in (ours, phash)]
    report.line("\n| flagged | of | splitgate | imagehash |\n|---|--:|--:|--:|")
    for kind, total in totals.items():
        shares = " | ".join(f"{own[kind] / total:.1%}" for own in found)
        report.line(f"| {kind} | {total:,} | {shares} |")
    report.line("")
    percent = {kind: 100 * found[0][kind] / total for kind, total in totals.items()}
    report.target("False alarms", percent.pop("unrelated"), "at most", 1, "%")
    least = min(own for kind, own in percent.items() if kind not in _NO_TARGET)
    report.target("Least recall of one edit", least, "at least", 98, "%")
    report.line(f"- Speed against imagehash: {phash.seconds / ours.seconds:.2f}x")
