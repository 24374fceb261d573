"""Tells labels that are classes from labels that are measurements."""

import numbers

import numpy as np

from gclfast.errors import InputError, option, require_choice

UNLABELLED = -1
LABEL_KINDS = ("classes", "numbers")
MOST_GRADES = 20


def are_measurements(values: np.ndarray, kind: str | None = None) -> bool:
    """Unless `kind` decides, these have fractions, and are too varied to be grades such as 3.5."""
    if kind is not None:
        require_choice(option("label_kind"), kind, LABEL_KINDS)
        return kind == "numbers"
    known = values[np.isfinite(values)]
    varied = len(np.unique(known)) > min(MOST_GRADES, len(known) / 2)
    return varied and bool((known % 1).any())


def coded(
    values: np.ndarray, kind: str | None = None
) -> tuple[np.ndarray | None, tuple[object, ...] | None, np.ndarray | None]:
    """Return the classes' numbers and values, or else measurements. None, NaN and "" are gaps."""
    cells = values.tolist()
    known = [cell for cell in cells if cell not in (None, "") and cell == cell]
    numeric = all(isinstance(cell, numbers.Real) for cell in known)
    measured = np.array(
        [None if cell == "" else cell for cell in cells] if numeric else [], np.float64
    )
    if are_measurements(measured, kind):
        if not numeric or np.isinf(measured).any():
            raise InputError("Labels that are numbers must all be finite numbers, or missing.")
        return None, None, measured
    codes = {cell: k for k, cell in enumerate(sorted(set(known), key=float if numeric else str))}
    return np.array([codes.get(cell, UNLABELLED) for cell in cells], np.int64), tuple(codes), None
