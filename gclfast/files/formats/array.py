"""Reads a .npy, .npz or .mat file: a matrix, or the edges in two columns or two rows."""

from scipy import sparse

from gclfast.files.edge_list import EdgeList, from_matrix
from gclfast.files.formats.edge_file import EdgeFile
from gclfast.files.formats.table import edges_in_table
from gclfast.files.tables.arrays import array_table, is_array, read_array


def recognises(file: EdgeFile) -> bool:
    return is_array(file.content)


def read(file: EdgeFile) -> EdgeList:
    array = read_array(file.path, file.content, file.context)
    assert array is not None
    matrix, (rows, columns) = array.matrix, array.matrix.shape
    if file.options.edge_format == "matrix" or sparse.issparse(matrix) or rows == columns > 4:
        named = array.ids is not None and rows == columns
        names = (array.ids, array.ids) if named else array.first
        return from_matrix(file.path, matrix, file.notes, names, file.options.bipartite)
    if rows == 2 and columns > 2:
        matrix = matrix.T  # PyG keeps the edges in two rows.
    return edges_in_table(array_table(file.path, matrix, file.notes), file.options)
