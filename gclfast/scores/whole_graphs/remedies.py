"""What to try when a control scores as well as the embedding of whole graphs."""

from gclfast.errors import option
from gclfast.models.whole_graphs.config import GraphConfig

CONTROLS = ("untrained", "raw_features", "patterns")


def remedies(config: GraphConfig) -> dict[str, str]:
    summed = "These are the summed node features. The labels may depend on counts of nodes more "
    if config.readout == "blend":
        return {
            "untrained": f"The counts carry the result here, so {option('epochs', 0)} is enough.",
            "raw_features": f"{summed}than on the edges; try {option('encoder_weight', 2)}.",
            "patterns": f"To use them alone, pass {option('structure_weight', 0)}, "
            f"{option('attribute_weight', 0)} and {option('encoder_weight', 0)}.",
        }
    return {
        "untrained": f"An untrained GIN is often strong: use it with {option('epochs', 0)}, or "
        f"try milder views, such as {option('subgraph_share', 0.8)}.",
        "raw_features": f"{summed}than on the edges; try fewer {option('layers')}.",
        "patterns": f"Try {option('preset', 'best')}, which includes them.",
    }
