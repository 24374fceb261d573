"""Reads features from JSON that lists, for each id, the indices of the features that it has."""

import json
import re
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from gclfast.data.limits import require_feature_count
from gclfast.errors import InputError
from gclfast.files.tables.arrays import Array
from gclfast.files.tables.content import parsed_as
from gclfast.files.tables.table import TEXT
from gclfast.runtime.memory import require_memory


def is_json(path: Path, text: bytes) -> bool:
    return ".json" in map(str.lower, path.suffixes) or re.match(rb'\s*\{\s*"', text) is not None


def _index(path: Path, node: str, value: object) -> int:
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not int or value < 0:
        raise InputError(
            f"{path}: node {node!r} lists {str(value)[:40]!r}, which is not a feature index (a "
            "whole number from 0). For the features' values, use a table or .npy."
        )
    return value


def read_index_lists(path: Path, text: bytes, notes: list[str]) -> Array:
    """Return a 0/1 matrix. It is as wide as the largest index needs."""
    require_memory(30 * len(text), f"Parsing {path}", "Save the features with scipy's save_npz.")
    with parsed_as("JSON", path):
        pairs = json.loads(text, object_pairs_hook=tuple)
        if not isinstance(pairs, tuple) or not pairs:
            raise InputError(f'{path} must map ids to feature indices, as in {{"a": [0, 5]}}.')
        ids = pa.array([node for node, _ in pairs], TEXT)
    lists = []
    for node, values in pairs:
        if not isinstance(values, list | None):
            raise InputError(f"{path}: node {node!r} must have a list of indices, as in [0, 5].")
        lists.append([_index(path, node, value) for value in values or ()])
    lengths = Counter(map(len, lists))
    repeats = [len(indices) - len(set(indices)) for indices in lists]
    if len(lengths) == 1 and len(lists) > 1 and 2 * sum(repeats) >= sum(map(len, lists)) > 0:
        raise InputError(
            f"{path}: the lists have one length and mostly repeat themselves, like values and not "
            "like feature indices. For the features' values, use a table or .npy."
        )
    width = max(chain.from_iterable(lists), default=0) + 1
    require_feature_count(width, f"The largest index in {path} implies")
    if any(repeats):
        notes.append(f"{path.name}: an index listed again counts once ({sum(repeats):,} times)")
    lists = [sorted(set(indices)) for indices in lists]
    columns = np.fromiter(chain.from_iterable(lists), np.int64)
    offsets = np.cumsum([0, *map(len, lists)])
    matrix = sparse.csr_array((np.ones(len(columns)), columns, offsets), (len(lists), width))
    return Array(matrix, ids, 0)
