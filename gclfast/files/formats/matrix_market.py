"""Reads Matrix Market, whose rows and columns count from 1."""

import io
import re

from scipy import sparse

from gclfast.data.limits import require_node_count
from gclfast.errors import InputError
from gclfast.files.edge_list import EdgeList, from_matrix
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.delimited import require_cells
from gclfast.files.tables.table import Table


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"(?i)\A\s*%+\s*MatrixMarket\s")


def read(file: EdgeFile) -> EdgeList:
    from scipy.io import mminfo, mmread

    path, bipartite = file.path, file.options.bipartite
    banner, _, rest = file.text.lstrip().partition(b"\n")
    # Some archives write the banner with one percent sign.
    text = b" ".join([b"%%MatrixMarket", *banner.lower().split()[1:]]) + b"\n" + rest
    with parsed_as("Matrix Market", path):
        rows, columns, entries, _, kind, symmetry = mminfo(io.BytesIO(text))
        require_node_count(max(rows, columns), f"{path} declares")
        if entries > len(text):
            raise InputError(
                f"{path} declares {entries:,} entries, but has only {len(text):,} bytes. It was "
                "cut short, or its size line is wrong."
            )
        require_cells(path, 3 * entries)
        if kind == "complex":
            raise InputError(f"{path} holds complex numbers. Save real weights, or a pattern.")
        if re.search(rb"\d,\d", text[text.find(b"\n", text.rfind(b"%")) :]):
            raise InputError(f"{path} holds commas. Matrix Market needs spaces and decimal points.")
        matrix = sparse.coo_array(mmread(io.BytesIO(text)))
    if symmetry != "general" and not bipartite:
        matrix = sparse.tril(matrix)  # The reader has mirrored the one triangle in the file.
    edges = from_matrix(path, matrix, file.notes, 1, bipartite)
    values = Table(path, [], [], file.notes) if kind == "pattern" else edges.values
    return edges._replace(values=values, directed=symmetry == "general")
