"""Sizes that cannot fit are refused before anything is allocated for them."""

from gclfast.errors import InputError
from gclfast.runtime.memory import require_memory, resident_bytes

# Column indices are 32-bit.
MAX_NODES = 2**31 - 1
# Even a narrow model needs this much for a node's id and activations, or a feature's weights.
_LEAST_BYTES_EACH = 1000


def _require_count(count: int, noun: str, subject: str) -> None:
    if count > MAX_NODES:
        raise InputError(f"{subject} {count:,} {noun}, but at most {MAX_NODES:,} fit. Check it.")
    require_memory(
        resident_bytes() + count * _LEAST_BYTES_EACH,
        f"{subject} {count:,} {noun}. That",
        "Check it.",
    )


def require_node_count(count: int, subject: str) -> None:
    _require_count(count, "nodes", subject)


def require_feature_count(count: int, subject: str) -> None:
    _require_count(count, "features", subject)
