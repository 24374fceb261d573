"""The settings that go with a preset.

presets.json holds the settings for `any` graph, and in `paper` also those of named data sets.
Each has the settings `shared` by all losses, and then those of single losses such as "mc-dcd" or
"grace".
"""

import json
from importlib import resources

from gclfast.nodes.config import NodeConfig
from gclfast.runtime.typing import Json
from gclfast.training.settings import config_from

STORED = json.loads(resources.files(__package__).joinpath("presets.json").read_text())


def preset_settings(dataset: str | None, preset: str, overrides: Json) -> Json:
    """Return the shared settings, then those of the loss, and then the overrides.

    In each of the first two, the data set's settings replace those for any graph.
    """
    entries = [STORED[preset].get(name, {}) for name in ("any", dataset)]

    def merged(*keys: str) -> Json:
        parts = (entry.get(key, {}) for key in keys for entry in entries)
        return {name: value for part in parts for name, value in part.items()} | overrides

    chosen = config_from(NodeConfig, merged("shared"))
    return merged("shared", chosen.loss_name or f"{chosen.loss().term}-{chosen.decorrelation}")


def preset_config(dataset: str | None, preset: str, overrides: Json) -> NodeConfig:
    return config_from(NodeConfig, preset_settings(dataset, preset, overrides))
