"""The settings that go with a preset.

presets.json holds the settings for `any` graph, and in `paper` also those of named data sets.
Each has the settings `shared` by all losses, and then those of single losses such as "mc-dcd" or
"grace". A published loss has its settings for any graph in its own file.
"""

import json
from importlib import resources

from gclfast.loss.named import NAMED_LOSSES
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.settings import config_from
from gclfast.runtime.typing import Json

STORED = json.loads(resources.files(__package__).joinpath("presets.json").read_text())


def preset_settings(dataset: str | None, preset: str, overrides: Json) -> Json:
    """Return the shared settings, then those of the loss, and then the overrides.

    In each of the first two, the data set's settings replace those for any graph.
    """
    general, own = (STORED[preset].get(name, {}) for name in ("any", dataset))
    settings = general.get("shared", {}) | own.get("shared", {})
    chosen = config_from(NodeConfig, settings | overrides)
    loss = chosen.loss_name or f"{chosen.loss().term}-{chosen.decorrelation}"
    if preset == "paper" and loss in NAMED_LOSSES:
        settings |= NAMED_LOSSES[loss].defaults
    return settings | general.get(loss, {}) | own.get(loss, {}) | overrides


def preset_config(dataset: str | None, preset: str, overrides: Json) -> NodeConfig:
    return config_from(NodeConfig, preset_settings(dataset, preset, overrides))
