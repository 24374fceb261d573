"""Converts a model's fitted features to the JSON of its file, and back."""

from dataclasses import asdict, fields
from typing import Any

from gclfast.data.kinds import KINDS
from gclfast.data.schema import Schema
from gclfast.features.relations import Relation
from gclfast.features.table import TableFeatures
from gclfast.runtime.typing import Json


def as_record(features: Schema) -> Json:
    record = asdict(features)
    names = {kind: name for name, kind in KINDS.items()}
    for kind, entry in zip(getattr(features, "kinds", ()), record.get("kinds", ()), strict=True):
        entry["kind"] = names[type(kind)]
    return record | {"tables": [*map(as_record, features.tables)]}


def unknown_names(record: Json, owner: type[Schema]) -> list[str]:
    """Return the keys and the kinds of column that only a later version knows."""
    keys = set(record).difference(field.name for field in fields(owner))
    keys.update(
        name for table in record.get("tables", ()) for name in unknown_names(table, TableFeatures)
    )
    return sorted(keys | {entry["kind"] for entry in record.get("kinds", ())}.difference(KINDS))


def from_record(record: Json, owner: type[Schema]) -> Schema:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    values = {name: frozen(value) for name, value in record.items()}
    if "kinds" in values:
        values["kinds"] = tuple(
            KINDS[entry["kind"]](**{k: frozen(v) for k, v in entry.items() if k != "kind"})
            for entry in record["kinds"]
        )
    if "relations" in values:
        values["relations"] = tuple(Relation(**entry) for entry in record["relations"])
    values["tables"] = tuple(
        from_record(table, TableFeatures) for table in record.get("tables", ())
    )
    return owner(**values)
