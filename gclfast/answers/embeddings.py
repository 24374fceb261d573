"""Embeddings that know their ids and their graph, and give the answers as data frames."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from gclfast.answers.communities import find_communities, modularity
from gclfast.answers.ids import as_id, rows_of
from gclfast.answers.labels import given_labels, learn
from gclfast.answers.predictor import Predictor
from gclfast.answers.search import Search, search_bytes
from gclfast.data.edges import SIDES
from gclfast.data.items import Items
from gclfast.data.labels import coded
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.memory import require_memory
from gclfast.runtime.typing import Json

# If a model lacks its training mean, the rows' own stands in. That of a few rows would push them
# apart: two rows would always be opposites.
_FEWEST_FOR_A_MEAN = 30


class Space(NamedTuple):
    """What the answers need to know about the model that made the embeddings."""

    checksum: str | int  # Embeddings can be compared only if they have the same.
    seed: int = 0
    mean: torch.Tensor | None = None  # Similarities are measured from this point.
    predictor: Predictor | None = None
    has_components: bool = False  # The columns are principal components.


class Embeddings:
    """The result of a model's `embed`. Ids are text, and a number stands for its digits.

    If the graph has names or types, each answer has them in its last columns. An answer's `attrs`
    say how good it is.

    Attributes:
        values: A float32 array with a row for each id.
        ids: A pandas index.

    Example:
        >>> import networkx
        >>> graph = networkx.les_miserables_graph()
        >>> result = gclfast.NodeEmbedder(preset="best", width=16).fit(graph).embed(graph)
        >>> result
        Embeddings(nodes=77, width=16)
        >>> list(result.similar("Cosette", k=3).columns), result["Cosette"].shape
        (['id', 'similarity'], (16,))
    """

    def __init__(
        self,
        values: np.ndarray,
        items: Items,
        space: Space | None = None,
        verbose: bool = False,
    ) -> None:
        self.values, self.items, self.ids = values, items, pd.Index(items.ids, name="id")
        self._space, self._verbose = space or Space(values.shape[1]), verbose
        if space and space.mean is None and len(values) < _FEWEST_FOR_A_MEAN:
            origin = torch.zeros(values.shape[1], dtype=torch.float32, device="cpu")
            self._space = space._replace(mean=origin)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Embeddings({self.items.noun}s={len(self)}, width={self.values.shape[1]})"

    def __contains__(self, id: object) -> bool:
        return as_id(id, self.ids) in self.ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, id: object) -> np.ndarray:
        return self.values[rows_of([id], self.ids, self.items)[0]].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.values.astype(dtype or self.values.dtype, copy=bool(copy))

    @cached_property
    def search(self) -> Search:
        return Search(torch.from_numpy(self.values), self.items, self._verbose, self._space.mean)

    def to_frame(self) -> pd.DataFrame:
        """Return a copy, indexed by id, with any `type` and the columns z0, z1 and so on."""
        columns = [f"z{k}" for k in range(self.values.shape[1])]
        frame = pd.DataFrame(self.values, self.ids, columns, copy=True)
        if self.items.types is not None:
            frame.insert(0, "type", self.items.types_of(slice(None)))
        return frame

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.items.names)

    def _ranked(
        self, id: object, k: int, links: bool, columns: str, side: int | None = None
    ) -> pd.DataFrame:
        """`columns` name the query, the other end and the score, and then the names of both."""
        require_integer("k", k, 1)
        queries = np.arange(len(self)) if id is None else rows_of([id], self.ids, self.items)
        if id is None and side is not None and self.items.sides is not None:
            queries = np.flatnonzero(self.items.sides == side)
        if id is None:
            needed = search_bytes(len(self), self.values.shape[1], k)
            require_memory(needed, f"A list of {k:,} for each {self.items.noun}", "Ask for fewer.")
        found = (
            self.search.for_all(k, links, queries)
            if id is None
            else self.search.exact(queries, k, links)
        )
        kept = found.scores.isfinite().numpy()
        ends = np.repeat(queries, kept.sum(1)), found.others.numpy()[kept]
        scores = found.scores.numpy()[kept]
        values = [*map(self.ids.take, ends), scores if links else scores.clip(-1, 1)]
        values += [] if self.items.names is None else map(self._names.take, ends)
        frame = pd.DataFrame(dict(zip(columns.split(), values, strict=False)), copy=False)
        if self.items.types is not None:
            for name, rows in zip(
                ("type", "target_type"), ends if links else ends[:1], strict=False
            ):
                frame[name] = self.items.types_of(rows)
        frame.attrs = {"search_recall": found.recall}
        return frame

    def similar(self, id: object = None, k: int = 10) -> pd.DataFrame:
        """Return the k most similar others, by the cosine after subtracting the training mean.

        Returns:
            The columns `id` and `similarity`. Without an id, it has the k of every row, in the
            columns `id`, `other` and `similarity`.

        Raises:
            ValueError: The id is unknown. The message has the closest ones.
        """
        frame = self._ranked(id, k, False, "id other similarity name other_name")
        if id is None:
            return frame
        frame = frame.drop(columns=["id", "name"], errors="ignore")
        return frame.rename(columns={"other": "id", "other_name": "name"})

    def suggest_links(
        self, k: int = 10, *, id: object = None, side: str = "source"
    ) -> pd.DataFrame:
        """Return the k best new neighbours of each node, or of the one with this id.

        The score adds the nodes' common neighbours to their similarity. It ranks, and is no
        probability. In a graph with two sides, the links lead from the nodes of one `side` to
        the other: from "source", as in the first column of the edges, or from "target".

        Returns:
            The columns `source`, `target` and `score`.
        """
        if self.items.adjacency is None:
            raise InputError("Links join the nodes of one graph, and these are whole graphs.")
        require_choice("side", side, SIDES)
        columns = "source target score source_name target_name"
        return self._ranked(id, k, True, columns, SIDES.index(side))

    @cached_property
    def _communities(self) -> np.ndarray:
        return find_communities(self.search, self.items, self._space.seed, self._verbose)

    def communities(self) -> pd.Series:
        """Return each row's community. Their number is found, and 0 is the largest."""
        found, adjacency = self._communities, self.items.adjacency
        series = pd.Series(found, self.ids, name="community", copy=True)
        score = None if adjacency is None or not adjacency.nnz else modularity(adjacency, found)
        series.attrs = {"count": int(found.max()) + 1, "modularity": score}
        return series

    def _labelled_by(self, labels: "Mapping[Any, Any] | pd.Series", kind: str | None) -> Items:
        if not isinstance(labels, (Mapping, pd.Series)):
            raise InputError(
                "labels must be a dict or a Series from ids to labels, got a "
                f"{type(labels).__name__}. For an array, pass pandas.Series(labels, result.ids)."
            )
        pairs = [(id, label) for id, label in labels.items() if pd.isna(label) is not True]
        cells, rows = (
            np.full(len(self), None),
            rows_of((id for id, _ in pairs), self.ids, self.items),
        )
        for row, (id, label) in zip(rows, pairs, strict=True):
            label = label.item() if isinstance(label, (np.generic, torch.Tensor)) else label
            if not np.isscalar(label):
                raise InputError(f"The label of {id!r} must be one word or number, got {label!r}.")
            if cells[row] not in (None, label):
                raise InputError(f"The id {id!r} has the labels {cells[row]!r} and {label!r}.")
            cells[row] = label
        classes, names, targets = coded(cells, kind)
        # The graph's split divides its own labels, which these replace.
        return self.items._replace(labels=classes, class_names=names, targets=targets, test=None)

    def _learn(self, items: Items) -> tuple[Predictor, Json]:
        values, space = torch.from_numpy(self.values), self._space
        return learn(values, items, self._verbose, space.has_components, space.seed)

    @cached_property
    def _learned(self) -> tuple[Predictor, Json]:
        if self._space.predictor is not None and len(given_labels(self.items)[0]) == 0:
            return self._space.predictor, {}
        return self._learn(self.items)

    @property
    def predictor(self) -> Predictor:
        """This has learned from the graph's labels. Without any, it is the model's own."""
        return self._learned[0]

    def predict_labels(
        self,
        labels: "Mapping[Any, Any] | pd.Series | Embeddings | None" = None,
        *,
        label_kind: str | None = None,
    ) -> pd.DataFrame:
        """Label the unlabelled rows, by a linear model that learns from the labelled ones.

        The test rows of a given split are held out, and are predicted too.

        Args:
            labels: A dict or a Series by id, in place of the graph's own labels and split. Or
                the same model's embeddings of another graph, whose labels are then learned.
            label_kind: For a dict or a Series, "classes" or "numbers". By default, varied labels
                with fractions are numbers.

        Returns:
            The columns `label` and `probability`, indexed by id. Numbers have no probability.
            `attrs` has the `accuracy` in percent, or `r2`: on the test rows of a given split, or
            else cross-validated.
        """
        items, values = self.items, torch.from_numpy(self.values)
        if labels is None or isinstance(labels, Embeddings):
            if label_kind is not None:
                raise InputError("label_kind describes a dict or a Series of labels. Pass one.")
            teacher = self if labels is None else labels
            if teacher._space.checksum != self._space.checksum:
                raise InputError("Those embeddings are of another model. Embed both with one.")
            predictor, quality = teacher._learned
        else:
            items = self._labelled_by(labels, label_kind)
            predictor, quality = self._learn(items)
        rows = np.setdiff1d(np.arange(len(self)), given_labels(items)[0])
        if predictor.side is not None and items.sides is not None:
            rows = rows[items.sides[rows] == predictor.side]
        if predictor.types is not None and items.types is not None:
            rows = rows[np.isin(items.types_of(rows), predictor.types)]
        if len(rows) == 0:
            hint = " To mark a gap, use None or NaN." if -1 in (predictor.classes or ()) else ""
            warn_caller(f"Every {items.noun} has a label, so none is predicted.{hint}")
        found, probability = (z.numpy() for z in predictor.predict(values, torch.from_numpy(rows)))
        label = found if predictor.classes is None else pd.Index(predictor.classes).take(found)
        columns = {"label": label, "probability": probability}
        if items.names is not None:
            columns["name"] = self._names.take(rows)
        if items.types is not None:
            columns["type"] = items.types_of(rows)
        frame = pd.DataFrame(columns, self.ids.take(rows))
        frame.attrs = quality | {"predicted": len(rows)}
        return frame
