"""Reads the matrix in a .npy, .npz or .mat file, and never unpickles anything."""

import io
import math
import re
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from gclfast.errors import InputError
from gclfast.files.tables.content import parsed_as, require_size
from gclfast.files.tables.context import Context, chosen_part
from gclfast.files.tables.delimited import require_columns
from gclfast.files.tables.table import TEXT, Table
from gclfast.runtime.typing import Matrix

_NPY, _NPZ, _MATLAB = (
    rb"\x93NUMPY",
    rb"(?s)PK\x03\x04.{26}[^\0/]{1,266}\.npy",
    rb"MATLAB \d\.\d MAT",
)


class Array(NamedTuple):
    matrix: Matrix
    ids: pa.Array | None  # An .npz file may name its rows.
    first: int  # The format counts rows from this number.


def _require_plain_array(path: Path, stream: IO[bytes], size: int) -> None:
    """Check an array's header before anything is allocated for it."""
    npy = np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which are never opened because they can run "
            "code. Save numbers, with array.astype(float), or use scipy.sparse.save_npz."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise InputError(f"{path} declares an array of shape {shape}, but is cut short.")


def _npz(path: Path, content: bytes, context: Context) -> tuple[Matrix, pa.Array | None]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        members = archive.zip.infolist()
        require_size(path, sum(member.file_size for member in members))
        for member in members:
            _require_plain_array(path, archive.zip.open(member), member.file_size)
        ids = pa.array(archive["ids"].astype(str).tolist(), TEXT) if "ids" in archive else None
        if "format" in archive and "shape" in archive:
            return sparse.load_npz(io.BytesIO(content)), ids
        return archive[chosen_part(path, [name for name in archive if name != "ids"], context)], ids


def _mat(path: Path, content: bytes, context: Context) -> Matrix:
    from scipy.io import loadmat, whosmat

    kinds = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
    name = chosen_part(path, list(kinds), context)
    shape, kind = kinds[name]
    require_size(path, 8 * (sum(shape) if kind == "sparse" else math.prod(shape)))
    matrix = loadmat(io.BytesIO(content), variable_names=[name])[name]
    # The SuiteSparse collection keeps its matrix in the field A of a structure.
    return matrix["A"].item() if "A" in (matrix.dtype.names or ()) else matrix


def is_array(content: bytes) -> bool:
    return any(re.match(signature, content) for signature in (_NPY, _NPZ, _MATLAB))


def read_array(path: Path, content: bytes, context: Context) -> Array | None:
    """Return the matrix of a .npy, .npz or .mat file or None for another file."""
    matlab, ids = re.match(_MATLAB, content), None
    with parsed_as("MATLAB data up to version 7" if matlab else "NumPy data", path):
        if re.match(_NPY, content):
            _require_plain_array(path, io.BytesIO(content), len(content))
            matrix = np.load(io.BytesIO(content), allow_pickle=False)
        elif re.match(_NPZ, content):
            matrix, ids = _npz(path, content, context)
        elif matlab:
            matrix = _mat(path, content, context)
        else:
            return None
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        found = f"{matrix.dtype} in shape {matrix.shape}"
        raise InputError(f"{path} must hold a matrix of real numbers, and holds {found}.")
    if ids is not None and len(ids) != matrix.shape[0]:
        raise InputError(f"{path} has {len(ids):,} ids for {matrix.shape[0]:,} rows.")
    return Array(matrix, ids, first=1 if matlab else 0)


def array_table(path: Path, matrix: np.ndarray, notes: list[str]) -> Table:
    require_columns(path, matrix.shape[1])
    columns = [pa.array(column.astype(column.dtype.newbyteorder("="))) for column in matrix.T]
    return Table(path, [str(k + 1) for k in range(len(columns))], columns, notes, named=False)
