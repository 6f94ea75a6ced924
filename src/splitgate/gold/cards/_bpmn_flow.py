"""The flow of a BPMN model as one flat graph, without the nodes that only route it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element

from splitgate.gold.cards._bpmn_document import local, name_of, text_of
from splitgate.gold.cards._card import Transition

SUBPROCESSES = ("subProcess", "transaction", "adHocSubProcess")
_ROUTERS = ("exclusiveGateway", "inclusiveGateway", "complexGateway")
_EXCEPTIONS = ("errorEventDefinition", "escalationEventDefinition", "cancelEventDefinition")


class Flow:
    def __init__(self, nodes: dict[str, Element], links: list[Element], lost: Counter[str]) -> None:
        self.nodes, self.lost = dict(nodes), lost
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
        catches = {name: id for id, name in names.items() if "Catch" in self.nodes[id].tag}
        jumps = [
            Transition(id, catches[name])
            for id, name in names.items()
            if "Throw" in self.nodes[id].tag and name in catches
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
