"""The sides or the types of a graph's nodes, which say whom a node is compared with."""

from typing import NamedTuple

import numpy as np

from gclfast.runtime.typing import SparseMatrix


class NodeGroups(NamedTuple):
    """Similar nodes are of one group, and links join groups that edges have joined."""

    codes: np.ndarray
    linkable: np.ndarray  # It has a row and a column for each group.

    @classmethod
    def of(
        cls, types: np.ndarray | None, sides: np.ndarray | None, adjacency: "SparseMatrix | None"
    ) -> "NodeGroups | None":
        if types is None:
            return None if sides is None else cls(sides, ~np.eye(2, dtype=bool))
        linkable = np.zeros((types.max() + 1,) * 2, bool)
        if adjacency is not None:
            linkable[types.repeat(np.diff(adjacency.indptr)), types[adjacency.indices]] = True
        return cls(types, linkable)

    @property
    def always_cross(self) -> bool:
        """Linked nodes then have no common neighbour, so paths of three steps take that place."""
        return not self.linkable.diagonal().any()

    def candidates(self, groups: np.ndarray, links: bool) -> np.ndarray:
        """Return a mask of all nodes for each of these groups."""
        wanted = self.linkable if links else np.eye(len(self.linkable), dtype=bool)
        return wanted[groups][..., self.codes]
