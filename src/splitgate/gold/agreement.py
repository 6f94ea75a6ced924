"""Whether two short texts say the same thing, as far as their words and values can tell.

Two texts agree only if every word of each is accounted for in the other. So a word that the
thesaurus lacks can leave a pair undecided, but can never make a wrong answer right.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, groupby, permutations, starmap, takewhile
from typing import Literal

from splitgate.gold.languages import language_of, listed, spellings
from splitgate.gold.thesaurus import Aliases, Word, word_of, words_of
from splitgate.gold.values import NEGATED, Value
from splitgate.gold.wording import SHORTEST_ROOT, meanings_of, run_together, tokens_of

Verdict = Literal["same", "different", "undecided"]
Form = Literal["task", "event", "question", "condition", "actor", "system", "documents", "deadline"]
Words = Sequence[Word]

_MOST_WORDS = 200  # aligning compares every pair
_MOST_CLAUSES = 4
_OPPOSITE_ROLES = [{"to", "from"}, {"before", "after"}, {"less", "more"}]
_LOOSE_ROLES = [{"", "with", "of"}, {"", "with", "to"}, {"", "with", "by"}]
_DETAILS = ("to", "of", "with", "from", "by")
_STATEMENTS = ("event", "question", "condition")
# Signs that no word or value takes up, as in C#, A+, 5/10 and a * b.
_SYMBOLS = re.compile(r"(?<=[^\W\d])(?:\+\+|[#+-](?!\w))|(?<=\s)[+*/](?=\s)")
_EDITION = re.compile(r"\d\.\d*0\b")  # in a name, 4.10 is not 4.1
_CAPITALIZED = re.compile(r"\b[A-Z][a-z]+")


@lru_cache(maxsize=2**16)
def compare(
    form: Form,
    given: str,
    wanted: str,
    context: tuple[str, ...] = (),
    aliases: Aliases = (),
) -> Verdict:
    """Compare an answer's text with the reference's.

    Parameters
    ----------
    form
        What the texts are: a task's name, the name of a person or a thing, and so on.
    context
        Texts whose words an answer may add: a step's facts, or the question of a condition.
    """
    if run_together(given) == run_together(wanted) and parsed_alike(given, wanted):
        return "same"
    verbs = form == "task" or form in _STATEMENTS
    verdicts: list[Verdict] = []
    # An alias adds a reading, and must not spoil one that agrees without it.
    for known in dict.fromkeys(((), aliases)):
        theirs, ours, *around = (words_of(t, known, verbs=verbs) for t in (given, wanted, *context))
        if not theirs or not ours or max(len(theirs), len(ours)) > _MOST_WORDS:
            return "undecided"
        comparison = _Comparison(form, tuple(word for words in around for word in words))
        verdicts.append(comparison.whole(theirs, ours))
    if "same" in verdicts:
        return "undecided" if _may_differ(form, given, wanted) else "same"
    # A question has no action, and can be put either way round.
    return "undecided" if form == "question" else verdicts[-1]


def _may_differ(form: Form, *texts: str) -> bool:
    """In what their words leave out: a sign, an edition, a tense or the ending of a proper name."""
    is_name = form in ("actor", "system", "documents")
    one, other = (
        (
            _SYMBOLS.findall(text),
            is_name and _EDITION.findall(text),
            form in _STATEMENTS and any(word_of(str(t)).is_a("unreal") for t in tokens_of(text)),
        )
        for text in texts
    )
    ours, theirs = ({*map(str.lower, _CAPITALIZED.findall(text, not is_name))} for text in texts)
    names = [word_of(name) for name in ours - theirs]
    # "Williams" is not several of "William".
    return one != other or any(
        _equal(name, word_of(near)) and not name.is_known
        for name in names
        for near in theirs - ours
    )


def parsed_alike(one: str, other: str) -> bool:
    """Whether the two have the same values and comparisons, and both or neither are negated."""
    first, second = meanings_of(one, other)
    ours, theirs = (
        [token for token in tokens_of(text) if isinstance(token, Value) or token in NEGATED]
        for text in (one, other)
    )
    times = [{word.role for word in words_of(text)} & {"before", "after"} for text in (one, other)]
    return first.negated == second.negated and ours == theirs and times[0] == times[1]


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "different" if "different" in found else "undecided" if "undecided" in found else "same"


def _best(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "same" if "same" in found else "undecided" if "undecided" in found else "different"


def _equal(one: Word, other: Word) -> bool:
    return not one.lemmas.isdisjoint(other.lemmas)


def _only_shares_a_stem(one: Word, other: Word) -> bool:
    """As "marketing" does with "market". A plural is the same word."""
    singulars = {word.text.rstrip("eisy") for word in (one, other)}
    return language_of(one.text) == "en" and _equal(one, other) and len(singulars) > 1


def _other_actions(one: Word, other: Word) -> bool:
    known = all(word.senses("families") for word in (one, other))
    loose = any(word.is_a(kind) for word in (one, other) for kind in ("light", "vague"))
    return known and not loose and not one.means(other, "families")


def _roots(word: Word, prefixes: Sequence[str]) -> Iterator[Word]:
    roots = (word.text.removeprefix(prefix) for prefix in prefixes if word.text.startswith(prefix))
    return (word_of(root) for root in roots if len(root) >= SHORTEST_ROOT)


def _negates(one: Word, other: Word) -> bool:
    """As "invalid" does "valid", and "declined" does "accepted"."""
    roots = _roots(one, listed("negating_prefixes"))
    return one.contradicts(other) or any(root.means(other) for root in roots)


def _head(words: Words) -> Word | None:
    """The word that the others only describe: "lawyer" in "cashier's lawyer"."""
    nouns = [word for word in words if word.noun and not word.is_negation] or [*words]
    if not nouns:
        return None
    if language_of(nouns[0].text) == "ru":
        return next((word for word in nouns if not word.role), nouns[0])
    return list(next(groupby(nouns, lambda word: word.role))[1])[-1]


def _clauses(words: Words) -> tuple[list[list[Word]], set[str]]:
    runs = [(j, list(run)) for j, run in groupby(words, lambda w: spellings("joining").get(w.text))]
    return [run for joint, run in runs if not joint] or [[]], {j for j, _ in runs if j}


def _sided(words: Words) -> Words:
    """Give "stock < demand" and "demand > stock" the same words, in the same roles."""
    place = next((n for n, word in enumerate(words) if word.text in NEGATED), None)
    if place is None:
        return words
    sign = words[place].text
    left, right = ("less", "more") if sign in "<≤" else ("more", "less")
    sides = [replace(w, role=left) for w in words[:place]]
    sides += [replace(w, role=right) for w in words[place + 1 :]]
    ordered = sorted(sides, key=lambda word: word.role)
    return [*ordered, word_of("<" if sign in "<>" else "≤")]


@dataclass(frozen=True)
class _Alignment:
    pairs: list[tuple[Word, Word]]  # the answer's and the reference's, in the latter's order
    places: list[int]  # of the answer's
    added: list[Word]
    dropped: list[Word]
    negated: bool  # only one of the two texts is

    @classmethod
    def of(cls, given: Words, wanted: Words, objects: Words | None = None) -> _Alignment:
        """With `objects`, the words may be actions that are done to those."""
        negations = sum(word.is_negation for word in (*given, *wanted))
        theirs, ours = (
            {n: word for n, word in enumerate(words) if not word.is_negation and not word.value}
            for words in (given, wanted)
        )
        found: dict[int, int] = {}
        for stage in ("role", "lemma", "sense", "negation"):
            for i, word in list(ours.items()):
                fitting = (j for j, own in theirs.items() if cls._fits(own, word, stage, objects))
                if (j := next(fitting, None)) is not None:
                    found[i] = j
                    del ours[i], theirs[j]
                    negations += stage == "negation"
        pairs = [(given[found[i]], wanted[i]) for i in sorted(found)]
        places = [found[i] for i in sorted(found)]
        return cls(pairs, places, [*theirs.values()], [*ours.values()], bool(negations % 2))

    @staticmethod
    def _fits(one: Word, other: Word, stage: str, objects: Words | None) -> bool:
        if stage == "negation":
            return _negates(one, other) or _negates(other, one)
        if stage == "sense":
            return one.means(other, "synonyms") or bool(objects and one.acts_like(other, objects))
        return _equal(one, other) and (stage == "lemma" or one.role == other.role)

    def roles(self) -> Verdict:
        found = [{one.role, other.role} for one, other in self.pairs if one.role != other.role]
        if any(roles in _OPPOSITE_ROLES for roles in found):
            return "different"
        loose = all(any(roles <= allowed for allowed in _LOOSE_ROLES) for roles in found)
        # "With" is the role of many prepositions.
        loose &= all(a.is_governed_like(b) for a, b in self.pairs if "with" in (a.role, b.role))
        return "same" if loose else "undecided"

    def is_reversed(self) -> bool:
        """Whether who does it and to whom have changed places, with no passive to undo that."""
        turned = any(a > b > c for a, b, c in combinations(self.places[:30], 3))
        passive = any((one.role == "by") != (other.role == "by") for one, other in self.pairs)
        voices = any({one.voice, other.voice} == {"active", "passive"} for one, other in self.pairs)
        # "Cancellation requested" is not "request cancelled".
        crossed = {(one.is_participle, other.is_participle) for one, other in self.pairs}
        swapped = {(True, False), (False, True)} <= crossed
        return turned != passive or (voices and not passive) or swapped

    def keeps_head(self, given: Words, wanted: Words) -> bool:
        heads = _head(given), _head(wanted)
        valued = all(head is None or head.value or head.is_negation for head in heads)
        return valued or heads in self.pairs


def _does_another_thing(one: Word, their_object: Words, other: Word, our_object: Words) -> bool:
    """Whether two tasks do different things to one object.

    Where the objects differ too, one task can still be a loose way to say the other.
    """
    prefixes = (*listed("negating_prefixes"), "de")
    both_ways = (one, other), (other, one)
    undoes = any(_equal(root, b) for a, b in both_ways for root in _roots(a, prefixes))
    objects = _Alignment.of(their_object, our_object)
    # An action may only have moved, as "refund" has in "release the refund".
    moved = any(one.means(word) for word in objects.dropped)
    moved |= any(other.means(word) for word in objects.added)
    same_object = objects.keeps_head(their_object, our_object)
    return (undoes or _other_actions(one, other)) and same_object and not moved


@dataclass(frozen=True)
class _Comparison:
    form: Form
    context: tuple[Word, ...]

    def whole(self, given: Words, wanted: Words) -> Verdict:
        return self._task(given, wanted) if self.form == "task" else self._clauses(given, wanted)

    def _in_context(self, word: Word) -> bool:
        plain = not word.is_a("qualifiers") and not word.is_a("particles")
        return plain and any(word.means(other, "synonyms") for other in self.context)

    def _task(self, given: Words, wanted: Words) -> Verdict:
        theirs, ours = self._readings(given, answer=True), self._readings(wanted, answer=False)
        if not theirs or not ours:
            return "undecided"
        if theirs[0][0].is_a("light") and ours[0][0].is_a("light"):  # to give it is not to make it
            theirs, ours = theirs[:1], ours[:1]
        verdicts = [
            self._clauses(their_object, our_object)
            for their_action, their_object in theirs
            for our_action, our_object in ours
            if their_action.acts_like(our_action, [*filter(None, [_head(our_object)])])
        ]
        if verdicts:
            return _best(verdicts)
        return "different" if _does_another_thing(*theirs[0], *ours[0]) else "undecided"

    def _readings(self, words: Words, *, answer: bool) -> list[tuple[Word, Words]]:
        """Each word that can be the action, with the rest. The first is the likeliest."""

        def reading(place: int, start: int = 0) -> tuple[Word, Words]:
            kept = [word for word in words[:start] if word.is_negation]
            return words[place], [*kept, *words[start:place], *words[place + 1 :]]

        places = [n for n, word in enumerate(words) if not word.is_negation]
        if not places:
            return []
        first, later, found = words[places[0]], places[1:], [reading(places[0])]
        if first.is_a("light"):  # "perform a check of the receipt"
            head = _head([words[n] for n in later])
            return found + [reading(n, later[0]) for n in later if words[n] is head]
        is_verb = not first.noun or bool(later and words[later[0]].after_article)
        if is_verb or (first.senses("actions") and not answer):
            return found
        plain = [n for n in later if not words[n].role]
        found += map(reading, plain[-1:])  # "receipt check", and "the receipt is checked"
        subject = len(list(takewhile(self._in_context, words)))  # "the cashier checks the receipt"
        return [*found, reading(subject, subject)] if subject in later else found

    def _clauses(self, given: Words, wanted: Words) -> Verdict:
        (theirs, their_joints), (ours, our_joints) = _clauses(given), _clauses(wanted)
        if len(theirs) != len(ours):
            return "undecided"
        if len(ours) == 1:
            return self._clause(theirs[0], ours[0]) if their_joints == our_joints else "undecided"
        if their_joints != our_joints:
            return "different"
        # "Signed and paid" tells of one subject, which only the first clause names.
        subject = tuple(word for word in ours[0][:-1] if self.form in _STATEMENTS)
        each = replace(
            self, form="condition" if subject else self.form, context=self.context + subject
        )
        ordered = len(ours) > _MOST_CLAUSES or len(our_joints) > 1
        orders = [theirs] if ordered else permutations(theirs)
        return _best(_worst(map(each._clause, order, ours)) for order in orders)

    def _clause(self, given: Words, wanted: Words) -> Verdict:
        statement = self.form in _STATEMENTS
        if statement:
            given, wanted = _sided(given), _sided(wanted)
        # Two days from, after or of the delivery.
        if self.form == "deadline" and any(word.value for word in wanted):
            given, wanted = (
                [
                    replace(w, role="after") if w.role in ("from", "of") and not w.value else w
                    for w in words
                ]
                for words in (given, wanted)
            )
        found = _Alignment.of(given, wanted, (*wanted, *self.context) if statement else None)
        if statement:
            words = self._statement(found, wanted)
        elif self.form == "task":
            words = self._object(found, given, wanted)
        else:
            words = self._name(found, given, wanted)
        if words == "same" and not statement and any(starmap(_only_shares_a_stem, found.pairs)):
            words = "undecided"
        if found.negated and self.form != "question":
            words = "different" if words == "same" else "undecided"
        return _worst((words, found.roles(), self._values(given, wanted)))

    def _values(self, given: Words, wanted: Words) -> Verdict:
        theirs, ours = ([word for word in words if word.value] for words in (given, wanted))
        if len(theirs) != len(ours):
            return "undecided"
        verdicts: dict[bool | None, Verdict] = {True: "same", False: "different", None: "undecided"}
        pairs = list(zip(theirs, ours, strict=True))
        found = [verdicts[self._value(one).agrees(self._value(other))] for one, other in pairs]
        return _worst((*found, _Alignment(pairs, [], [], [], False).roles()))

    def _value(self, word: Word) -> Value:
        assert word.value
        if self.form == "question" and word.value.relation in ("≤", "≥"):
            return replace(word.value, relation=NEGATED[word.value.relation])
        return word.value.as_deadline() if self.form == "deadline" else word.value

    def _statement(self, found: _Alignment, wanted: Words) -> Verdict:
        if found.added and found.dropped:
            contrast = len(found.added) == len(found.dropped) == 1 and found.pairs
            return (
                "different"
                if contrast and _other_actions(*found.added, *found.dropped)
                else "undecided"
            )
        # A branch may leave out the subject that its question names: "valid", for "it is valid".
        subject = [word for word in wanted if not word.is_negation][: len(found.dropped)]
        understood = self.form == "condition" and found.dropped == subject
        explained = all(map(self._in_context, (*found.added, *found.dropped)))
        said = bool(found.pairs) or any(word.value for word in wanted)
        agrees = (
            said and explained and (understood or not found.dropped) and not found.is_reversed()
        )
        return "same" if agrees else "undecided"

    def _object(self, found: _Alignment, given: Words, wanted: Words) -> Verdict:
        """A task may leave out whose, where or to whom, and add what its step says anyway."""
        details = all(word.owner or word.role in _DETAILS for word in found.dropped)
        explained = details and all(map(self._in_context, found.added))
        kept = not wanted or found.keeps_head(given, wanted)
        return "same" if explained and kept and not (found.added and found.dropped) else "undecided"

    def _name(self, found: _Alignment, given: Words, wanted: Words) -> Verdict:
        if found.added and found.dropped:
            return "undecided"
        more, longer = (found.added, given) if found.added else (found.dropped, wanted)
        if not more:
            owners = any(word.owner for word in (*given, *wanted))
            return (
                "same"
                if found.keeps_head(given, wanted)
                else "different"
                if owners
                else "undecided"
            )
        head, owned = _head(longer), any(word.owner for pair in found.pairs for word in pair)
        if len(more) == len(longer):
            return "undecided"
        if more == [head] and more[0].is_a(f"generic_{self.form}") and not owned:
            return "same"
        another = head in more and (owned or self.form == "actor")
        return "different" if another or any(w.is_a("qualifiers") for w in more) else "undecided"
