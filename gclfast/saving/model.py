"""A node model's folder: model.json describes it, and model.safetensors holds its weights."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from gclfast.data.schema import Column, Schema
from gclfast.errors import InputError
from gclfast.nodes.config import NodeConfig
from gclfast.nodes.history import Epoch
from gclfast.saving.atomic import current, write_json
from gclfast.saving.tensors import json_digest, read_tensors, require_stamp, stamp, write_tensors

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
_KIND = "node-embedder"
_REMEDY = "Copy the model's folder again, or train again."


class SavedModel(NamedTuple):
    settings: dict[str, Any]
    schema: Schema
    history: list[Epoch]
    weights: dict[str, Tensor]


def portable_settings(config: NodeConfig) -> dict[str, Any]:
    """With beta resolved, since its default may change, and without the machine's own choices."""
    settings = asdict(config) | {"beta": config.loss().beta}
    del settings["device"], settings["backend"]
    # NumPy's scalars pass for numbers everywhere but in JSON.
    return {name: getattr(value, "item", lambda v=value: v)() for name, value in settings.items()}


def _schema_record(schema: Schema) -> dict[str, Any]:
    columns = None if schema.columns is None else [column._asdict() for column in schema.columns]
    return vars(schema) | {"columns": columns}


def _schema(record: dict[str, Any]) -> Schema:
    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return Column(value["name"], frozen(value["categories"]))
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return Schema(**{name: frozen(value) for name, value in record.items()})


def write_model(folder: Path, model: SavedModel) -> None:
    """`folder` should be a staging folder, so that the two files are replaced together."""
    features = _schema_record(model.schema)
    record = {"features_sha256": json_digest(features), "config": model.settings}
    description = {
        **stamp(_KIND),
        "config": model.settings,
        "weights_sha256": write_tensors(folder / WEIGHTS, model.weights, record),
        "features": features,
        "history": [epoch._asdict() for epoch in model.history],
    }
    write_json(folder / DESCRIPTION, description)


def _description(folder: Path) -> Any:
    path = current(folder, DESCRIPTION)
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{folder} is not a model's folder: it has no {DESCRIPTION}. Pass the folder that "
            "`train --out` or `save` wrote."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON. {_REMEDY}") from error


def _require_known(path: Path, names: Any, owner: Any) -> None:
    if unknown := sorted(set(names).difference(field.name for field in fields(owner))):
        raise InputError(
            f"{path} has the setting {unknown[0]!r}, which this gclfast does not know. Upgrade "
            "gclfast, if a newer one saved the model."
        )


def read_model(folder: Path) -> SavedModel:
    """A setting that the file lacks did not exist when it was written, and takes its default."""
    path, description = folder / DESCRIPTION, _description(folder)
    require_stamp(path, description, _KIND)
    weights, record, checksum = read_tensors(current(folder, WEIGHTS), _REMEDY)
    try:
        settings, features = description["config"], description["features"]
        _require_known(path, settings, NodeConfig)
        _require_known(path, features, Schema)
        if (
            description["weights_sha256"] != checksum
            or record["features_sha256"] != json_digest(features)
            or any(record["config"].get(name, value) != value for name, value in settings.items())
        ):
            raise InputError(
                f"{path} does not match {WEIGHTS}: one of them is damaged, was edited, or is from "
                f"another run. {_REMEDY}"
            )
        history = [Epoch(**epoch) for epoch in description["history"]]
        return SavedModel(record["config"] | settings, _schema(features), history, weights)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). {_REMEDY}") from error
