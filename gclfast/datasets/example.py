"""Generates the graph of the first run: articles that cite each other, a few with a known topic."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gclfast.data.graph import Graph
from gclfast.data.labels import UNLABELLED

_TOPICS = ("astronomy", "botany", "chemistry", "economics", "history", "music")
_ARTICLES, _LABELLED, _CITATIONS = 1200, 300, 3
_VOCABULARY, _WORDS = 600, 30
# The rest of an article's citations and words are drawn from all of them.
_CLOSE_CITATIONS, _CLOSE_WORDS = 0.8, 0.3


def _around(
    random: np.random.RandomState, places: np.ndarray, count: int, share: float, spread: float
) -> np.ndarray:
    """Draw `count` points on a circle of length 1 for each place, of which a share are near it."""
    shape = len(places), count
    near = places[:, None] + random.normal(0, spread, shape)
    return np.where(random.rand(*shape) < share, near % 1, random.rand(*shape))


def example_graph() -> Graph:
    """Each article has a place on a circle of topics, and mostly cites and writes near it.

    Its name has its true topic, so that a reader can check the answers. Training never sees that.
    """
    random = np.random.RandomState(0)  # It gives the same numbers in every version of NumPy.
    articles = np.arange(_ARTICLES)
    topics = articles * len(_TOPICS) // _ARTICLES
    places = (articles + 0.5) / _ARTICLES
    cited = _around(random, places, _CITATIONS, _CLOSE_CITATIONS, 0.01) * _ARTICLES
    edges = np.stack([articles.repeat(_CITATIONS), cited.astype(int).ravel()])
    words = _around(random, places, _WORDS, _CLOSE_WORDS, 0.03) * _VOCABULARY
    entries = articles.repeat(_WORDS), words.astype(int).ravel()
    features = sparse.csr_array((np.ones(words.size, bool), entries), (_ARTICLES, _VOCABULARY))
    known = random.permutation(_ARTICLES) < _LABELLED
    graph = Graph.from_arrays(edges, features, np.where(known, topics, UNLABELLED))
    names = [f"{_TOPICS[topic]} article {number}" for number, topic in enumerate(topics)]
    return replace(graph, class_names=_TOPICS, names=np.array(names, object))
