"""Chooses the preset where the user has named none."""

from collections.abc import Mapping

from gclfast.errors import option, require_choice

PRESETS = ("best", "paper")
# Whoever gives one of these has chosen a method, and gets it unmixed.
_METHOD_KEYWORDS = (
    "encoder",
    "loss",
    "loss_name",
    "augment",
    "consistency",
    "decorrelation",
    "readout",
    "factors",
    "embedding",
)


def resolved_preset(preset: str | None, given: Mapping[str, object]) -> str:
    if preset is not None:
        require_choice(option("preset"), preset, PRESETS)
        return preset
    return "paper" if any(given.get(name) is not None for name in _METHOD_KEYWORDS) else "best"
