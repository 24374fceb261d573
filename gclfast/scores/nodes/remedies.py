"""What to try when an embedding loses to the smoothed features."""

from gclfast.errors import option
from gclfast.models.nodes.config import NodeConfig


def against_smoothed(config: NodeConfig) -> str:
    if config.readout != "blend":
        return f"These take no training; try {option('preset', 'best')}, which builds on them."
    return f"They are one block of the blend; raise {option('smoothed_weight')} to lean on them."
