"""A model damps weights as far as they are noise."""

import numpy as np
import pytest
from scipy import sparse

from gclfast import NodeEmbedder
from gclfast.features.weights import damping_power

RANDOM, GROUPS = np.random.default_rng(0), np.arange(150) % 3
SAME = GROUPS[:, None] == GROUPS
LINKED = RANDOM.random(SAME.shape) < np.where(SAME, 0.3, 0.05)
COUNTS = RANDOM.lognormal(1, 1.5, SAME.shape)


def matrix(weights):
    upper = sparse.csr_array(np.triu(weights, 1), dtype=np.float32)
    return upper + upper.T


@pytest.mark.parametrize(
    ("weights", "lowest", "highest"),
    [
        (LINKED * COUNTS, 0.05, 0.2),
        (LINKED * np.where(COUNTS > 90, 1e9, 1), 0, 0.1),
        (LINKED * RANDOM.integers(1, 6, SAME.shape), 1, 1),
        (np.where(SAME, 10, 1), 1, 1),
        (np.where(SAME, 5, 1) * COUNTS, 0.6, 1),
    ],
)
def test_the_power(weights, lowest, highest):
    assert lowest <= damping_power(matrix(weights)) <= highest
    assert damping_power(matrix(1000 * weights)) == damping_power(matrix(weights))


def test_the_model_keeps_its_damping(tmp_path):
    model = NodeEmbedder(width=8, epochs=1).fit(graph := matrix(LINKED * COUNTS))
    model.save(tmp_path)
    assert model.schema.weight_power < 0.2
    assert NodeEmbedder.load(tmp_path).transform(graph).equal(model.transform(graph))
    assert NodeEmbedder(preset="paper", width=8, epochs=1).fit(graph).schema.weight_power == 1
