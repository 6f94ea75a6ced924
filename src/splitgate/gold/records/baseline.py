"""The baseline for records: it learns the layout of lines from the prompt's worked examples."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from splitgate.gold.models import Model, Reply
from splitgate.gold.records.agreement import is_blank
from splitgate.gold.records.damage import Span, passage, stated_facts
from splitgate.gold.records.fields import Fact, Json
from splitgate.gold.records.files import Record
from splitgate.gold.records.prompts import CLOSE, OPEN

_LONGEST_LINE, _MOST_VALUES = 200, 4  # so that no pattern takes long to fail


class RecordBaseline(Model):
    def ask(self, call: str, system: str, prompt: str) -> Reply:
        *examples, (text, _) = re.findall(f"{OPEN}(.*?){CLOSE}\n([^\n]*)", prompt, re.DOTALL)
        layouts: dict[str, list[str]] = {}
        for example, answer in examples:
            with suppress(ValueError):  # a text of the user's may have the same tags
                layouts |= dict(_layouts(Record(example, json.loads(answer))))
        record: dict[str, Json] = {}
        for line in text.splitlines():
            for pattern, places in layouts.items():
                if len(line) <= _LONGEST_LINE and (found := re.fullmatch(pattern, line)):
                    items: dict[str, Json] = {}
                    for place, value in zip(places, found.groups(), strict=True):
                        # Two examples may give one key different shapes.
                        with suppress(AttributeError):
                            _put(record, place, value.strip(), items)
                    break
        return Reply(json.dumps(record, ensure_ascii=False))


def _layouts(example: Record) -> Iterator[tuple[str, list[str]]]:
    """Each line that has facts and something else, as a pattern and the places of its groups."""
    owners: dict[Span, list[Fact]] = {}
    for fact, spans in stated_facts(example).items():
        for span in spans:
            owners.setdefault(span, []).append(fact)
    text = passage(example.text).text
    for line in re.finditer(r"[^\r\n]+", text):
        spans = sorted(span for span in owners if line.start() <= span[0] < span[1] <= line.end())
        edges = [line.start(), *(edge for span in spans for edge in span), line.end()]
        fixed = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        if 0 < len(spans) <= _MOST_VALUES and "".join(fixed).strip():
            pattern = "(.+?)".join(map(re.escape, fixed))
            yield pattern, [owners[span][0].place for span in spans]


def _put(record: Json, place: str, value: str, items: dict[str, Json]) -> None:
    """One line adds one item to a list. A field keeps the first value that it is given."""
    if is_blank(value):
        return
    *path, last = re.sub(r"(\[\d+\])+", "[]", place).split(".")
    for key in path:
        if not key.endswith("[]"):
            record = record.setdefault(key, {})
            continue
        if key not in items:
            record.setdefault(key[:-2], []).append(items.setdefault(key, {}))
        record = items[key]
    if last.endswith("[]"):
        record.setdefault(last[:-2], []).append(value)
    else:
        record.setdefault(last, value)
