"""Tells from their spectrum whether node embeddings have collapsed."""

import math

from gclfast.errors import option
from gclfast.loss.named import NAMED_LOSSES
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.spectrum import Spectrum

# With at least so many axes, an embedding has collapsed if so few hold this share of its variance.
# On Cora, 2 of 128 axes hold 14% after training with a decorrelation term, and 78% without.
_COLLAPSE_RULES = ((32, 2, 0.75), (16, 2, 0.9), (3, 1, 0.95), (0, 1, math.inf))


def collapse_note(
    spectrum: Spectrum, config: NodeConfig, feature_count: int, parts: dict[str, str]
) -> str | None:
    """`parts` names the user's own encoder, loss or augmentation."""
    variances = spectrum.variances
    _, axes, share = next(rule for rule in _COLLAPSE_RULES if len(variances) >= rule[0])
    if not variances.any():
        symptom = "every node has the same vector"
    elif config.readout == "blend":
        # Its smoothed blocks rightly lie along few axes if the graph has few communities.
        return None
    elif variances[:axes].sum() >= share * variances.sum():
        symptom = (
            f"{variances[:axes].sum() / variances.sum():.0%} of its variance lies along "
            f"{axes} of {len(variances)} axes"
        )
    else:
        return None
    if config.epochs == 0:
        remedy = f"Train it: {option('epochs')} is 0."
    elif "loss" in parts:
        remedy = f"Give loss={parts['loss']} a term that keeps nodes or channels apart."
    elif config.decorrelation == "none":
        remedy = f"Add a decorrelation term, with {option('decorrelation', 'dcd')}."
    elif feature_count <= 2 * axes:
        remedy = (
            f"Give more features, or leave out {option('features')} to build them from the edges."
        )
    elif config.loss_name and not NAMED_LOSSES[config.loss_name].published_beta:
        remedy = f"Train for more {option('epochs')}, or lower {option('learning_rate')}."
    else:
        remedy = (
            f"Raise {option('beta')} (now {config.loss().beta:g}), or lower "
            f"{option('learning_rate')} (now {config.learning_rate:g}), and check that the "
            "features differ between nodes."
        )
    return f"The embedding has collapsed: {symptom}. {remedy}"
