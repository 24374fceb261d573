"""The rows that a collection's embeddings must beat, and that take no encoder."""

import numpy as np

from gclfast.backend.protocol import Backend
from gclfast.data.collection import Collection
from gclfast.features.collection import Encoding
from gclfast.models.whole_graphs.blend import Inputs, pattern_components
from gclfast.models.whole_graphs.config import GraphConfig


def control_rows(
    control: str, collection: Collection, config: GraphConfig, backend: Backend
) -> np.ndarray:
    """`control` is "raw_features" or "patterns"."""
    encoding = Encoding.fitted(collection, config.node_features, config.preprocessing)
    if control == "raw_features":
        return encoding.summed_features(collection)
    return pattern_components(Inputs(collection, encoding, backend.native), config.seed).numpy()
