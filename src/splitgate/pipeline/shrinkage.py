"""Catch a bad export: an input that has lost most of its rows, or a class, since the last release.

A file that was cut short leaks nothing, so no other gate would stop it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from splitgate.checks.contamination import BENCHMARK
from splitgate.inputs.input import InputFile
from splitgate.keys.labels import class_counts, match_classes
from splitgate.keys.rows import SPLITS, Rows
from splitgate.pipeline.state import Run
from splitgate.releases.manifest import (
    DamagedReleaseError,
    ReleaseManifest,
    StoredErasure,
    StoredInput,
)

_INPUTS = ("pool", *SPLITS)
_TOGETHER = "the inputs together"
_NAMED = 5
_REMEDY = (
    "if the export is whole and the change is meant, release once with --accept-shrinkage "
    "(accept_shrinkage=True in Python or as a flow parameter); `shrinkage` in the spec sets "
    "the bounds"
)


def check_shrinkage(run: Run) -> Run:
    """Block the run if an input has shrunk past the spec's bounds, or record that it may."""
    old = _last_readable(run)
    if not old:
        return run
    return _judged(run, [*_lost_rows(run, old), *_lost_keys(run, old), *_lost_classes(run, old)])


def check_windows(run: Run) -> Run:
    """Hold rolling windows to the same bound, since wrong dates can draw them past the data."""
    windows = run.results.windows
    old = _last_readable(run) if windows and not run.problems else None
    if not windows or not old or old.windows == windows or not _has_same_lengths(run, old):
        return run
    share = run.spec.shrinkage.min_share
    sizes = ((name, old.splits[name].rows, len(run.load(name))) for name in windows)
    found = [
        f"{name}: its window would move on to {windows[name]} and hold {now} rows, fewer than "
        f"{100 * share:g}% of the {then} in v{old.version}; look for wrong dates and missing days"
        for name, then, now in sizes
        if now < share * then
    ]
    return _judged(run, found)


def _has_same_lengths(run: Run, old: ReleaseManifest) -> bool:
    then = old.spec["split"].get("rolling") or {}
    now = run.spec.split.rolling
    assert now
    is_same = (then.get("test"), then.get("holdout")) == (now.test, now.holdout)
    return is_same and run.spec.windows.keys() == (old.windows or {}).keys()


def _judged(run: Run, found: Sequence[str]) -> Run:
    if not found:
        return run
    if not run.accept_shrinkage:
        return run.blocked_by([*found, _REMEDY])
    notes = [f"accepted for this release: {change}" for change in found]
    accepted = [*run.counts.get("expectations", {}).get("accepted_shrinkage", ()), *found]
    return run.counted("expectations", {"accepted_shrinkage": accepted}, notes)


def _last_readable(run: Run) -> ReleaseManifest | None:
    """A new lineage may follow a damaged release, and is then held to the one before that."""
    for number in range(run.previous.version if run.previous else 0, 0, -1):
        with suppress(DamagedReleaseError):
            return run.versions.release_manifest(number)
    return None


def _rows_of(files: Sequence[InputFile | StoredInput]) -> int:
    return sum(file.rows or 0 for file in files)


def _lost_rows(run: Run, old: ReleaseManifest) -> Iterator[str]:
    """A benchmark counts as an input: rows that hold the items it lost would pass unseen."""
    before = {name: _rows_of(files) for name, files in old.inputs.items()}
    shared = [n for n in run.inputs if n in before and (n in _INPUTS or n.startswith(BENCHMARK))]
    sizes = {name: (before[name], _rows_of(run.inputs[name])) for name in shared}
    if not _has_same_inputs(run, old):
        sizes[_TOGETHER] = sum(before.get(name, 0) for name in _INPUTS), run.rows_in()
    share, left_out = run.spec.shrinkage.min_share, _erased(run.erasures)
    erased = _erased_by_input(old)
    left_out[_TOGETHER], erased[_TOGETHER] = left_out.total(), old.erased_rows
    for name, (then, now) in sizes.items():
        then, now = then - erased[name], now - left_out[name]
        if now < share * then:
            yield f"{name}: {now} rows, fewer than {100 * share:g}% of the {then} in v{old.version}"


