"""Write an account from a card and a manifest, with a language's templates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from splitgate.gold._languages import Language, language_file
from splitgate.gold._meaning import fold
from splitgate.gold.accounts._damage import Dice
from splitgate.gold.accounts._manifest import Manifest, as_told, changes
from splitgate.gold.cards._card import FACTS, Card


def write_account(card: Card, manifest: Manifest, seed: int, language: Language) -> str:
    return "\n".join(_Writer(card, manifest, seed, language).paragraphs())


def _telling_order(card: Card) -> list[str]:
    """Each step after those that lead to it, loops aside, and a first branch before a second."""
    seen: set[str] = set()

    def visit(id: str) -> list[str]:
        seen.add(id)
        later: list[str] = []
        for link in reversed(card.leaving(id)):
            if link.target not in seen:
                later = visit(link.target) + later
        return [id, *later]

    roots = sorted(card.steps, key=lambda s: (s.type != "start", bool(card.entering(s.id))))
    return [id for root in roots if root.id not in seen for id in visit(root.id)]


class _Writer:
    def __init__(self, card: Card, manifest: Manifest, seed: int, language: Language) -> None:
        self.card, self.manifest, self.told = card, manifest, as_told(card, manifest)
        self.dice, self.templates = Dice(seed, card.name), language_file(language)["account"]
        self.plain = bool(changes(manifest, "plain_names"))
        self.moved = [change.step or "" for change in changes(manifest, "afterthought")]
        self.order = _telling_order(card)
        self.labels = dict(self._labels())

    def paragraphs(self) -> Iterator[str]:
        yield self._say("title", name=self._name(self.card.name))
        for fact in () if changes(self.manifest, "no_lists") else ("actor", "system"):
            if names := self.card.values(fact):
                yield self._say(f"{fact}s", names=", ".join(map(self._name, names)))
        yield from self._body()
        for id in self.moved:
            before, after = self.card.entering(id)[0].source, self.card.leaving(id)[0].target
            around = {"before": self.labels[before], "after": self.labels[after]}
            yield self._say("afterthought", id, clause=self._clause(id), **around)
        for change in changes(self.manifest, "correction"):
            id, value = change.step or "", change.correction or ""
            said = self.labels[value] if change.fact == "next" else self._name(value)
            yield self._say(f"corrected_{change.fact}", id, step=self.labels[id], value=said)

    def _body(self) -> Iterator[str]:
        # Until its afterthought, the account goes straight past a step that it forgot.
        onward = {id: self.card.leaving(id)[0].target for id in self.moved}
        links = [replace(t, target=onward.get(t.target, t.target)) for t in self.told.transitions]
        body = replace(self.told, transitions=tuple(links))
        merged = {change.step: change.value for change in changes(self.manifest, "merged")}
        order = [id for id in self.order if id not in (*self.moved, *merged.values())]
        linked = False
        for id, following in zip(order, [*order[1:], None], strict=True):
            clause, last = self._clause(id), merged.get(id) or id
            if last != id:
                clause += self._say("merged") + self._details(last)
            sentence = self._say("linked" if linked else "unlinked", id, clause=clause)
            linked = following is not None and body.sole_successor(last) == following
            yield " ".join([sentence, *([] if linked else self._ways_on(body, last))])

    def _ways_on(self, body: Card, id: str) -> Iterator[str]:
        links = body.leaving(id)
        chooses = body.step(id).type == "decision"
        whole_choice = chooses and len(links) == len(self.card.leaving(id))
        for number, link in enumerate(links, start=1):
            closes = whole_choice and number == len(links) > 1
            if link.condition:
                kind = "otherwise" if closes else "branch"
            elif closes and links[0].condition:
                kind = "default"
            else:  # a second "from there" would seem to start at the first one's target
                kind = "next" if number == 1 else "instead" if chooses else "also"
            condition = self._name(link.condition or "")
            yield self._say(kind, id, condition=condition, target=self.labels[link.target])

    def _clause(self, id: str) -> str:
        return self._say(self.card.step(id).type or "task", id, step=self._details(id))

    def _details(self, id: str) -> str:
        step, text = self.told.step(id), self.labels[id]
        for fact in FACTS:
            if values := step.values(fact):
                text += self._say(fact, id, value=self._say("plus").join(map(self._name, values)))
        description = (step.description or "").rstrip(".")
        return (
            f"{text} ({description.lower() if self.plain else description})"
            if description
            else text
        )

    def _labels(self) -> Iterator[tuple[str, str]]:
        """Steps that share a name are numbered, so that the account can point at one of them."""
        names = {id: self.told.step(id).name or self._say("unnamed") for id in self.order}
        keys = {id: fold(name).rstrip(".?!") for id, name in names.items()}
        shared, seen = Counter(keys.values()), Counter[str]()
        for id, name in names.items():
            seen[keys[id]] += 1
            if shared[keys[id]] > 1:
                name = self._say("numbered", name=name, number=str(seen[keys[id]]))
            yield id, self._name(name)

    def _name(self, name: str) -> str:
        return name.lower().rstrip(".?!") if self.plain else self._say("quoted", name=name)

    def _say(self, template: str, place: str = "", /, **values: str) -> str:
        wordings: list[str] = self.templates[template]
        return self.dice.shuffled(f"{template} {place}", wordings)[0].format(**values)
