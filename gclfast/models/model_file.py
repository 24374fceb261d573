"""A model's folder: model.json describes it, and model.safetensors holds its weights."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from gclfast.answers.predictor import Predictor
from gclfast.data.schema import Schema
from gclfast.errors import InputError, python_or_command
from gclfast.features.record import as_record, from_record, unknown_names
from gclfast.models.history import Epoch
from gclfast.models.migration import migrated
from gclfast.models.tensor_file import (
    json_checksum,
    read_tensors,
    require_stamp,
    stamp,
    write_tensors,
)
from gclfast.runtime.atomic import current, write_json
from gclfast.runtime.results import DESCRIPTION, WEIGHTS
from gclfast.runtime.typing import Json

_MEAN = "embedding_mean"
_REMEDY = "Copy the model's folder again, or train again."


class ModelKind(NamedTuple):
    name: str
    schema_type: type[Schema]  # This is the dataclass that says how the features are made.


class SavedModel(NamedTuple):
    settings: Json
    schema: Any
    history: list[Epoch]
    weights: dict[str, Tensor]
    kind: ModelKind
    parts: dict[str, str]  # These name the user's own encoder, loss or augmentation.
    predictor: Predictor | None
    preset: str
    embedding_mean: Tensor | None


def write_model(folder: Path, model: SavedModel) -> None:
    """Write both files. `folder` should be a staging folder, so that they change together."""
    features = as_record(model.schema)
    record = {"features_sha256": json_checksum(features), "config": model.settings}
    extras: Json = {"preset": model.preset, "parts": model.parts}
    tensors = dict(model.weights)
    if model.embedding_mean is not None:
        tensors[_MEAN] = model.embedding_mean
    if "nodes.ids" in tensors:
        extras["stored_nodes"] = len(tensors["nodes.features"])
    if model.predictor is not None:
        extras["predictor"] = model.predictor.record()
        tensors |= model.predictor.tensors()
    description = {
        **stamp(model.kind.name),
        "config": model.settings,
        **extras,
        "weights_sha256": write_tensors(folder / WEIGHTS, tensors, record | extras),
        "features": features,
        "history": [epoch._asdict() for epoch in model.history],
    }
    write_json(folder / DESCRIPTION, description)


def _description(folder: Path) -> Json:
    path = current(folder, DESCRIPTION)
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{folder} is not a model's folder: it has no {DESCRIPTION}. Pass the folder that "
            f"{python_or_command(python='`save`', command='`train --out`')} wrote."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON. {_REMEDY}") from error


def _require_known(path: Path, unknown: list[str]) -> None:
    if unknown:
        raise InputError(
            f"{path} has the setting {unknown[0]!r}, which this gclfast does not know. Upgrade "
            "gclfast, if a newer one saved the model."
        )


def read_model(folder: Path, kind: ModelKind, config_type: type) -> SavedModel:
    path, description = folder / DESCRIPTION, _description(folder)
    require_stamp(path, description, kind.name)
    weights, record, checksum = read_tensors(current(folder, WEIGHTS), _REMEDY)
    try:
        stored, weights = migrated(description | record, weights)
        settings = set(description["config"] | stored["config"])
        _require_known(path, sorted(settings.difference(f.name for f in fields(config_type))))
        _require_known(path, unknown_names(stored["features"], kind.schema_type))
        if (
            description["weights_sha256"] != checksum
            or record["features_sha256"] != json_checksum(description["features"])
            or any(stored["config"].get(k) != v for k, v in description["config"].items())
        ):
            raise InputError(
                f"{path} does not match {WEIGHTS}: one of them is damaged, was edited, or is from "
                f"another run. {_REMEDY}"
            )
        predictor = None
        if "predictor" in record:
            predictor = Predictor.taken_from(weights, record["predictor"])
        return SavedModel(
            settings=stored["config"],
            schema=from_record(stored["features"], kind.schema_type),
            history=[Epoch(**epoch) for epoch in stored["history"]],
            embedding_mean=weights.pop(_MEAN, None),
            weights=weights,
            kind=kind,
            parts=stored["parts"],
            predictor=predictor,
            preset=stored["preset"],
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). {_REMEDY}") from error


def load_weights(encoder: nn.Module, saved: SavedModel, folder: object) -> None:
    try:
        encoder.load_state_dict(saved.weights)
    except RuntimeError as error:
        if name := saved.parts.get("encoder"):
            cause = str(error).splitlines()[1:2] or [str(error)]
            raise InputError(
                f"The weights in {folder} do not fit this encoder. Build it like the {name} that "
                f"was saved. {cause[0].strip()}"
            ) from error
        raise InputError(
            f"The weights in {folder} do not fit its configuration. Train the model again."
        ) from error
