"""The settings that go with each named collection."""

import json
from importlib import resources
from typing import Any

from gclfast.graphs.config import GraphConfig
from gclfast.training.settings import config_from

_STORED = json.loads(resources.files(__package__).joinpath("presets.json").read_text())


def preset_config(dataset: str | None, overrides: dict[str, Any]) -> GraphConfig:
    """The defaults, under the data set's preset if it has one, under the overrides."""
    return config_from(GraphConfig, _STORED.get(dataset, {}) | overrides)
