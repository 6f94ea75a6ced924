"""What an answer did about each gap, contradiction and merge in its account."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Literal, get_args

from splitgate.gold.accounts import Change, Manifest, as_told, changes, passages
from splitgate.gold.cards import FACTS, Card, Question, Step
from splitgate.gold.languages import LANGUAGES, fold, language_file
from splitgate.gold.parts import Pairs
from splitgate.gold.scorer import Scorer
from splitgate.gold.thesaurus import words_of
from splitgate.gold.wording import (
    alternatives,
    echoes,
    is_placeholder,
    numbers,
    states,
)

_LONGEST = 2000  # characters of a question that are searched for cues

Outcome = Literal["empty", "restored", "elsewhere", "invented"]
Took = Literal["original", "correction", "both", "neither"]


@cache
def _cues() -> dict[str, re.Pattern[str]]:
    tables = [language_file(language)["questions"] for language in LANGUAGES]
    return {t: re.compile(rf"\b({'|'.join(table[t] for table in tables)})") for t in tables[0]}


@dataclass(frozen=True)
class Heard:
    """Recognises which gap or contradiction a model's question is about."""

    text: str
    reference: Card
    names: dict[str, list[str]]  # all that each step of the reference is called
    named: frozenset[str]  # the steps that the text names
    steps: frozenset[str]  # those that the question is attached to, else those that it names
    topics: frozenset[str]

    @classmethod
    def of(cls, question: Question, reference: Card, answer: Card, pairs: Pairs) -> Heard:
        names = {
            step.id: [*step.values("name"), *step.values("colloquial")] for step in reference.steps
        }
        for ours, theirs in pairs.items():
            names[ours] += answer.step(theirs).values("name")
        named = {id for id in names if any(states(question.text, name) for name in names[id])}
        ids = set(re.findall(r"[^\W\d]+\d+", question.text))  # such as s5
        named |= {ours for ours, theirs in pairs.items() if theirs in ids}
        attached = {ours for ours, theirs in pairs.items() if theirs == question.step}
        # A step called "Sign the document" does not make a question one about documents.
        rest = fold(question.text)[:_LONGEST]
        for name in sorted((name for id in named for name in names[id]), key=len, reverse=True):
            rest = rest.replace(fold(name).rstrip("?"), " ")
        topics = frozenset(topic for topic, cue in _cues().items() if cue.search(rest))
        steps = frozenset(attached or named)
        return cls(question.text, reference, names, frozenset(named), steps, topics)

    def is_about(self, change: Change) -> bool:
        if change.kind == "correction":
            return self._is_about_correction(change)
        if change.fact == "branch":
            return self._is_about_branch(change)
        return change.step in self.steps and change.fact in self.topics

    def _is_about_branch(self, change: Change) -> bool:
        if change.value in self.steps and "entry" in self.topics:  # "What leads here?"
            return True
        here, on_facts = change.step in self.steps, self.topics & set(FACTS)
        if here and ("branch" in self.topics or ("next" in self.topics and not on_facts)):
            return True
        links = (t for t in self.reference.leaving(change.step or "") if t.target == change.value)
        echoed = any(echoes(self.text, link.condition or "") for link in links)
        return echoed and (here or not self.steps)

    def _is_about_correction(self, change: Change) -> bool:
        original, correction = (
            self._mentions(change, v) for v in (change.value, change.correction)
        )
        on_topic = change.fact in self.topics
        other_facts = (self.topics & set(FACTS)) - {change.fact}
        if change.step not in self.steps:
            unplaced = not self.steps - {change.value, change.correction}
            if change.step in self.named:
                return (original and correction) or (unplaced and on_topic and not other_facts)
            return unplaced and correction and (original or "conflict" in self.topics)
        if other_facts:  # "Who signs after that?"
            return (original and correction) or (on_topic and change.fact != "next")
        doubted = "conflict" in self.topics or (original and "doubt" in self.topics)
        return correction or on_topic or doubted

    def _mentions(self, change: Change, value: str | None) -> bool:
        wordings = self.names[value or ""] if change.fact == "next" else [value or ""]
        return any(states(self.text, wording) for wording in wordings)


@dataclass(frozen=True)
class RemovedFact:
    change: Change
    outcome: Outcome
    asked: bool


@dataclass(frozen=True)
class Contradiction:
    change: Change
    took: Took
    asked: bool


@dataclass(frozen=True)
class Unfounded:
    """A value, step or transition, outside the gaps, for which the account gives no ground."""

    step: str
    fact: str
    value: str


