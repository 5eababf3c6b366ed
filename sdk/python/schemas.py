"""JSON Schemas, generated from the types that the program itself reads and writes."""

from typing import Any

import msgspec

from runvitals.verdicts import Incident, VerdictChange
from runvitals.wire import ANY_EVENT, TIME_FIELDS

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def event_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(ANY_EVENT)
    del schema["discriminator"]  # OpenAPI's keyword, which strict validators refuse
    for event in schema["$defs"].values():
        fields = event["properties"]
        for name in fields.keys() & set(TIME_FIELDS):
            as_number = fields[name].get("anyOf", [fields[name]])
            fields[name] = {"anyOf": [{"type": "string", "format": "date-time"}, *as_number]}
    return _DIALECT | {"title": "runvitals event"} | schema


def verdict_schema() -> dict[str, Any]:
    return _record_schema(VerdictChange, "runvitals verdict change")


def incident_schema() -> dict[str, Any]:
    return _record_schema(Incident, "runvitals incident")


def _record_schema(kind: type[VerdictChange], title: str) -> dict[str, Any]:
    record: dict[str, Any] = msgspec.json.schema(kind)["$defs"][kind.__name__]
    record["properties"]["at"]["format"] = "date-time"
    return _DIALECT | record | {"title": title}
