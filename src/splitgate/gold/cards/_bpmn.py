"""Turn a BPMN 2.0 model into a card, and count what a card has no place for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from splitgate._errors import InputError
from splitgate.gold.cards._bpmn_document import local, name_of, open_bpmn, text_of, walk
from splitgate.gold.cards._bpmn_flow import SUBPROCESSES, Flow
from splitgate.gold.cards._card import MAX_STEPS, MAX_TRANSITIONS, Card, Step
from splitgate.gold.cards._parsing import parse_reference

_TYPES = {
    "startEvent": "start",
    "endEvent": "end",
    "parallelGateway": "parallel",
    r"\w+Gateway": "decision",
    r"boundaryEvent|intermediate\w+Event": "event",
    "|".join((r"task|(?!global)\w+Task|callActivity", *SUBPROCESSES)): "task",
}
_LOSSES = {
    "textAnnotation": "text annotations",
    "association": "associations",
    "group": "groups",
    "dataState": "states of data objects",
    "script": "scripts",
    "extensionElements": "vendor extensions",
    "callActivity": "the contents of called processes",
    r"\w+LoopCharacteristics": "loop and multi-instance markers",
    r"\w+EventDefinition": "kinds of event, such as message or timer",
    r"(inclusive|complex|eventBased)Gateway": "kinds of gateway, which became plain decisions",
    r"choreography|conversation|subConversation": "choreographies and conversations",
    r".*\}BPMNDiagram": "diagram layouts",
}
_DURATION = re.compile(r"P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?)?")


def _lookup(table: dict[str, str], tag: str) -> str | None:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, tag)), None)


class _Model:
    def __init__(self, root: Element) -> None:
        self.elements = list(walk(root))
        self.by_id = {element.get("id"): element for element in self.elements if element.get("id")}
        self.parents = {child: parent for parent in self.elements for child in parent}
        types = {tag: _lookup(_TYPES, tag) for tag in {element.tag for element in self.elements}}
        self.nodes = [element for element in self.elements if types[element.tag]]
        self.lost: Counter[str] = Counter()
        for tag, count in Counter(element.tag for element in self.elements).items():
            if loss := _lookup(_LOSSES, tag):
                self.lost[loss] += count
        pools = (pool for pool in self.all("participant") if pool.get("processRef"))
        self.actors = {local(pool.get("processRef")): name_of(pool) for pool in pools}
        # Inner lanes come later, and so replace the lanes that hold them.
        for lane in filter(name_of, self.all("lane")):
            self.actors |= {local(ref.text): name_of(lane) for ref in lane.findall("flowNodeRef")}
        self.used: set[str | None] = set()

    def all(self, *tags: str) -> list[Element]:
        return [element for element in self.elements if element.tag in tags]

    def step(self, node: Element) -> Step:
        documents, stores = (list(dict.fromkeys(self._data(node, kind))) for kind in (False, True))
        self.lost["data stores after a step's first"] += len(stores[1:])
        inner_start = node.tag == "startEvent" and self.parents[node].tag != "process"
        return Step(
            id=node.get("id", ""),
            name=name_of(node),
            description=text_of(node.find("documentation")),
            type="event" if inner_start else _lookup(_TYPES, node.tag),
            actor=self._actor(node),
            system=next(iter(stores), None),
            documents=tuple(documents),
            deadline=self._deadline(node),
        )

    def _actor(self, node: Element) -> str | None:
        """The lane, else the performer, else the lane or pool of what holds the node."""
        performers = (
            name_of(self.by_id.get(local(role.findtext("resourceRef")))) or name_of(role)
            for role in node
            if role.tag in ("performer", "humanPerformer", "potentialOwner")
        )
        actor = self.actors.get(node.get("id", "")) or next(filter(None, performers), None)
        holder = self.parents.get(node)
        host = self.by_id.get(local(node.get("attachedToRef")))
        if host is not None and self.parents.get(host) is holder and not host.get("attachedToRef"):
            holder = host
        return actor or (None if holder is None else self._actor(holder))

    def _data(self, node: Element, stores: bool) -> Iterator[str]:
        read = node.findall("dataInputAssociation/sourceRef")
        for end in (*read, *node.findall("dataOutputAssociation/targetRef")):
            item = self.by_id.get(local(end.text))
            if item is not None and item.tag.startswith("dataStore") == stores:
                behind = local(item.get("dataObjectRef") or item.get("dataStoreRef"))
                self.used |= {item.get("id"), behind}
                if name := name_of(item) or name_of(self.by_id.get(behind)):
                    yield name

    def _deadline(self, node: Element) -> str | None:
        """The duration of a timer, on the timer itself or on the activity that it is fixed to."""
        fixed = [e for e in self.nodes if local(e.get("attachedToRef")) == node.get("id")]
        for timer in fixed if node.tag == "boundaryEvent" else (node, *fixed):
            if duration := text_of(timer.find("timerEventDefinition/timeDuration")):
                return _spelled(duration)
        return None


def _spelled(duration: str) -> str:
    parts = _DURATION.fullmatch(duration)
    counts = zip(parts.groups() if parts else (), ("week", "day", "hour", "minute"), strict=False)
    return " ".join(f"{n} {unit}{'s' * (n != '1')}" for n, unit in counts if n) or duration


def read_bpmn(path: Path) -> tuple[Card, dict[str, int]]:
    """The card, and how many of each kind of thing it leaves out."""
    root = open_bpmn(path)
    model = _Model(root)
    links = model.all("sequenceFlow", "messageFlow")
    if not 0 < len(model.nodes) <= MAX_STEPS or len(links) > MAX_TRANSITIONS:
        raise InputError(
            f"{path}: has {len(model.nodes)} steps and {len(links)} flows; a card has 1 to "
            f"{MAX_STEPS} steps and at most {MAX_TRANSITIONS} transitions"
        )
    nodes = {node.get("id", ""): node for node in model.nodes}
    if "" in nodes or len(nodes) < len(model.nodes):
        raise InputError(f"{path}: each task, event and gateway needs an id of its own")
    flow = Flow(nodes, links, model.lost)
    ids = {id: f"s{number}" for number, id in enumerate(flow.nodes, start=1)}
    steps = tuple(replace(model.step(node), id=ids[id]) for id, node in flow.nodes.items())
    data = model.all("dataObjectReference", "dataStoreReference", "dataObject", "dataStore")
    model.lost["data that no step uses"] += sum(item.get("id") not in model.used for item in data)
    transitions = [replace(t, source=ids[t.source], target=ids[t.target]) for t in flow.transitions]
    processes = model.all("process")
    name = (len(processes) == 1 and name_of(processes[0])) or name_of(root) or path.stem
    card = Card(name, path.stem, steps, tuple(transitions))
    return parse_reference(card.to_dict(), str(path), name), dict(sorted((+model.lost).items()))
