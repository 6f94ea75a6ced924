"""Tell that a run is unchanged from hashes alone, where this very code has found so before.

Whether a release is reused depends only on the code, the spec, the inputs and the release. So
the user's cache keeps one hash for each dataset, of the code, the spec, the inputs' names and the
manifest, which in turn has the hash of every input and every stored file. It keeps no cell.
"""

from __future__ import annotations

import hashlib
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import splitgate
from splitgate.checks.registry import located
from splitgate.engine.compile import cache_root
from splitgate.errors import InputError, SplitgateError, reading
from splitgate.inputs.files import find_files
from splitgate.inputs.input import InputFile
from splitgate.inputs.media_tables import LISTED
from splitgate.pipeline.ingest import changed_input
from splitgate.pipeline.own_code import code_inputs
from splitgate.pipeline.state import Run
from splitgate.releases.counts import IngestCounts
from splitgate.releases.erasures import erasure_numbers
from splitgate.releases.manifest import DamagedReleaseError, PreviousRelease
from splitgate.releases.store import open_versions
from splitgate.releases.verify import changed_files, link_to_latest
from splitgate.spec import Spec
from splitgate.waiver_file import waivers_beside

_MOST_NOTES = 1000  # one for each dataset; those that ran longest ago go first


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


# Taken on import, since an upgrade may replace the files under a process that goes on running.
_CODE = _hash(
    sys.version,
    [version(name) for name in ("numpy", "pandas", "pyarrow")],
    [
        hashlib.sha256(file.read_bytes()).digest()
        for file in sorted(Path(splitgate.__file__).parent.rglob("*.py"))
    ],
)


def _note_of(spec: Spec, base: Path) -> Path:
    return cache_root() / f"release-{_hash(base.resolve(), spec.name)[:32]}"


def _key(run: Run, latest: PreviousRelease) -> str:
    """With the inputs' sizes, most runs that have changed find so before they hash a file."""
    spec, base = run.spec, run.base
    found = [file for place in spec.data.locations.values() for file in find_files(place, base)]
    listing = [(file.shown, file.size, file.partitions, file.sheet, file.delta) for file in found]
    given = spec.without_credentials(), located(spec.policy, base), run.comparison.waivers
    return _hash(_CODE, latest, *given, listing)


def remember(run: Run, release: PreviousRelease) -> None:
    """Note that this release holds the run's inputs, and has been verified."""
    # Only reading the inputs shows which files they list, and which code a key function runs.
    lists_files = any(f.read_as.get("format") == LISTED for own in run.inputs.values() for f in own)
    if lists_files or run.spec.columns.key_function or run.erasures or run.dry_run:
        return
    if run.spec.set_aside:  # whose steps may consult anything
        return
    with suppress(OSError, RuntimeError, SplitgateError):  # the next run then takes the long way
        _note_of(run.spec, run.base).write_text(_key(run, release))
        _forget_old_notes()


def _forget_old_notes() -> None:
    notes = sorted(cache_root().glob("release-*"), key=lambda note: -note.stat().st_mtime_ns)
    for note in notes[_MOST_NOTES:]:
        note.unlink(missing_ok=True)


def recall(spec: Spec, base: Path, workdir: Path) -> Run | None:
    """The run, ready for its last stage. None says only that the inputs must be read."""
    try:
        noted = _note_of(spec, base).read_text(errors="replace")
    except (OSError, RuntimeError):
        return None
    with suppress(InputError, DamagedReleaseError):  # which reading them will meet, and explain
        return _recall(spec, base, workdir, noted)
    return None


def _recall(spec: Spec, base: Path, workdir: Path, noted: str) -> Run | None:
    spec.data.require_no_mixing(base)
    versions = open_versions(spec.store, spec.name, base)
    versions.recover()
    latest = link_to_latest(versions)
    if not latest or max(versions.used_numbers()) > latest.version or erasure_numbers(versions):
        return None
    manifest = versions.release_manifest(latest.version)
    comparison = manifest.comparison
    inputs = {
        name: tuple(InputFile(f.path, f.sha256, f.rows, f.read_as) for f in files)
        for name, files in manifest.inputs.items()
    }
    try:
        rules = replace(comparison.restored(), waivers=waivers_beside(base))
    except ValueError:
        return None
    run = Run(spec, base, workdir, inputs, manifest.fingerprint, rules, manifest.task, {})
    if _key(run, latest) != noted or changed_input(run):
        return None
    if any(files != inputs.get(key, ()) for key, files in code_inputs(spec, base).items()):
        return None
    with reading(versions.place()):
        if any(changed_files(versions.fetch(f"v{latest.version}"), manifest, {})):
            return None
    versions.ensure_receipt(latest.version)
    with suppress(OSError):
        _note_of(spec, base).touch()
    rows = {name: run.rows_in(name) for name in spec.data.locations}
    counts = IngestCounts(files=sum(map(len, inputs.values())), rows=rows)
    counts["blank_rows"] = manifest.stages.get("ingest", {}).get("blank_rows", 0)
    run = replace(run, previous=latest, release=latest.version, is_recalled=True)
    return run.counted("ingest", counts)
