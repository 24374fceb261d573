"""Looks at the edges that any format has given, for the signs of a file that was misread."""

import numpy as np
from pyarrow import compute as pc

from gclfast.data.adjacency import pair_keys
from gclfast.data.kinds.dates import DATE
from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.ends import NUMBER, ask_for_ends
from gclfast.files.options import NO_COLUMN
from gclfast.files.tables.table import matches, positions_in
from gclfast.runtime.wording import counted

# Fewer rows than this may have any shape by chance.
_FEWEST_ROWS, _SAMPLED_IDS = 8, 1000
# A log of events may repeat each edge often, but has more nodes than this.
_FEW_NODES, _ROWS_PER_NODE = 6, 10


def _symptom(edges: EdgeList) -> str | None:
    rows, nodes = edges.pairs.shape[1], len(edges.ids)
    counts = [np.bincount(ends, minlength=nodes) for ends in edges.pairs]
    for count in counts:
        some = edges.ids.take(np.flatnonzero(count)[:_SAMPLED_IDS])
        if 2 * matches(some, DATE).sum() > len(some):
            return f"the ends of its edges are dates, such as {some[0].as_py()!r}"
    lists = edges.ids.filter(matches(edges.ids, r"^[^|;]+[|;].|^\[['\"]"))
    heads = pc.replace_substring_regex(lists, r" *[|;].*", "")
    listing = matches(lists, r"^\[").sum() + (positions_in(heads, edges.ids) >= 0).sum()
    if listing > max(nodes / 10, 2):
        return f"ends such as {lists[0].as_py()[:60]!r} are lists, where each pair needs a row"
    # Among only two columns, nothing else could be the ends.
    if rows < _FEWEST_ROWS or len(edges.values.names) == len(edges.ends) > 0:
        return None
    if nodes <= _FEW_NODES and rows >= _ROWS_PER_NODE * nodes:
        return f"its {rows:,} rows give only {counted(nodes, 'node')}"
    if edges.ends and any(count.max() == rows for count in counts) and _has_other_ids(edges):
        hub = edges.ids[int(np.add(*counts).argmax())].as_py()
        return f"all its edges meet in {hub!r}, which may be a constant and no node"
    if edges.ends and nodes == 2 * rows:
        return "no two of its edges meet"
    return None


def _has_other_ids(edges: EdgeList) -> bool:
    table = edges.values
    others = (k for k in range(len(table.names)) if k not in edges.ends)
    return any(len({*map(str, table.columns[k][:_SAMPLED_IDS].to_pylist())}) > 2 for k in others)


def require_plausible(edges: EdgeList) -> None:
    """Stop if the reader chose the layout itself. What a user or a format declares gets a note."""
    if edges.pairs.size == 0 or (symptom := _symptom(edges)) is None:
        return
    if edges.is_inferred and edges.ends:
        raise ask_for_ends(edges.values, symptom)
    if edges.is_inferred:
        raise InputError(f"{edges.values.path}: {symptom}. Name its {option('edge_format')}.")
    edges.values.note(symptom)


def require_structure(edges: EdgeList) -> None:
    """Without weights, a list of all pairs says nothing. Ask if a column could say which count."""
    table, nodes = edges.values, len(edges.ids)
    targets = 0 if edges.sides is None else int(edges.sides.sum())
    possible = targets * (nodes - targets) if targets else nodes * (nodes - 1) // 2
    if not _FEWEST_ROWS <= possible <= edges.pairs.shape[1] or targets in (1, nodes - 1):
        return
    proper = edges.pairs[:, edges.pairs[0] != edges.pairs[1]]
    if len(np.unique(pair_keys(proper, nodes))) < possible:
        return
    for position in (k for k in range(len(table.names)) if k not in edges.ends):
        if not hasattr(table.columns[position], "value_lengths"):
            cells = table.text(position).unique()
            if len(cells) > 1 and matches(cells, f"(?i)^(|true|false|yes|no)$|{NUMBER}").all():
                name = table.names[position]
                raise InputError(
                    f"{table.path} lists every pair of its {nodes:,} nodes, so "
                    f"{table.title(position)} may say which are linked. Pass "
                    f"{option('weight_column', name)}, or {option('weight_column', NO_COLUMN)} if "
                    "all are linked alike."
                )
