"""Zachary's karate club (1977), as PyG labels it. PyG itself would take seconds to import."""

from dataclasses import replace

import numpy as np

from gclfast.data.graph import Graph, Split

# The classes are communities that were found by modularity (Kipf and Welling 2017).
_COMMUNITIES = (
    (8, 14, 15, 18, 20, 22, 26, 29, 30, 32, 33),
    (0, 1, 2, 3, 7, 9, 11, 12, 13, 17, 19, 21),
    (24, 25, 28, 31),
    (4, 5, 6, 10, 16),
)


def karate_club() -> Graph:
    """Each member has a feature of its own, and the first of each community is for training."""
    from networkx import karate_club_graph

    club = karate_club_graph()
    labels = np.zeros(len(club), np.int64)
    for label, members in enumerate(_COMMUNITIES):
        labels[[*members]] = label
    train = np.sort(np.unique(labels, return_index=True)[1])
    split = Split(train, train[:0], np.setdiff1d(np.arange(len(club)), train))
    graph = Graph.from_arrays(np.array(club.edges).T, np.eye(len(club), dtype=np.float32))
    return replace(graph, labels=labels, split=split)
