"""The settings that go with a preset: those for `any` collection, and those of named ones."""

import json
from importlib import resources

from gclfast.models.settings import config_from
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.runtime.typing import Json

_STORED = json.loads(resources.files(__package__).joinpath("presets.json").read_text())


def preset_settings(dataset: str | None, preset: str, overrides: Json) -> Json:
    settings = _STORED[preset].get("any", {}) | _STORED[preset].get(dataset, {})
    if overrides.get("factors") == 1:
        settings.pop("factor_penalty", None)  # One factor has no other to keep apart from.
    return settings | overrides


def preset_config(dataset: str | None, preset: str, overrides: Json) -> GraphConfig:
    return config_from(GraphConfig, preset_settings(dataset, preset, overrides))
