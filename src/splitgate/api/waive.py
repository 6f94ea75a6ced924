"""`waive`: record that a key, or one pair of rows, is no leak."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, reading
from splitgate.inputs.columns import as_names
from splitgate.inputs.derived import DECODED, decoded_name
from splitgate.inputs.input import Input
from splitgate.inputs.media import medium_of, with_decoded
from splitgate.inputs.media_files import FILE, MediaFile
from splitgate.keys.key_function import Canonicalizer
from splitgate.keys.marks import decoded_digest, text_digest
from splitgate.keys.waivers import MATCH_ID, Waiver, fields_in, marks_in
from splitgate.pipeline.given_spec import spec_file
from splitgate.pipeline.spec_object import GivenSpec
from splitgate.policy import DEFAULT_STEPS, Policy
from splitgate.releases.evidence import latest_blocked, listed_matches
from splitgate.releases.store import open_versions
from splitgate.results import Result
from splitgate.spec import Spec, load_spec
from splitgate.waiver_file import WAIVERS, add_waiver

_SPEC = Path("splitgate.yaml")


@dataclass(frozen=True)
class WaiveResult(Result):
    """What `waive` recorded.

    Attributes
    ----------
    path
        The file of waivers.
    waiver
        Its entry: a `text` digest or a `match` id, the `reason` and the `date`.
    added
        False if the file had this waiver already, which then keeps its reason.
    """

    path: Path
    waiver: Waiver
    added: bool


def waive(
    spec: GivenSpec | None = None,
    *,
    reason: str,
    text: str | Sequence[str] | None = None,
    match: str | None = None,
    file: str | os.PathLike[str] | None = None,
    waivers: str | os.PathLike[str] | None = None,
    normalize: str | Sequence[str] | None = None,
    key_function: str | None = None,
) -> WaiveResult:
    """Record that a key may be on every side, or that one pair of rows is no leak.

    Parameters
    ----------
    spec
        The spec whose waivers.yaml gets the entry. By default it is splitgate.yaml. It may be a
        dict or a `Spec`, as for `release`.
    reason
        Why this is no leak. It is published with every release that uses the waiver.
    text
        The key: one text for each of its columns. Only its digest is written.
    match
        In place of `text`, the `id` of a match of the spec's latest blocked run.
    file
        In place of `text`, an image or a clip that is the whole key, such as a placeholder.
    waivers
        In place of `spec`, a file for `audit`, `split` or `scan`. Any match's id may go there.
    normalize, key_function
        With `waivers` and `text`, what those commands will be given, if not the defaults.

    Returns
    -------
    WaiveResult
        The file and its entry.

    Raises
    ------
    InputError
        If the reason is blank, the blocked run has no such match, or the file is damaged.

    Examples
    --------
    >>> import pandas as pd
    >>> import splitgate
    >>> splitgate.waive(waivers="waivers.yaml", text="ok thanks", reason="a stock reply").added
    True
    >>> train, test = pd.DataFrame({"q": ["Ok thanks", "one"]}), pd.DataFrame({"q": ["OK THANKS"]})
    >>> splitgate.audit(train, test, key="q", waivers="waivers.yaml").waived
    1
    """
    if [text, match, file].count(None) != 2:
        raise InputError("waive: give either --text or --match, or --file for an image or a clip")
    if spec is not None and waivers is not None:
        raise InputError(f"--waivers: a spec's waivers are the {WAIVERS} beside it; give only one")
    if (normalize is not None or key_function) and (waivers is None or text is None):
        raise InputError("waive: --normalize and --key-function go with --waivers and --text")
    require_reason(reason)
    loaded, base = (None, Path()) if waivers is not None else _open_spec(spec)
    path = base / WAIVERS if waivers is None else Path(waivers)
    if match is not None:
        return record(path, reason, match=_known_id(match, loaded, base))
    if file is not None:
        if loaded and (len(loaded.columns.key) > 1 or loaded.columns.key_function):
            raise InputError("--file: the key is more than one decoded file, so use --match")
        return record(path, reason, text=_file_digest(Path(file)))
    assert text is not None
    texts = [text] if isinstance(text, str) else list(text)
    policy = Policy(DEFAULT_STEPS if normalize is None else as_names(normalize))
    if loaded:
        policy, key_function, key = loaded.policy, loaded.columns.key_function, loaded.columns.key
        if len(texts) != len(key):
            raise InputError(
                f"--text: give it once for each column of the key, in the order {', '.join(key)}"
            )
    return record(path, reason, text=_digest(texts, policy, key_function, base))


def require_reason(reason: str) -> None:
    if not isinstance(reason, str) or not reason.strip():
        raise InputError("--reason: say why this is no leak")
    _require_unicode("--reason", reason)


def _require_unicode(flag: str, text: str) -> None:
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"{flag}: has bytes that are not UTF-8; check the terminal's encoding")


def record(
    path: Path, reason: str, *, text: str | None = None, match: str | None = None
) -> WaiveResult:
    today = dt.datetime.now(dt.UTC).date().isoformat()
    waiver = Waiver(text=text, match=match, reason=" ".join(reason.split()), date=today)
    return WaiveResult(path, *add_waiver(path, waiver))


def _open_spec(spec: GivenSpec | None) -> tuple[Spec, Path]:
    if spec is None and not _SPEC.exists():
        raise InputError(
            f"{_SPEC}: no such file; name a spec, or for audit, split and scan give --waivers FILE"
        )
    with spec_file(_SPEC if spec is None else spec) as path:
        return load_spec(path), path.parent


def _digest(texts: Sequence[str], policy: Policy, function: str | None, base: Path) -> str:
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError("--text: give a text for each column of the key")
    _require_unicode("--text", "".join(texts))
    with start_engine(EngineSettings()):
        if function:
            typed = Input("--text", "--text", Frame.whole(pa.table({"text": texts})))
            canonical = Canonicalizer.load(function, base).column(typed, "text", is_path=False)
            digest = text_digest(canonical.load().to_pylist(), ())
        else:
            digest = text_digest(texts, policy.normalize)
    if digest is None:
        raise InputError("--text: this key is blank, and so matches nothing as it is")
    return digest


def _file_digest(file: Path) -> str:
    with reading(file):
        cells = pa.array([(MediaFile.at(file.name, str(file)).read(), str(file))], FILE)
    with start_engine(EngineSettings()):
        found = Input("--file", "--file", Frame.whole(pa.table({"file": cells})))
        if not (medium := medium_of(found.table["file"])):
            raise InputError(f"{file}: is no image or clip; give a text with --text")
        name = decoded_name(DECODED[medium], "file")
        digest = decoded_digest(with_decoded(found, [name]).table.select([name]))
    if digest is None:
        raise InputError(f"{file}: has no samples, and so matches nothing as it is")
    return digest


def _known_id(given: str, spec: Spec | None, base: Path) -> str:
    """An id from an audit that named fewer columns will do, if it fits just one match."""
    match = str(given).strip().lower()
    if not MATCH_ID.fullmatch(match):
        raise InputError("--match: this is no match's id; copy one whole from the run's output")
    if spec is None:
        return match
    versions = open_versions(spec.store, spec.name, base)
    otherwise = f"to waive a match of another run, give --waivers {base / WAIVERS} and no spec"
    if not (folder := latest_blocked(versions)):
        raise InputError(f"{spec.name}: has no blocked run; {otherwise}")
    ids = {listed.id for listed in listed_matches(versions, folder)}
    if match in ids:
        return match
    fitting = [own for own in ids if marks_in(own, fields_in(match)) == marks_in(match)]
    if len(fitting) != 1:
        raise InputError(
            f"--match: the latest blocked run has no match {match}; take an id from "
            f"{versions.place(folder)}/matches.csv, or {otherwise}"
        )
    return fitting[0]
