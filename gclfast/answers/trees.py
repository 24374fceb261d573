"""Boosted trees, which scikit-learn grows and which are kept as plain arrays, without pickle."""

from typing import NamedTuple

import numpy as np

from gclfast.runtime.arrays import sampled_rows

_MOST_ROUNDS, _MOST_ROWS, _BLOCK_VALUES = 400, 100_000, 1 << 21
_SETTINGS = {"learning_rate": 0.06, "max_leaf_nodes": 20, "l2_regularization": 3.0}
_SETTINGS |= {"max_features": 0.3, "max_bins": 63, "validation_fraction": 0.15}
# The trees learn only the classes with this many labels, and give the others this logit.
_FEWEST_PER_CLASS, _RARE_LOGIT = 15, -8.0


def common_classes(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(y) >= _FEWEST_PER_CLASS)


class Trees(NamedTuple):
    """The first five arrays have an entry for each node of each tree. A leaf leads to itself."""

    column: np.ndarray
    threshold: np.ndarray  # A value up to this one goes to the first of `children`.
    children: np.ndarray
    missing_child: np.ndarray
    value: np.ndarray
    roots: np.ndarray
    outputs: np.ndarray  # Each tree has a row, with its weight in each output.
    start: np.ndarray

    @classmethod
    def grown(
        cls, x: np.ndarray, y: np.ndarray, classes: int, seed: int, rounds: int | None = None
    ) -> "Trees":
        """A regression has 0 `classes`. Without `rounds`, some rows say when to stop."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        stop = {"max_iter": rounds or _MOST_ROUNDS, "early_stopping": rounds is None}
        rows, common = np.arange(len(x))[sampled_rows(len(x), _MOST_ROWS)], np.zeros(1, int)
        if classes:
            rows = rows[np.isin(y[rows], common := common_classes(y[rows]))]
        # scikit-learn cannot bin a column without any value.
        used = np.flatnonzero(~np.isnan(x[rows]).all(0))
        model = kind(random_state=seed % 2**32, n_iter_no_change=15, **stop, **_SETTINGS)
        model.fit(x[rows][:, used], y[rows])
        # It has no public view of these trees. Of two classes, only the second has any.
        trees = [tree.nodes for each_round in model._predictors for tree in each_round]
        outputs = np.eye(classes or 1)[common][-model.n_trees_per_iteration_ :]
        roots, nodes = np.cumsum([0, *map(len, trees)])[:-1], np.concatenate(trees)
        children = (
            np.stack([nodes["left"], nodes["right"]], 1) + roots.repeat([*map(len, trees)])[:, None]
        )
        children[nodes["is_leaf"] > 0] = np.flatnonzero(nodes["is_leaf"])[:, None]
        return cls(
            used[nodes["feature_idx"]],
            nodes["num_threshold"].copy(),
            children,
            1 - nodes["missing_go_to_left"].astype(np.int64),
            nodes["value"].copy(),
            roots,
            np.tile(outputs, (model.n_iter_, 1)),
            model._baseline_prediction[0] @ outputs
            + _RARE_LOGIT * ~np.isin(range(classes or 1), common),
        )

    @property
    def rounds(self) -> int:
        return int(np.count_nonzero(self.outputs, axis=0).max())

    def times(self, factor: float) -> "Trees":
        return self._replace(outputs=factor * self.outputs, start=factor * self.start)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return each row's logits, or its value."""
        found, step = [np.empty((0, len(self.start)))], max(_BLOCK_VALUES // len(self.roots), 1)
        for block in (x[first : first + step] for first in range(0, len(x), step)):
            nodes = np.tile(self.roots, (len(block), 1))
            rows, trees = np.nonzero(self.children[nodes, 0] != nodes)
            while len(rows):
                at = nodes[rows, trees]
                cells = block[rows, self.column[at]]
                way = np.where(np.isnan(cells), self.missing_child[at], cells > self.threshold[at])
                nodes[rows, trees] = at = self.children[at, way]
                inner = self.children[at, 0] != at
                rows, trees = rows[inner], trees[inner]
            found.append(self.value[nodes] @ self.outputs + self.start)
        return np.vstack(found)
