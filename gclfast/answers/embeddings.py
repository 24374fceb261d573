"""Embeddings that know their ids and their graph, and give the answers as data frames."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch

from gclfast.answers.communities import find_communities, modularity
from gclfast.answers.ids import as_id, rows_of
from gclfast.answers.labels import Learned, given_labels, learn
from gclfast.answers.links.suggestions import Reembed, Suggestions
from gclfast.answers.predictions import labelled_by, predictions
from gclfast.answers.predictor import Predictor
from gclfast.answers.search import Ranked, Search, search_bytes
from gclfast.answers.tree_inputs import Columns
from gclfast.data.edges import SIDES
from gclfast.data.items import Items
from gclfast.data.matrices import as_array
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.runtime.atomic import current
from gclfast.runtime.devices import on_the_host
from gclfast.runtime.memory import require_memory
from gclfast.runtime.results import QUERIES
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
    columns: Callable[[], Columns] | None = None
    reembed: Reembed | None = None
    device: str = "cpu"  # The search for all rows runs there.
    link_weights: dict[int, Json] | None = None  # They are chosen already for these groups.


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

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Embeddings":
        """Open the folder of a run, to query it without its input files or its model.

        A folder of version 0.1, or one without queries.npz, has no edges, labels or names.

        Example:
            >>> graph = gclfast.load_dataset("karate")
            >>> gclfast.run(gclfast.NodeEmbedder(width=8, epochs=0), graph, tasks=[]).save("run")
            >>> gclfast.Embeddings.load("run").suggest_links(k=3, like=[0, 1]).shape
            (3, 2)
        """
        # These load pyarrow.
        from gclfast.answers.queries_file import read_queries
        from gclfast.answers.stored import bare_items, read_embeddings

        ids, types, values = read_embeddings(Path(folder))
        if not (path := current(Path(folder), QUERIES)).exists():
            return cls(values, bare_items(ids, types))
        stored = read_queries(path, ids, values)
        columns = partial(Columns, *stored.columns)
        found = cls(values, stored.items, Space(mean=stored.mean, columns=columns, **stored.space))
        if stored.learned is not None:
            found._learned = stored.learned
        if stored.chosen:
            found._suggestions.chosen, found._suggestions.bases = stored.chosen, stored.bases
        return found

    @on_the_host()
    def write_queries(self, path: Path) -> None:
        """Write what `load` needs, and what has been learned so far."""
        from gclfast.answers.queries_file import Stored, write_queries

        space, links = self._space, vars(self).get("_suggestions")
        unlabelled = len(given_labels(self.items)[0]) == 0
        learned = self._learned if unlabelled and space.predictor else vars(self).get("_learned")
        own = {name: getattr(space, name) for name in ("checksum", "seed", "has_components")}
        chosen, bases = ({}, {}) if links is None else (links.chosen, links.used_bases())
        write_queries(
            path,
            Stored(self.items, own, space.mean, self._columns, learned, chosen, bases),
            self.values,
        )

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
        return Search(
            torch.from_numpy(self.values),
            self.items,
            self._verbose,
            self._space.mean,
            self._space.device,
        )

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

    def _rows(self, ids: object) -> np.ndarray:
        """A tuple may be one id, as in networkx."""
        several = isinstance(ids, (list, set, pd.Index, pd.Series)) or getattr(ids, "ndim", 0) > 0
        if isinstance(ids, tuple) and ids not in self:
            several = True
        rows = rows_of(cast(Iterable[object], ids) if several else [ids], self.ids, self.items)
        if len(rows) == 0:
            raise InputError("The list of ids is empty. Name at least one.")
        return np.unique(rows)

    def _require_room(self, k: int) -> None:
        needed = search_bytes(len(self), self.values.shape[1], k)
        require_memory(needed, f"A list of {k:,} for each {self.items.noun}", "Ask for fewer.")

    def _frame(self, queries: np.ndarray | None, found: Ranked, columns: str) -> pd.DataFrame:
        """`columns` name the query, the other end and the score, and then their names and types.

        A column `-` is left out, as are those of the query if there are no `queries`.
        """
        kept = found.scores.isfinite().numpy()
        others, scores = found.others.numpy()[kept], found.scores.numpy()[kept]
        ends = others if queries is None else np.repeat(queries, kept.sum(1)), others
        names = None if self.items.names is None else self._names.take
        types = None if self.items.types is None else self.items.types_of
        values = [*map(self.ids.take, ends), scores]
        values += [None if cells is None else cells(z) for cells in (names, types) for z in ends]
        pairs = zip(columns.split(), values, strict=True)
        frame = pd.DataFrame({k: z for k, z in pairs if k != "-" and z is not None}, copy=False)
        frame.attrs = {"search_recall": found.recall}
        return frame

    @on_the_host()
    def similar(self, id: object = None, k: int = 10, *, vector: Any = None) -> pd.DataFrame:
        """Return the k most similar others, by the cosine after subtracting the training mean.

        A node with neither edges nor features is similar to none.

        Args:
            id: One id, or a list of them. A list is one query, for those like all of these.
            vector: An embedding from this model, in place of an id.

        Returns:
            The columns `id` and `similarity`. Without a query, it has the k of every row, in the
            columns `id`, `other` and `similarity`.

        Raises:
            ValueError: An id is unknown. The message has the closest ones.
        """
        require_integer("k", k, 1)
        if id is None and vector is None:
            self._require_room(k)
            found, columns = (
                self.search.for_all(k, False),
                "id other similarity name other_name type -",
            )
            return self._frame(
                np.arange(len(self)), found._replace(scores=_cosines(found)), columns
            )
        if vector is not None:
            given = np.ravel(as_array("vector", vector))
            vector = torch.tensor(given.astype(np.float32) if given.dtype.kind in "biuf" else [])
            if id is not None or len(vector) != self.values.shape[1] or not vector.isfinite().all():
                raise InputError(
                    f"Pass either an id, or a vector of {self.values.shape[1]} numbers."
                )
        found = self.search.like(np.empty(0, int) if id is None else self._rows(id), vector, k)
        return self._frame(
            None, found._replace(scores=_cosines(found)), "- id similarity - name - type"
        )

    @cached_property
    def _suggestions(self) -> Suggestions:
        if self.items.edges is None:
            cause = (
                "these are whole graphs"
                if self.items.noun == "graph"
                else "this folder has no edges"
            )
            raise InputError(f"Links join the nodes of one graph, and {cause}.")
        space = self._space
        found = Suggestions(self.items, self.search, space.seed, space.reembed, self._verbose)
        found.chosen |= space.link_weights or {}
        return found

    @on_the_host()
    def suggest_links(
        self, k: int = 10, *, id: object = None, side: str = "source", like: object = None
    ) -> pd.DataFrame:
        """Return the k best new neighbours of each node, or of the one with this id.

        The score ranks a node's links, and is no probability. Its terms are weighed on hidden
        edges, when links are first asked for. `attrs` has how well it finds others of those.

        Args:
            side: In a graph with two sides, the links lead from this one to the other: from
                "source", as in the first column of the edges, or from "target".
            like: The ids of a new node's neighbours, such as the three items of a new user.

        Returns:
            The columns `source`, `target` and `score`; for a new node, the last two.
        """
        suggestions, queries = self._suggestions, np.arange(len(self))
        require_integer("k", k, 1)
        require_choice("side", side, SIDES)
        if like is not None:
            if id is not None:
                raise InputError("Pass either id, or like for a new node.")
            found = suggestions.for_new_node(self._rows(like), k)
            return self._frame(None, found, "- target score - target_name - target_type")
        if id is not None:
            queries = self._rows(id)
        else:
            self._require_room(k)
            if self.items.sides is not None:
                queries = np.flatnonzero(self.items.sides == SIDES.index(side))
        found, quality = suggestions.for_nodes(queries, k)
        frame = self._frame(
            queries, found, "source target score source_name target_name type target_type"
        )
        frame.attrs |= quality
        return frame

    @cached_property
    def _communities(self) -> np.ndarray:
        return find_communities(self.search, self.items, self._space.seed, self._verbose)

    @on_the_host()
    def communities(self) -> pd.Series:
        """Return each row's community. Their number is found, and 0 is the largest."""
        found, adjacency = self._communities, self.items.adjacency
        series = pd.Series(found, self.ids, name="community", copy=True)
        score = None if adjacency is None or not adjacency.nnz else modularity(adjacency, found)
        series.attrs = {"count": int(found.max()) + 1, "modularity": score}
        if adjacency is not None and score is not None:
            inside = np.equal(*found[np.stack(adjacency.nonzero())])
            series.attrs["edges_inside"] = 100 * float(np.average(inside, weights=adjacency.data))
        return series

    @cached_property
    def _columns(self) -> Columns:
        build = self._space.columns
        return Columns(np.empty((len(self), 0), np.float32)) if build is None else build()

    @on_the_host()
    def _learn(self, items: Items) -> Learned:
        values, space = torch.from_numpy(self.values), self._space
        return learn(values, items, self._columns, self._verbose, space.has_components, space.seed)

    @cached_property
    def _learned(self) -> Learned:
        if (saved := self._space.predictor) is not None and len(given_labels(self.items)[0]) == 0:
            return Learned(saved, saved, {})
        return self._learn(self.items)

    @property
    def predictor(self) -> Predictor:
        """This has learned from the graph's labels. Without any, it is the model's own."""
        return self._learned.portable

    @on_the_host()
    def predict_labels(
        self,
        labels: "Mapping[Any, Any] | pd.Series | Embeddings | None" = None,
        *,
        label_kind: str | None = None,
    ) -> pd.DataFrame:
        """Label the unlabelled rows, by a linear model or decision trees, whichever does better.

        The test rows of a given split are held out, and are predicted too.

        Args:
            labels: A dict or a Series by id, in place of the graph's own labels and split. Or
                the same model's embeddings of another graph, whose labels are then learned.
            label_kind: For a dict or a Series, "classes" or "numbers". By default, varied labels
                with fractions are numbers.

        Returns:
            Indexed by id, the columns `label`, its `probability`, a `p_CLASS` for each of up to 20
            classes, and whether the row is `unfamiliar`. Numbers have no probability.
            `attrs` has the `accuracy` in percent, or `r2`: on the test rows of a given split, or
            else cross-validated.
        """
        items = self.items
        if labels is None or isinstance(labels, Embeddings):
            if label_kind is not None:
                raise InputError("label_kind describes a dict or a Series of labels. Pass one.")
            teacher = self if labels is None else labels
            if teacher._space.checksum != self._space.checksum:
                raise InputError("Those embeddings are of another model. Embed both with one.")
            learned = teacher._learned
            predictor = learned.predictor if teacher is self else learned.portable
        else:
            items = labelled_by(items, self.ids, labels, label_kind)
            predictor = (learned := self._learn(items)).predictor
        frame = predictions(predictor, self.values, items, self.ids, self._columns)
        unfamiliar = int(frame["unfamiliar"].sum())
        frame.attrs = learned.quality | {"predicted": len(frame), "unfamiliar": unfamiliar}
        return frame


def _cosines(found: Ranked) -> torch.Tensor:
    """Rounding may have left the range."""
    return found.scores.where(found.scores.isinf(), found.scores.clamp(-1, 1))
