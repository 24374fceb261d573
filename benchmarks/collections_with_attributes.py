"""Collections that are made from real data, and whose nodes have only real-valued attributes."""

import numpy as np
from scipy import sparse

from gclfast.data.collection import Collection, offsets_of
from harness import dataset, sized


def _collection(blocks, attributes, labels):
    offsets = offsets_of(np.array([block.shape[0] for block in blocks]))
    adjacency = sparse.csr_array(sparse.block_diag(blocks), dtype=np.float32)
    return Collection(adjacency, offsets, None, np.vstack(attributes), labels)


def digits():
    """scikit-learn's digits. An inked pixel is a node with its place and its darkness."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    images, labels = images[: sized(len(images))], labels[: sized(len(images))]
    places = np.stack(np.divmod(np.arange(64), 8), 1)
    touching = sparse.csr_array(abs(places[:, None] - places).max(2) == 1)
    inked = [np.flatnonzero(image >= 4) for image in images]
    attributes = [np.c_[places[k], image[k]] for k, image in zip(inked, images, strict=True)]
    return _collection([touching[k][:, k] for k in inked], attributes, labels)


def neighborhoods(name="pubmed", count=1500):
    """A paper and its neighbours, with their words. The label is the paper's own."""
    graph = dataset(name)
    centers = np.random.default_rng(0).permutation(graph.node_count)[: sized(count, 60)]
    groups = [np.r_[center, graph.adjacency[[center]].indices] for center in centers]
    features = sparse.csr_array(graph.features)
    blocks = [graph.adjacency[k][:, k] for k in groups]
    return _collection(blocks, [features[k].toarray() for k in groups], graph.labels[centers])
