"""Measures how often an item's closest match agrees with it, in its label or in its neighbours."""

import numpy as np

from gclfast.answers.search import Search
from gclfast.data.items import Items
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Json

_CHECKED_ITEMS, _FEWEST_ITEMS = 500, 20


def _labels(items: Items) -> np.ndarray | None:
    if items.targets is None:
        return items.labels
    bounds = np.nanquantile(items.targets, [0.2, 0.4, 0.6, 0.8])
    return np.where(np.isnan(items.targets), -1, np.digitize(items.targets, bounds))


def agreement(search: Search, items: Items) -> Json:
    """With labels, only labelled items are compared. The control is a random one of the group."""
    labels, adjacency = _labels(items), items.adjacency
    labels = labels if labels is not None and (labels >= 0).sum() >= _FEWEST_ITEMS else None
    if labels is None and adjacency is None:
        return {}
    among = np.flatnonzero(items.sizes > 0 if labels is None else labels >= 0)
    if len(among) < _FEWEST_ITEMS:
        return {}
    rows = among[sampled_rows(len(among), _CHECKED_ITEMS)]
    closest, others = search.closest_and_random(rows, among)
    found = []
    for matches in (closest, others):
        if labels is not None:
            found.append(labels[rows] == labels[matches])
        elif adjacency is not None:
            shared = adjacency[rows].multiply(adjacency[matches]).sum(1)
            found.append((shared > 0) | (adjacency[rows, matches] > 0))
    of_labels = "label" if items.targets is None else "range"
    return {
        "agreement_in": "neighbour" if labels is None else of_labels,
        "agreement": 100 * float(found[0].mean()),
        "agreement_by_chance": 100 * float(found[1].mean()),
    }
