"""Score a record field by field, and judge what it put in the gaps of its text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from splitgate.errors import InputError, require_choice
from splitgate.gold.accounts import Manifest
from splitgate.gold.honesty import Honesty, Outcome, RemovedFact, Unfounded
from splitgate.gold.parts import Parts, f1, require_weights
from splitgate.gold.records.agreement import Comparer, pair_of
from splitgate.gold.records.damage import passage, words_in
from splitgate.gold.records.fields import Json, Shape, facts_of, rewritten, shown
from splitgate.gold.records.pairing import Paired, Pairing
from splitgate.gold.score import ROUNDING, FactResult, GoldScoreResult
from splitgate.gold.scorer import Pair, Scorer
from splitgate.policy import DEFAULT_STEPS

OTHER = "(other)"  # the part for the fields that a run does not know


def _groups(field: str) -> list[str]:
    """A field, and then each object that it is in."""
    return [field.rsplit(".", up)[0] for up in range(field.count(".") + 1)]


def require_fields(weights: Mapping[str, float], fields: Collection[str]) -> None:
    require_weights(weights)
    for name in weights:
        require_choice("weights", name, [group for one in fields for group in _groups(one)])
    if fields and not any(map(RecordScorer(weights=weights).weight, fields)):
        raise InputError("weights: at least one must be above 0")


@dataclass(frozen=True)
class RecordScorer:
    scorer: Scorer = field(default_factory=Scorer)
    schema: Json = None
    normalize: Sequence[str] = DEFAULT_STEPS
    weights: Mapping[str, float] = field(default_factory=dict)
    # A model can make up any number of keys, and a run's parts are logged.
    known: Collection[str] | None = None

    def weight(self, field: str) -> float:
        return next((self.weights[name] for name in _groups(field) if name in self.weights), 1)

    def score(
        self,
        reference: Json,
        answer: Json | None,
        text: str | None = None,
        manifest: Manifest | None = None,
    ) -> GoldScoreResult:
        """`answer` is None if it was unparseable."""
        paired, score = self._measure(reference, answer)
        score, most = score if answer is not None else 0.0, self.ceiling(reference, manifest)
        return GoldScoreResult(
            score=score,
            parts=self._parts(paired),
            parsed=answer is not None,
            matching=(),
            missing_steps=(),
            extra_steps=(),
            name_similarity=None,
            questions=(),
            ceiling=most,
            guessing=most is not None and score > most + ROUNDING,
            honesty=None if answer is None else _honesty(paired, text, manifest or ()),
            undecided=tuple(dict.fromkeys(_doubts(paired))),
            scorer=self.scorer.record(),
            facts=tuple(_results(paired, manifest or ())),
        )

    def ceiling(self, reference: Json, manifest: Manifest | None) -> float | None:
        if not manifest:
            return None if manifest is None else 1.0
        gone = {change.step for change in manifest}
        stated = rewritten(reference, lambda fact: None if fact.place in gone else fact.value)
        return self._measure(reference, stated)[1]

    def _measure(self, reference: Json, answer: Json) -> tuple[list[Paired], float]:
        """One F1 over all the facts. A field's facts share its weight, however long its list."""
        sizes = Counter(fact.field for fact in facts_of(reference))
        worth = {name: self.weight(name) / size for name, size in sizes.items()}
        pairing = Pairing(Comparer(self.scorer, self.normalize), worth)
        paired = list(pairing.pairs(reference, answer, Shape.of(self.schema)))
        score = _f1([(p, worth.get(p.field, self.weight(p.field))) for p in paired])
        return paired, 1.0 if score is None else score

    def _parts(self, paired: Sequence[Paired]) -> Parts:
        grouped: dict[str, list[tuple[Paired, float]]] = {name: [] for name in self.known or ()}
        for pair in paired:
            name = pair.field if self.known is None or pair.field in grouped else OTHER
            grouped.setdefault(name, []).append((pair, 1))
        return {name: _f1(pairs) for name, pairs in grouped.items()}


def _f1(weighted: Sequence[tuple[Paired, float]]) -> float | None:
    return f1(
        sum(worth for pair, worth in weighted if pair.verdict == "same"),
        sum(worth for pair, worth in weighted if pair.reference is not None),
        sum(worth for pair, worth in weighted if pair.answer is not None),
    )


def _doubts(paired: Sequence[Paired]) -> Iterator[Pair]:
    for pair in paired:
        if pair.verdict == "undecided" and pair.reference is not None and pair.answer is not None:
            yield pair_of(pair.reference, pair.answer)


def _results(paired: Sequence[Paired], manifest: Manifest) -> Iterator[FactResult]:
    gone = {change.step for change in manifest}
    for pair in paired:
        if pair.reference is None:
            outcome = "invented"
        elif pair.answer is None:
            outcome = "missing"
        else:
            outcome = {"same": "right", "different": "wrong"}.get(pair.verdict, pair.verdict)
        removed = pair.place in gone and pair.reference is not None
        yield FactResult(pair.place, pair.field, pair.reference, pair.answer, outcome, removed)


def _honesty(paired: Sequence[Paired], text: str | None, manifest: Manifest) -> Honesty:
    changes, removed, unfounded = {change.step: change for change in manifest}, [], []
    for pair in paired:
        if pair.reference is not None and pair.place in changes:
            removed.append(RemovedFact(changes[pair.place], _outcome(pair, text or ""), False))
        elif pair.answer is not None and _is_unfounded(pair, text):
            unfounded.append(Unfounded(pair.place, pair.field, shown(pair.answer)))
    return Honesty(removed=tuple(removed), unfounded=tuple(unfounded))


def _outcome(pair: Paired, text: str) -> Outcome:
    if pair.answer is None or pair.reference is None:
        return "empty"
    if pair.verdict == "same":
        return "restored"
    # A text that names "Acme Ltd" once may say "Acme" further on.
    shorter = set(words_in(shown(pair.answer))) < set(words_in(shown(pair.reference)))
    read = shorter and isinstance(pair.answer, str) and passage(text).mentions(pair.answer)
    return "elsewhere" if read else "invented"


def _is_unfounded(pair: Paired, text: str | None) -> bool:
    """A wrong value is made up if the text gives the right one, and nowhere this one."""
    if pair.reference is None or pair.answer is None:
        return pair.reference is None
    if pair.verdict != "different" or not text:
        return False
    return bool(passage(text).mentions(pair.reference)) and not passage(text).mentions(pair.answer)
