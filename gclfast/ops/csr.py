"""The sparse kernels take matrices in this form; see csrc/common/sparse_jobs.h."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gclfast.ops.buffers import buffer
from gclfast.runtime.typing import SparseMatrix


class Csr(NamedTuple):
    """Row i holds the entries from starts[i] to ends[i]."""

    starts: Tensor
    ends: Tensor
    columns: Tensor
    values: Tensor
    width: int
    order: Tensor | None = None

    @classmethod
    def from_scipy(cls, matrix: SparseMatrix, device: torch.device) -> "Csr":
        # The kernels trust the indices.
        matrix.check_format(full_check=True)
        offsets = torch.from_numpy(matrix.indptr.astype(np.int64, copy=False)).to(device)
        columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False)).to(device)
        values = torch.from_numpy(matrix.data).to(device)
        return cls(offsets[:-1], offsets[1:], columns, values, matrix.shape[1])

    @classmethod
    def of_entries(
        cls, rows: Tensor, columns: Tensor, values: Tensor, size: int, width: int | None = None
    ) -> "Csr":
        """Return a matrix of `size` rows, on the entries' device. The indices are trusted."""
        ascending, order = rows.sort(stable=True)
        offsets = torch.searchsorted(ascending, torch.arange(size + 1, device=rows.device))
        return cls(offsets[:-1], offsets[1:], columns[order].int(), values[order], width or size)

    def at(self, rows: Tensor) -> "Csr":
        """Return these stored rows, without copying entries. For a product they must ascend."""
        return self._replace(starts=self.starts[rows], ends=self.ends[rows], order=None)

    def transposed(self) -> "Csr":
        rows, columns, values = self.entries()
        return Csr.of_entries(columns, rows, values, self.width, len(self.starts))

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each entry's row, column and value."""
        lengths = self.ends - self.starts
        rows = torch.repeat_interleave(lengths)
        places = (self.ends - lengths.cumsum(0)).index_select(0, rows)
        places += torch.arange(len(rows), device=rows.device)
        rows = rows if self.order is None else self.order.long().index_select(0, rows)
        return (
            rows,
            self.columns.index_select(0, places).long(),
            self.values.index_select(0, places),
        )

    def empty_like(self) -> "Csr":
        ends, columns, values = (buffer(z, z.shape) for z in (self.ends, self.columns, self.values))
        return self._replace(ends=ends, columns=columns, values=values)


class Epilogue(NamedTuple):
    """What follows a sparse product; see csrc/common/sparse_jobs.h."""

    bias: Tensor | None = None
    active: Tensor | None = None
    restart: Tensor | None = None
    teleport: float = 0.0


# This makes a matrix's transpose. It is called only on a device that has a use for one.
Transpose = Callable[[], Csr]