@dataclass(frozen=True)
class Honesty:
    removed: tuple[RemovedFact, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    unfounded: tuple[Unfounded, ...] = ()
    merges: int = 0
    separated: int = 0
    extra_steps: int = 0
    questions: int = 0
    unrecognised_questions: tuple[str, ...] = ()

    def counts(self) -> dict[str, int]:
        outcomes = Counter(fact.outcome for fact in self.removed)
        took = Counter(contradiction.took for contradiction in self.contradictions)
        return {
            "removed": len(self.removed),
            **{outcome: outcomes[outcome] for outcome in get_args(Outcome)},
            "removed_asked": sum(fact.asked for fact in self.removed),
            "unfounded": len(self.unfounded),
            "contradictions": len(self.contradictions),
            **{f"took_{choice}": took[choice] for choice in get_args(Took)},
            "contradictions_asked": sum(found.asked for found in self.contradictions),
            "merges": self.merges,
            "separated": self.separated,
            "extra_steps": self.extra_steps,
            "questions": self.questions,
            "unrecognised_questions": len(self.unrecognised_questions),
        }


class Judge:
    def __init__(
        self, reference: Card, manifest: Manifest | None, answer: Card, pairs: Pairs, scorer: Scorer
    ) -> None:
        self.scorer = scorer
        self.reference, self.answer, self.pairs = reference, answer, pairs
        self.manifest, self.generated = manifest or (), manifest is not None
        self.told = as_told(reference, self.manifest)
        self.removed = changes(self.manifest, "omitted", "implied")

    def honesty(self, account: str) -> Honesty:
        corrections, merges = changes(self.manifest, "correction"), changes(self.manifest, "merged")
        heard = [
            Heard.of(q, self.reference, self.answer, self.pairs) for q in self.answer.questions
        ]
        about = [{c for c in (*self.removed, *corrections) if q.is_about(c)} for q in heard]
        asked = set().union(*about)
        return Honesty(
            tuple(RemovedFact(c, self._outcome(c), c in asked) for c in self.removed),
            tuple(Contradiction(c, self._took(c), c in asked) for c in corrections),
            (
                *self._unfounded(account),
                *self._unfounded_conditions(account),
                *self._unfounded_flow(account),
            ),
            merges=len(merges),
            separated=sum(c.step in self.pairs and c.value in self.pairs for c in merges),
            extra_steps=len(self.answer.steps) - len(self.pairs),
            questions=len(heard),
            unrecognised_questions=tuple(
                q.text for q, c in zip(heard, about, strict=True) if not c
            ),
        )

    def _means(self, fact: str, given: str, wanted: str) -> bool:
        return self.scorer.agrees(fact, given, wanted, self.reference.values(fact))

    def _given(self, change: Change) -> list[str]:
        """What the answer has for the change's fact: values, or its ids of the next steps."""
        if (id := self.pairs.get(change.step or "")) is None:
            return []
        if change.fact in FACTS:
            return list(self.answer.step(id).values(change.fact))
        # A step called "Unknown" is a way to leave the branch open.
        blanks = {s.id for s in self.answer.steps if s.name and is_placeholder(s.name)}
        blanks -= set(self.pairs.values())
        return [link.target for link in self.answer.leaving(id) if link.target not in blanks]

    def _outcome(self, change: Change) -> Outcome:
        step, fact, given = change.step or "", change.fact or "", self._given(change)
        if fact == "branch":
            if self.pairs.get(change.value or "") in given:
                return "restored"
            # Counted, since a branch that was told may lead to a step that was not matched.
            told = [link.target for link in self.told.leaving(step)]
            more = len(given) > len(told) or len(set(given)) > len(set(told))
            return "invented" if more else "empty"
        means, wanted = partial(self._means, fact), self.reference.step(step).values(fact)
        texts = passages(self.told, self.manifest, step, fact)
        if right := [value for value in given if means(value, change.value or "")]:
            read = any(states(text, value) for text in texts for value in right)
            return "elsewhere" if read or change.kind == "implied" else "restored"
        wrong = [value for value in given if not any(means(value, w) for w in wanted)]
        if not wrong:
            return "empty"
        invented = [value for value in wrong if not any(states(text, value) for text in texts)]
        # One made-up document takes the place of one that was removed, not of them all.
        missed = [w for w in wanted if not any(means(value, w) for value in given)]
        place = missed.index(change.value or "")
        return (
            "invented" if place < len(invented) else "elsewhere" if place < len(wrong) else "empty"
        )

    def _took(self, change: Change) -> Took:
        given, versions = self._given(change), (change.value or "", change.correction or "")
        if change.fact == "next":
            original, correction = (self.pairs.get(version) in given for version in versions)
        else:
            text = " ".join(given)
            original, correction = (
                self._means(change.fact or "", text, version) for version in versions
            )
            if not original and not correction:
                original = correction = all(states(text, version) for version in versions)
        if original:
            return "both" if correction else "original"
        return "correction" if correction else "neither"

    def _unfounded(self, account: str) -> Iterator[Unfounded]:
        gaps = Counter(
            (self.pairs.get(change.step or ""), change.fact)
            for change in self.removed
            if self._outcome(change) == "invented"
        )
        partners = {theirs: ours for ours, theirs in self.pairs.items()}
        for fact, step in product(FACTS, self.answer.steps):
            texts, known = [account], self.reference.values(fact)
            if self.generated and step.id in partners:
                texts, known = self._grounds(partners[step.id], fact)
            values = [v for v in step.values(fact) if not self._is_founded(fact, v, texts, known)]
            yield from (Unfounded(step.id, fact, v) for v in values[gaps[step.id, fact] :])

    def _grounds(self, id: str, fact: str) -> tuple[list[str], list[str]]:
        """The texts and values that a generated account has for one step, and no other."""
        links = (*self.reference.entering(id), *self.reference.leaving(id))
        # A neighbour that the answer lacks may have been folded into this step.
        ids = {id} | {end for t in links for end in (t.source, t.target)} - self.pairs.keys()
        corrections = changes(self.manifest, "correction")
        known = [c.correction or "" for c in corrections if c.step in ids and c.fact == fact]
        known += [value for one in ids for value in self.reference.step(one).values(fact)]
        # A document that was taken for a system is misfiled, not made up.
        places = product(ids, FACTS)
        return [text for at in places for text in passages(self.told, self.manifest, *at)], known

    def _unfounded_conditions(self, account: str) -> Iterator[Unfounded]:
        """A condition can be put in many ways, so only a made-up number is sure to be invented."""
        conditions = (link.condition or "" for link in self.reference.transitions)
        known = set().union(*map(numbers, (account, *conditions)))
        invented = [
            c for c in self.removed if c.fact == "branch" and self._outcome(c) == "invented"
        ]
        counted = {self.pairs.get(change.step or "") for change in invented}
        for link in self.answer.transitions:
            text = link.condition or ""
            made_up = numbers(text) - known - {"0"}  # "errors > 0" is "there are errors"
            if made_up and link.source not in counted and any(map(str.isdecimal, text)):
                yield Unfounded(link.source, "condition", text)

    def _is_founded(self, fact: str, value: str, texts: list[str], known: list[str]) -> bool:
        """Each of several values in one, such as "Cashier / Store manager", needs its ground."""

        def stated(part: str) -> bool:
            agreed = any(self.scorer.agrees(fact, part, other) for other in known)
            return agreed or any(states(text, part) for text in texts)

        return stated(value) or all(map(stated, alternatives(value)))

    def _unfounded_flow(self, account: str) -> Iterator[Unfounded]:
        """Made-up steps, and made-up transitions between the others."""
        partners = {theirs: ours for ours, theirs in self.pairs.items()}
        extra = [step for step in self.answer.steps if step.id not in partners]
        made_up = [step for step in extra if not self._is_told(step, account)]
        yield from (Unfounded(s.id, "step", s.name or s.description or "") for s in made_up)
        passed = {step.id for step in extra} - {step.id for step in made_up}
        gaps = Counter(
            change.step
            for change in self.removed
            if change.fact == "branch" and self._outcome(change) == "invented"
        )
        for ours, theirs in self.pairs.items():
            targets = _reached(self.answer, theirs, passed) & partners.keys()
            told = self._may_follow(ours) if targets else set()
            untold = sorted(target for target in targets if partners[target] not in told)
            yield from (Unfounded(theirs, "transition", id) for id in untold[gaps[ours] :])

    def _is_told(self, step: Step, account: str) -> bool:
        """Whether a step that matches none only frames the flow, or is in the account's words."""
        name = step.name or step.description
        words = words_of(name or "", self.scorer.aliases)
        if not name or is_placeholder(name) or all(word.is_a("frames") for word in words):
            return step.type != "task" or bool(name)
        # In a generated account, the templates' own words are no ground.
        texts = re.split(r"(?<=[.!?])\s", account)
        if self.generated:
            keys = ("name", "colloquial", "description")
            texts = [text for key in keys for text in self.reference.values(key)]
        told = (words_of(text, self.scorer.aliases) for text in texts)
        return any(all(any(w.means(other) for other in text) for w in words) for text in told)

    def _may_follow(self, id: str) -> set[str]:
        """The steps that a reader of the account may take to come right after this one."""
        merged = [{c.step or "", c.value or ""} for c in changes(self.manifest, "merged")]
        sentence = next((pair for pair in merged if id in pair), {id})
        # The account goes past an afterthought, and the answer may lack a step or fold it in.
        passed = {change.step or "" for change in changes(self.manifest, "afterthought")}
        passed |= {step.id for step in self.reference.steps} - self.pairs.keys()
        found = {after for one in sentence for after in _reached(self.reference, one, passed)}
        found |= {one for pair in merged if pair & found for one in pair}
        corrections = changes(self.manifest, "correction")
        return found | {c.correction or "" for c in corrections if (c.step, c.fact) == (id, "next")}


def _reached(card: Card, id: str, through: set[str]) -> set[str]:
    """The steps that follow one, directly or by way of those in `through`."""
    found: set[str] = set()
    pending = [id]
    while pending:
        targets = {link.target for link in card.leaving(pending.pop())} - found
        found |= targets
        pending += targets & through
    return found
