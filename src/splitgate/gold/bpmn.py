"""Turn a BPMN 2.0 model into a card, and count what a card has no place for."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from splitgate.errors import InputError
from splitgate.gold.cards import (
    MAX_STEPS,
    MAX_TRANSITIONS,
    Card,
    Step,
    Transition,
    parse_reference,
    read_bytes,
)

_MODEL = re.compile(r"\{https?://www\.omg\.org/spec/BPMN/\d+/MODEL/?\}")
_MAX_DEPTH, _MAX_ELEMENTS = 100, 200_000
_MARKUP = re.compile(r"</?(p|br|div|span|b|i|u|ul|ol|li|font|html|head|body)\b[^<>]*>", re.I)

SUBPROCESSES = ("subProcess", "transaction", "adHocSubProcess")
_ROUTERS = ("exclusiveGateway", "inclusiveGateway", "complexGateway")
_EXCEPTIONS = ("errorEventDefinition", "escalationEventDefinition", "cancelEventDefinition")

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


def open_bpmn(path: Path) -> Element:
    """Parse a file safely. BPMN's tags lose their namespace, and any other keeps or gains one."""
    depth, elements = 0, []
    try:
        for event, element in iterparse(BytesIO(read_bytes(path)), ("start", "end")):
            depth += 1 if event == "start" else -1
            elements += [element] if event == "start" else []
            if depth > _MAX_DEPTH or len(elements) > _MAX_ELEMENTS:
                raise InputError(
                    f"{path}: has more than {_MAX_ELEMENTS} elements or {_MAX_DEPTH} levels"
                )
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(f"{path}: declares XML entities, which are refused; remove them") from None
    except ParseError as error:
        raise InputError(f"{path}: invalid XML at line {error.position[0]}") from None
    except (ValueError, LookupError):
        raise InputError(f"{path}: its encoding is not supported; save it as UTF-8") from None
    for element in elements:
        tag, ours = _MODEL.subn("", element.tag)
        element.tag = tag if ours else f"{{}}{tag}"
    root: Element = elements[0]
    if root.tag != "definitions":
        raise InputError(f"{path}: is not BPMN 2.0: it has no `definitions` in that namespace")
    return root


def walk(element: Element) -> Iterator[Element]:
    """Every element of the model, leaving out what vendors keep in their extensions."""
    yield element
    if element.tag != "extensionElements":
        for child in element:
            yield from walk(child)


def name_of(element: Element | None) -> str | None:
    return None if element is None else " ".join(element.get("name", "").split()) or None


def text_of(element: Element | None) -> str | None:
    text = "" if element is None else " ".join(element.itertext())
    if _MARKUP.search(text):
        text = html.unescape(_MARKUP.sub(" ", text))
    return " ".join(text.split()) or None


def local(reference: str | None) -> str:
    """The id in a reference, which may carry a namespace prefix."""
    return (reference or "").strip().rpartition(":")[2]


