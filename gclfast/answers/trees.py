"""Boosted trees or a forest, which scikit-learn grows, kept as plain arrays without pickle."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from gclfast.ops.cpu import HOST
from gclfast.runtime.arrays import sampled_rows

_MOST_ROUNDS, _MOST_ROWS, _BLOCK_VALUES = 400, 100_000, 1 << 21
_SETTINGS = {"learning_rate": 0.1, "max_leaf_nodes": 20, "l2_regularization": 3.0}
_SETTINGS |= {"max_features": 0.3, "max_bins": 63, "validation_fraction": 0.15}
# The trees learn only the classes with this many labels, and give the others this logit.
_FEWEST_PER_CLASS, _RARE_LOGIT = 15, -8.0
_FOREST = {"n_estimators": 100, "min_samples_leaf": 3, "criterion": "entropy"}
# A class that no tree of a forest votes for is still possible.
_LEAST_SHARE = 2e-3


def common_classes(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(y) >= _FEWEST_PER_CLASS)


def _linked(left: np.ndarray, right: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Number the children through all trees, and return them and the roots. Leaves have none."""
    roots = np.cumsum([0, *sizes])[:-1]
    children = np.stack([left, right], 1) + roots.repeat(sizes)[:, None]
    children[left <= 0] = np.flatnonzero(left <= 0)[:, None]
    return children, roots


def _learned_rows(y: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to learn from, and the classes among them."""
    rows, common = np.arange(len(y))[sampled_rows(len(y), _MOST_ROWS)], np.zeros(1, int)
    if classes:
        rows = rows[np.isin(y[rows], common := common_classes(y[rows]))]
    return rows, common


class Trees(NamedTuple):
    """The first five arrays have an entry for each node of each tree. A leaf leads to itself."""

    column: np.ndarray
    threshold: np.ndarray  # A value up to this one goes to the first of `children`.
    children: np.ndarray
    missing_child: np.ndarray
    value: np.ndarray  # In a forest, it has a column with each class's share.
    roots: np.ndarray
    # Each tree, or each class of a forest, has a row with its weight in each output.
    outputs: np.ndarray
    start: np.ndarray

    @classmethod
    def grown(
        cls, x: np.ndarray, y: np.ndarray, classes: int, seed: int, rounds: int | None = None
    ) -> "Trees":
        """A regression has 0 `classes`. Without `rounds`, some rows say when to stop."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        stop = {"max_iter": rounds or _MOST_ROUNDS, "early_stopping": rounds is None}
        rows, common = _learned_rows(y, classes)
        # scikit-learn cannot bin a column without any value.
        used = np.flatnonzero(~np.isnan(x[rows]).all(0))
        model = kind(random_state=seed % 2**32, n_iter_no_change=10, **stop, **_SETTINGS)
        model.fit(x[rows][:, used], y[rows])
        # It has no public view of these trees. Of two classes, only the second has any.
        trees = [tree.nodes for each_round in model._predictors for tree in each_round]
        outputs = np.eye(classes or 1)[common][-model.n_trees_per_iteration_ :]
        nodes = np.concatenate(trees)
        children, roots = _linked(nodes["left"], nodes["right"], [*map(len, trees)])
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

    @classmethod
    def forest(
        cls, x: np.ndarray, y: np.ndarray, classes: int, seed: int, rounds: int | None = None
    ) -> "Trees":
        """Many rare counts each say a little, which a forest gathers better than boosting does."""
        from sklearn.ensemble import RandomForestClassifier

        rows, common = _learned_rows(y, classes)
        model = RandomForestClassifier(
            random_state=seed % 2**32, n_jobs=torch.get_num_threads(), **_FOREST
        )
        trees = [each.tree_ for each in model.fit(sparse.csc_array(x[rows]), y[rows]).estimators_]
        column, threshold, left, right, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_left", "children_right", "value")
        )
        children, roots = _linked(left, right, [tree.node_count for tree in trees])
        return cls(
            column.clip(0).astype(np.int32),
            threshold,
            children.astype(np.int32),
            np.zeros(len(column), np.int8),
            value[:, 0].astype(np.float32),
            roots,
            np.eye(classes)[common],
            _RARE_LOGIT * ~np.isin(range(classes), common),
        )

    @property
    def rounds(self) -> int:
        return int(np.count_nonzero(self.outputs, axis=0).max())

    def times(self, factor: float) -> "Trees":
        return self._replace(outputs=factor * self.outputs, start=factor * self.start)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return each row's logits, or its value."""
        column, children, missing, roots = (
            z.astype(np.int64) for z in (self.column, self.children, self.missing_child, self.roots)
        )
        trees, found = (column, self.threshold, children, missing, roots), []
        step = max(_BLOCK_VALUES // self.value[roots].size, 1)
        for block in (x[first : first + step] for first in range(0, len(x), step)):
            leaves = np.empty((len(block), len(roots)), np.int64)
            HOST.run.find_leaves(np.array(block, np.float32, order="C"), trees, leaves)
            values = self.value[leaves]
            if values.ndim == 3:
                values = np.log(values.mean(1) + _LEAST_SHARE)
            found.append(values @ self.outputs + self.start)
        return np.vstack([np.empty((0, len(self.start))), *found])
