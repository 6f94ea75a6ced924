"""Paraphrases, by the cosine of sentence embeddings from ONNX Runtime, an optional extra.

This only ever reports: embeddings can rate a changed order number above a reformatted copy.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitgate import telemetry
from splitgate.checks.differences import differences, key_texts
from splitgate.checks.pairs import batches
from splitgate.checks.protocol import (
    Checker,
    Control,
    Explanation,
    Kind,
    Matches,
    RowPairs,
    plant,
    require_text,
)
from splitgate.engine.arrays import positions, valid
from splitgate.engine.progress import tracked
from splitgate.errors import InputError
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import KEY, Indices, Rows
from splitgate.keys.tokens import text_rules
from splitgate.policy import Policy, SemanticCheck

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_MODULES = "modules.json"
_FINISHED = "sentence_embedding"  # the output of an export that holds every module of the model
_LONGEST_TOKENS = 256
_BATCH = 32
_EMBEDDED_AT_ONCE = 4096
_SCORES_AT_ONCE = 8_000_000
_ROUNDING = 1e-5  # in float32, a text's cosine with itself can fall just short of 1


def _weighted_mean(states: Any) -> Any:
    return np.average(states, axis=0, weights=np.arange(1, len(states) + 1))


# By sentence-transformers' name for it: the flag that older models set in its place, and how the
# states of one text's tokens become a vector. Flagged modes are joined in this order.
_POOLINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "cls": ("cls_token", lambda states: states[0]),
    "max": ("max_tokens", lambda states: states.max(0)),
    "mean": ("mean_tokens", lambda states: states.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda s: s.sum(0) / len(s) ** 0.5),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", lambda states: states[-1]),
}


def _pooling_modes(model: str, folder: Path) -> list[str]:
    def read(name: str, absent: Any) -> Any:
        return json.loads((folder / name).read_bytes()) if (folder / name).exists() else absent

    try:
        kinds = {module["type"].rpartition(".")[2] for module in read(_MODULES, [])}
        settings = read(_POOLING, {})
        flagged = [m for m, (flag, _) in _POOLINGS.items() if settings.get(f"pooling_mode_{flag}")]
        given = settings.get("pooling_mode") or flagged or "mean"
        modes = [given] if isinstance(given, str) else list(map(str, given))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{model}: {_MODULES} or {_POOLING} is damaged; save it again") from None
    if unknown := sorted(kinds - {"Transformer", "Pooling", "Normalize"}):
        raise InputError(
            f"{model}: its {unknown[0]} module is not in the ONNX file; export the model with "
            f"the output {_FINISHED}, or choose another"
        )
    if "Pooling" in kinds and not settings:
        raise InputError(f"{model}: {_POOLING} is missing; copy the whole folder of the model")
    if unknown := [mode for mode in modes if mode not in _POOLINGS]:
        raise InputError(
            f"{model}: {_POOLING}: the pooling mode {unknown[0]!r} is none of "
            f"{', '.join(_POOLINGS)}; choose another model"
        )
    return modes


def load_onnx(model: str, asker: str, *settings: str) -> tuple[Path, Path, Any, Any]:
    """A model's weights file, folder, tokenizer and session. `settings` are fetched with it."""
    telemetry.switch_off()
    try:
        import huggingface_hub  # noqa: F401
        import onnxruntime
        import tokenizers
    except ImportError:
        raise InputError(
            f"{asker} needs an optional extra; "
            "in splitgate's folder, run: pip install '.[semantic]'"
        ) from None
    folder = Path(model) if Path(model).is_dir() else _download(model, *settings)
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise InputError(f"{model}: a model needs {_TOKENIZER}, and {' or '.join(_WEIGHTS)}")
    try:
        tokenizer = tokenizers.Tokenizer.from_file(folder / _TOKENIZER)
        session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"{model}: the model cannot be loaded: {error}") from None
    return weights, folder, tokenizer, session