def _lost_keys(run: Run, old: ReleaseManifest) -> Iterator[str]:
    """Rows with a blank key are compared with nothing, so an export without texts would pass."""
    rows_then = sum(_rows_of(old.inputs.get(name, ())) for name in _INPUTS)
    blank_then = old.stages.get("ingest", {}).get("blank_rows", 0)
    blank = run.counts["ingest"]["blank_rows"]
    then, now = rows_then - blank_then - old.erased_rows, run.rows_in() - blank
    share = run.spec.shrinkage.min_share
    if blank > blank_then and now < share * then:
        yield (
            f"{_TOGETHER}: {now} rows with a key, fewer than {100 * share:g}% of the {then} in "
            f"v{old.version}; the key is blank in {blank}"
        )


def _erased(erasures: Iterable[StoredErasure]) -> Counter[str]:
    return sum((Counter(entry.rows) for entry in erasures), Counter[str]())


def _erased_by_input(old: ReleaseManifest) -> Counter[str]:
    """An export may rightly lack these. A row of a carved split counts for the first input."""
    erased, is_mixed = Counter[str](), old.spec["policy"]["repair"] == "resplit"
    given = [name for name in _INPUTS if old.was_given(name)]
    for split, rows in _erased(old.erasures).items():
        erased.update(
            dict.fromkeys(given if is_mixed else [split if split in given else given[0]], rows)
        )
    return erased


def _has_same_inputs(run: Run, old: ReleaseManifest) -> bool:
    return {*run.spec.data.locations} == {*filter(old.was_given, _INPUTS)}


def _lost_classes(run: Run, old: ReleaseManifest) -> Iterator[str]:
    fewest, label = run.spec.shrinkage.class_rows, run.spec.columns.label
    if not fewest or not label or run.task != "classification":
        return
    for name, then, inputs in _classes_by_input(run, old):
        kept = _kept_classes(run, old, then, inputs)
        if not kept and label != old.spec["columns"]["label"]:  # another label, not a renamed one
            continue
        lost = [own for own, rows in then.most_common() if rows >= fewest and own not in kept]
        if lost:
            named = ", ".join(f"'{own}' ({then[own]} rows)" for own in lost[:_NAMED])
            more = f" and {len(lost) - _NAMED} more" * (len(lost) > _NAMED)
            yield f"{name}: no row has {len(lost)} class(es) of v{old.version}: {named}{more}"


def _classes_by_input(
    run: Run, old: ReleaseManifest
) -> Iterator[tuple[str, Counter[str], list[Rows]]]:
    """Each input's name, the classes that were published from it, and its rows today."""
    published = {name: Counter(split.classes) for name, split in old.splits.items()}
    inputs = run.load_all()
    if len(inputs) > 1 and _has_same_inputs(run, old) and old.spec["policy"]["repair"] != "resplit":
        if not old.was_given("holdout"):
            published["train"] += published.get("holdout", Counter())
        yield from ((rows.name, published.get(rows.name, Counter()), [rows]) for rows in inputs)
    else:
        name = inputs[0].name if len(inputs) == 1 else _TOGETHER
        yield name, sum(published.values(), Counter[str]()), inputs


def _kept_classes(
    run: Run, old: ReleaseManifest, then: Counter[str], inputs: Sequence[Rows]
) -> set[str]:
    """The earlier classes that some row still has: by name, by code, or spelled another way."""
    labels = run.results.labels
    now = sum(map(class_counts, inputs), Counter[str]())
    named = labels.named(now)
    kept = {*named, *match_classes(named, then)[0].values()}
    # Where only one of the two releases has names for its codes, the codes are compared.
    earlier = old.labels.restored() if old.labels else None
    if not earlier or earlier.column not in earlier.class_names:
        kept |= {*now}
    elif labels.column not in labels.class_names:
        kept |= {*map(earlier.name_of, now)}
    if not earlier:  # formats 1 and 2 took a test's own spellings, and its -1, for classes
        kept |= {*labels.spellings, "-1"}
    return kept & then.keys()
