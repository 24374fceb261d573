"""The arguments of csrc/common/dependence.h, which both kernel families end with."""

from typing import Any


def dependence_form(options: Any, n: int) -> tuple[bool, bool, float]:
    """Called inside the operators: an option that held n would make `torch.compile` specialise."""
    pairs = n * (n - 3) if options.unbiased else max(n - options.lost_rows, 1) ** 2
    return options.normalized, options.root, options.factor / pairs
