"""The scorer: who decides whether two texts agree, and in what order.

A person's decision comes first, then the words and values, and then an optional local model.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from splitgate.gold.agreement import Form, Verdict, compare, parsed_alike
from splitgate.gold.entailment import load_entailment
from splitgate.gold.languages import fold
from splitgate.gold.thesaurus import Aliases
from splitgate.gold.wording import meaning_of

VERSION = 2  # raise it whenever a stored answer could get another score

KINDS = ("step", "actor", "system", "documents", "deadline", "condition", "field")


@dataclass(frozen=True)
class Pair:
    """Two texts for the same fact."""

    kind: str
    reference: str
    answer: str

    @property
    def key(self) -> Pair:
        """The same for pairs that differ only in case, spaces or a final stop."""
        return Pair(self.kind, *(fold(text).rstrip(".") for text in (self.reference, self.answer)))


@dataclass(frozen=True)
class ScorerRecord:
    """All that decided a score, besides the cards and the weights."""

    version: int
    aliases: int = 0
    settled: int = 0  # pairs that a person decided
    model: str | None = None
    model_sha256: str | None = None

    def __str__(self) -> str:
        more = [f"{self.aliases} alias(es)"] * bool(self.aliases)
        more += [f"{self.settled} settled pair(s)"] * bool(self.settled)
        return ", ".join([f"scorer {self.version}", *more, *filter(None, [self.model])])


@dataclass(frozen=True)
class Scorer:
    aliases: Aliases = ()
    settled: Mapping[Pair, bool] = field(default_factory=dict)  # by each pair's key
    model: str | None = None

    @classmethod
    def of(
        cls,
        aliases: Mapping[str, Sequence[str]],
        model: str | None = None,
        settled: Mapping[Pair, bool] | None = None,
    ) -> Scorer:
        pairs = tuple((alias, name) for name, others in aliases.items() for alias in others)
        return cls(pairs, {pair.key: same for pair, same in (settled or {}).items()}, model)

    def record(self) -> ScorerRecord:
        sha256 = self.model and load_entailment(self.model).sha256
        return ScorerRecord(VERSION, len(self.aliases), len(self.settled), self.model, sha256)

    def decision(self, pair: Pair) -> Verdict | None:
        """What a person said of the pair, if anything."""
        same = self.settled.get(pair.key) if self.settled else None
        return None if same is None else "same" if same else "different"

    def by_words(self, pair: Pair, form: Form, context: tuple[str, ...] = ()) -> Verdict:
        return compare(form, pair.answer, pair.reference, context, self.aliases)

    def model_agrees(self, pair: Pair) -> bool:
        """The model is never asked about texts whose values or negations differ."""
        if not self.model or not parsed_alike(pair.answer, pair.reference):
            return False
        return load_entailment(self.model).equivalent(pair.answer, pair.reference)

    def verdict(
        self, pair: Pair, rivals: Iterable[str] = (), context: tuple[str, ...] = ()
    ) -> Verdict:
        """Compare two values, and not steps. `rivals` are the card's values of this kind."""
        if decided := self.decision(pair):
            return decided
        form = cast(Form, pair.kind)
        verdict = self.by_words(pair, form, context)
        if verdict == "different" or fold(pair.answer) == fold(pair.reference):
            return verdict
        for rival in rivals:
            # A card that has both a client and a customer tells them apart.
            other = Pair(pair.kind, rival, pair.answer)
            named = self.by_words(other, form, context) == "same"
            if named and (verdict == "undecided" or self._is_nearer(other, pair)):
                return "different"
        return "same" if verdict == "same" or self.model_agrees(pair) else "undecided"

    def _is_nearer(self, rival: Pair, pair: Pair) -> bool:
        """Whether the answer has the rival's very words, and no alias makes the two one value."""
        theirs, ours = (set(meaning_of(p.reference).stems) for p in (rival, pair))
        aliased = compare("system", rival.reference, pair.reference) != "same" and self.aliases
        return not aliased and ours != theirs == set(meaning_of(pair.answer).stems)

    def agrees(self, kind: str, answer: str, reference: str, rivals: Iterable[str] = ()) -> bool:
        return self.verdict(Pair(kind, reference, answer), rivals) == "same"
