"""Open a BPMN 2.0 file safely, and read its elements without their namespace."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from splitgate._errors import InputError
from splitgate.gold.cards._files import read_bytes

_MODEL = re.compile(r"\{https?://www\.omg\.org/spec/BPMN/\d+/MODEL/?\}")
_MAX_DEPTH, _MAX_ELEMENTS = 100, 200_000
_MARKUP = re.compile(r"</?(p|br|div|span|b|i|u|ul|ol|li|font|html|head|body)\b[^<>]*>", re.I)


def open_bpmn(path: Path) -> Element:
    """The root. Tags of the BPMN model lose their namespace, and any other keeps or gains one."""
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
