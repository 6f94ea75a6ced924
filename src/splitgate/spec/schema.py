"""The spec's JSON Schema, for editors. It is made from the model, with the loader's short forms."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from splitgate.checks.registry import added_settings
from splitgate.policy import Policy
from splitgate.spec.load import SHORT_FORMS
from splitgate.spec.model import Data, Spec

Schema = dict[str, Any]


class _WithShortForms(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> Schema:
        return {"type": ["string", "integer", "boolean"]}  # YAML's reading of `0` or `true`

    def tuple_schema(self, schema: Any) -> Schema:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if "items" in listed else listed

    def dataclass_schema(self, schema: Any) -> Schema:
        record, kind = super().dataclass_schema(schema), schema["cls"]
        record["additionalProperties"] = False
        keys = record["properties"]
        if kind is Policy:
            del keys["added"]
            for name, settings in added_settings().items():
                keys[name] = self.generate_inner(TypeAdapter(settings).core_schema)
        for name in keys.keys() - record.get("required", ()):
            default = {"default": keys[name].pop("default")} if "default" in keys[name] else {}
            options = keys[name].get("anyOf", [keys[name]])
            if {"type": "null"} not in options:  # a key with nothing after it is as if absent
                options = [*options, {"type": "null"}]
            keys[name] = {"anyOf": options, **default}
        if kind is Data:
            return {"anyOf": [record, {"type": "string", "description": "A folder of splits."}]}
        return {"anyOf": [record, keys[fields(kind)[0].name]]} if kind in SHORT_FORMS else record

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = TypeAdapter(Spec).json_schema(schema_generator=_WithShortForms)
    heading = {"$schema": _WithShortForms.schema_dialect, "title": "splitgate.yaml"}
    return json.dumps(heading | schema | heading, indent=2)