class Embedder:
    def __init__(self, model: str) -> None:
        loaded = load_onnx(model, "semantic: this check", _POOLING, _MODULES)
        _, folder, tokenizer, self._session = loaded
        import tokenizers

        outputs = [output.name for output in self._session.get_outputs()]
        self._output = _FINISHED if _FINISHED in outputs else outputs[0]
        self._modes = [] if _FINISHED in outputs else _pooling_modes(model, folder)
        tokenizer.truncation = tokenizers.Truncation(_LONGEST_TOKENS)
        pad_id = tokenizer.padding.pad_id if tokenizer.padding else 0
        tokenizer.padding = tokenizers.Padding(pad_id=pad_id)
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector for each text."""
        # Texts of like length share a batch, so little time goes on padding.
        order = np.argsort([len(text) for text in texts], kind="stable")
        batches = (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))
        vectors = np.concatenate([self._batch([texts[i] for i in batch]) for batch in batches])
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(unit[np.argsort(order)], np.float32)

    def _batch(self, texts: list[str]) -> NDArray[np.float32]:
        encoded = self._tokenizer.encode_batch(texts)
        mask = np.array([text.attention_mask for text in encoded], np.int64)
        given = {
            "input_ids": np.array([text.ids for text in encoded], np.int64),
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
            "position_ids": np.maximum(mask.cumsum(1) - 1, 0),
        }
        inputs = {wanted.name: given[wanted.name] for wanted in self._session.get_inputs()}
        states = np.asarray(self._session.run([self._output], inputs)[0], np.float32)
        if states.ndim == 3:
            unpadded = (own[kept] for own, kept in zip(states, mask > 0, strict=True))
            pools = [_POOLINGS[mode][1] for mode in self._modes]
            states = np.array([np.concatenate([pool(own) for pool in pools]) for own in unpadded])
        return np.asarray(states, np.float32)


def _download(name: str, *settings: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(f"{name}: is neither a folder nor a model hub name such as owner/model")
    disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=[*_WEIGHTS, _TOKENIZER, *settings]))
    except Exception as error:
        raise InputError(
            f"{name}: is not a folder, and could not be downloaded ({type(error).__name__}); "
            "check the name and the network, or give a folder"
        ) from None


load_embedder = functools.lru_cache(maxsize=1)(Embedder)


@dataclass(frozen=True, kw_only=True)
class Paraphrases(Checker):
    settings: SemanticCheck

    slow = True

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        """A row's partner is the most similar one, since that is the one worth reading."""
        ours, theirs = (positions(r.attributes[KEY].gather(valid, bool)) for r in (earlier, later))
        asked, threshold = self._embed(later, theirs), self.settings.threshold - _ROUNDING
        best, partner = np.full(len(theirs), -np.inf), np.zeros(len(theirs), np.int64)
        leaking = np.zeros(len(earlier), bool)
        step = max(1, min(_EMBEDDED_AT_ONCE, _SCORES_AT_ONCE // len(theirs)))
        starts = range(0, len(ours), step)
        for start in tracked(starts, len(starts), f"embedding {earlier.name}"):
            block = ours[start : start + step]
            scores = asked @ self._embed(earlier, block).T
            better = scores.max(axis=1) > best + _ROUNDING
            best[better] = scores.max(axis=1)[better]
            partner[better] = block[scores.argmax(axis=1)][better]
            leaking[block] = scores.max(axis=0) >= threshold
        found, compared = best >= threshold, (len(ours), len(theirs))
        similarity = np.minimum(best[found], 1).round(4)
        return Matches(theirs[found], partner[found], leaking, compared, similarity)

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        ours, theirs = (positions(r.attributes[KEY].gather(valid, bool)) for r in (earlier, later))
        asked, threshold = self._embed(later, theirs), self.settings.threshold - _ROUNDING
        for start in range(0, len(ours), _EMBEDDED_AT_ONCE):
            block = ours[start : start + _EMBEDDED_AT_ONCE]
            known = self._embed(earlier, block).T
            for some in batches(np.full(len(theirs), len(block))):
                scores = asked[some] @ known
                other, own = np.nonzero(scores >= threshold)
                similarity = np.minimum(scores[other, own].astype(float), 1).round(4)
                yield RowPairs(block[own], theirs[some][other], similarity)

    def explain(self, earlier: Rows, later: Rows) -> list[Explanation]:
        return differences(earlier, later, self.comparison)

    def controls(self, rows: Rows) -> Iterator[Control]:
        name = text_rules(self.comparison.key)[0].name
        texts = ["How do I reset my password?", "Glaciers carved these valleys long ago."]
        # How unrelated texts score depends on the model, but never as high as a copy.
        strict = self.settings.threshold >= 0.95
        later = plant(self.comparison, {name: texts if strict else texts[:1]})
        yield Control("a copy", plant(self.comparison, {name: texts[:1]}), later, (0,))

    def _embed(self, rows: Rows, which: Indices) -> Any:
        texts = list(key_texts(rows.pick(which), self.comparison))
        return load_embedder(self.settings.model).embed(texts)


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    require_text(SEMANTIC.name, comparison)
    settings = SEMANTIC.settings_in(comparison.policy)
    yield Paraphrases(comparison, SEMANTIC.name, "report", settings=settings)


def _located(policy: Policy, base: Path) -> Policy:
    if policy.semantic and (folder := base / policy.semantic.model).is_dir():
        return replace(policy, semantic=replace(policy.semantic, model=str(folder)))
    return policy


SEMANTIC = Kind(
    "semantic", _checkers, SemanticCheck, required=lambda _: (), alike=True, located=_located
)
