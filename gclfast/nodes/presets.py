"""The settings that go with each named data set."""

import json
from importlib import resources
from typing import Any


def preset_settings(dataset: str) -> dict[str, Any]:
    presets = json.loads(resources.files(__package__).joinpath("presets.json").read_text())
    return presets.get(dataset, {})
