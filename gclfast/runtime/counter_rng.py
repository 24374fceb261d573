"""Counter-based random numbers: a draw depends on a key and an index, and on no hidden state.

So every backend and device sees the same views. `scramble` matches csrc/common/platform.h.
"""

import torch
from torch import Tensor

BANDWIDTH_ROWS = 1024
GOLDEN = 0x9E3779B97F4A7C15
_MASK, _BLOCK_DRAWS = 2**64 - 1, 1 << 16
_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def signed(bits: int) -> int:
    return bits - 2**64 if bits >= 2**63 else bits


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & (_MASK >> places)


def scramble(bits: Tensor) -> Tensor:
    for places, multiplier in _STEPS:
        bits = (bits ^ _shifted(bits, places)) * signed(multiplier)
    return bits


def derive_key(*parts: int) -> int:
    """Return a 64-bit key that depends on all the parts and on their order."""
    key = 0
    for part in parts:
        key = (key + part + GOLDEN) & _MASK
        for places, multiplier in _STEPS:
            key = ((key ^ (key >> places)) * multiplier) & _MASK
    return key


def draws(key: int, indices: Tensor) -> Tensor:
    """Return one integer, uniform in [0, 2^53), for each int64 index."""
    return _shifted(scramble(scramble(indices) ^ signed(key)), 11)


def sample(key: int, population: int, count: int, device: torch.device) -> Tensor:
    """Draw `count` distinct indices below `population`."""
    indices = torch.arange(population, device=device)
    if 4 * count > population:
        return draws(key, indices).argsort(stable=True)[:count]
    # On a CPU the blocks stay in the cache. A GPU would pay for their launches.
    blocks = indices.split(_BLOCK_DRAWS if device.type == "cpu" else population)
    return torch.cat([draws(key, block) for block in blocks]).topk(count, largest=False).indices


def bandwidth_rows(population: int, device: torch.device) -> Tensor:
    """Return the rows of the median heuristic: one from each of up to 1,024 equal ranges.

    The place within a range is hashed, as a fixed stride would see one group of interleaved rows.
    """
    count = min(population, BANDWIDTH_ROWS)
    bounds = torch.arange(count + 1, device=device) * population // count
    return bounds[:-1] + draws(1, bounds[:-1]) % bounds.diff()