class Flow:
    """The flow of a BPMN model as one flat graph, without the nodes that only route it."""

    def __init__(
        self,
        nodes: dict[str, Element],
        links: list[Element],
        parents: dict[Element, Element],
        lost: Counter[str],
    ) -> None:
        self.nodes, self.parents, self.lost = dict(nodes), parents, lost
        # A card's last branch is its "otherwise" branch.
        defaults = {local(node.get("default")) for node in nodes.values()}
        links = sorted(links, key=lambda link: link.get("id") in defaults)
        self.transitions = self._read([link for link in links if link.tag == "sequenceFlow"])
        # Outer ones first, so that an inner one inherits the way out.
        frames = [
            id for node in nodes.values() if node.tag in SUBPROCESSES for id in self._open(node)
        ]
        self.transitions += self._read([link for link in links if link.tag == "messageFlow"])
        for id, node in nodes.items():
            if (host := local(node.get("attachedToRef"))) in nodes:
                self.transitions.append(Transition(host, id))
        for id in frames:
            self._bypass(id, "plain start and end events inside subprocesses")
        for id in self._join_links():
            self._bypass(id, "link events, which became transitions")
        for id, node in nodes.items():
            out = self._leaving(id)
            if node.tag in _ROUTERS and len(out) == 1 and not out[0].condition:
                self._bypass(id, "gateways that only merge branches")

    def _read(self, links: list[Element]) -> list[Transition]:
        found = []
        for link in links:
            source, target = local(link.get("sourceRef")), local(link.get("targetRef"))
            if source not in self.nodes or target not in self.nodes:
                self.lost["flows to or from a pool or a missing node"] += 1
                continue
            label, condition = name_of(link), text_of(link.find("conditionExpression"))
            tag = self.nodes[source].tag
            chooses = tag.endswith("Gateway") and tag != "parallelGateway"
            if link.tag == "sequenceFlow" and (chooses or condition):
                self.lost["expressions of conditions that have a label"] += bool(
                    label and condition
                )
                condition = label or condition
            else:
                self.lost["labels of flows that are not conditions"] += bool(label)
            found.append(Transition(source, target, condition))
        return found

    def _leaving(self, id: str) -> list[Transition]:
        return [link for link in self.transitions if link.source == id]

    def _open(self, subprocess: Element) -> list[str]:
        """Put a subprocess's steps after the step that names it. Returns its plain frame."""
        id = subprocess.get("id", "")
        inner = {
            child.get("id", ""): child
            for child in subprocess
            if self.nodes.get(child.get("id", "")) is child
            and "true" not in (child.get("triggeredByEvent"), child.get("isForCompensation"))
        }
        targets = {link.target for link in self.transitions}
        first = [i for i, node in inner.items() if i not in targets and node.tag != "boundaryEvent"]
        last = [
            i
            for i, node in inner.items()
            if not self._leaving(i)
            and not any(child.tag in _EXCEPTIONS for child in node)
            and node.tag != "boundaryEvent"
            and node.find("linkEventDefinition") is None
        ]
        onward = self._leaving(id) if last else []
        self.transitions = [link for link in self.transitions if link not in onward]
        self.transitions += [Transition(id, i) for i in first]
        self.transitions += [replace(link, source=i) for i in last for link in onward]
        return [
            i
            for i, node in inner.items()
            if (node.tag == "startEvent" or (node.tag == "endEvent" and i in last and onward))
            and not any(child.tag.endswith("EventDefinition") for child in node)
        ]

    def _join_links(self) -> list[str]:
        names = {
            id: name_of(link) or name_of(node)
            for id, node in self.nodes.items()
            if (link := node.find("linkEventDefinition")) is not None
        }
        catches = {
            (self.parents[self.nodes[id]], name): id
            for id, name in names.items()
            if "Catch" in self.nodes[id].tag
        }
        # A link jumps within its own process or subprocess, so pools can reuse a name.
        jumps = [
            Transition(id, catches[place])
            for id, name in names.items()
            if "Throw" in self.nodes[id].tag
            and (place := (self.parents[self.nodes[id]], name)) in catches
        ]
        self.transitions += jumps
        return list(dict.fromkeys(id for jump in jumps for id in (jump.source, jump.target)))

    def _bypass(self, id: str, loss: str) -> None:
        onward = [link for link in self._leaving(id) if link.target != id]
        kept = []
        for link in (link for link in self.transitions if link.source != id):
            if link.target != id:
                kept.append(link)
                continue
            for out in onward:
                condition = " and ".join(filter(None, (link.condition, out.condition)))
                kept.append(Transition(link.source, out.target, condition or None))
        self.transitions = list(dict.fromkeys(kept))
        del self.nodes[id]
        self.lost[loss] += 1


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
    flow = Flow(nodes, links, model.parents, model.lost)
    ids = {id: f"s{number}" for number, id in enumerate(flow.nodes, start=1)}
    steps = tuple(replace(model.step(node), id=ids[id]) for id, node in flow.nodes.items())
    data = model.all("dataObjectReference", "dataStoreReference", "dataObject", "dataStore")
    model.lost["data that no step uses"] += sum(item.get("id") not in model.used for item in data)
    transitions = [replace(t, source=ids[t.source], target=ids[t.target]) for t in flow.transitions]
    processes = model.all("process")
    name = (len(processes) == 1 and name_of(processes[0])) or name_of(root) or path.stem
    card = Card(name, path.stem, steps, tuple(transitions))
    return parse_reference(card.to_dict(), str(path), name), dict(sorted((+model.lost).items()))
