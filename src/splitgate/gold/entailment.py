"""A local entailment model, for the pairs that words cannot decide. An optional extra.

Embeddings would not do: they put a word next to its opposite.
"""

from __future__ import annotations

import hashlib
import json
from functools import lru_cache

import numpy as np
from scipy.special import softmax

from splitgate.checks.semantic import load_onnx
from splitgate.errors import InputError

_CONFIG = "config.json"
_SURE = 0.9
_LONGEST = 400  # characters of a text that the model is asked about, so that none is cut


class Entailment:
    def __init__(self, model: str) -> None:
        weights, folder, tokenizer, self._session = load_onnx(model, "scorer_model: it", _CONFIG)
        try:
            labels = json.loads((folder / _CONFIG).read_bytes())["id2label"]
            (self._label,) = (int(n) for n, name in labels.items() if name.lower() == "entailment")
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{model}: is not an entailment model; its {_CONFIG} needs `entailment` among the "
                "labels of `id2label`"
            ) from None
        self._tokenizer = tokenizer.compile()
        with weights.open("rb") as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        self._entails = lru_cache(maxsize=2**14)(self.probability)

    def equivalent(self, one: str, other: str) -> bool:
        """Whether each of the two follows from the other."""
        short = all(0 < len(text) <= _LONGEST for text in (one, other))
        return short and self._entails(one, other) >= _SURE and self._entails(other, one) >= _SURE

    def probability(self, premise: str, hypothesis: str) -> float:
        encoded = self._tokenizer.encode((premise, hypothesis), padding=None)
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {i.name: np.array([given[i.name]], np.int64) for i in self._session.get_inputs()}
        return float(softmax(self._session.run(None, inputs)[0][0])[self._label])


load_entailment = lru_cache(maxsize=1)(Entailment)
