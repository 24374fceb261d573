// CSR times dense, with a slice of the output row held in registers.
#include "common/sparse.h"

#include "cpu/device.h"
#include "cpu/vector.h"

namespace gclfast::GCLFAST_ISA {
namespace {

constexpr int kSliceVectors = kRegisters / 2;

template <class T>
GCLFAST_INLINE void finish_slice(const SparseProduct<T>& job, int64_t row, int64_t column,
                                 const T* sums, int64_t width) {
  T* out = job.out[row] + column;
  if (!job.active.data) {
    GCLFAST_SIMD()
    for (int64_t j = 0; j < width; ++j) out[j] = sums[j];
    return;
  }
  uint8_t* active = job.active[row] + column;
  if (job.bias) {
    const T* bias = job.bias + column;
    GCLFAST_SIMD()
    for (int64_t j = 0; j < width; ++j) {
      const T value = rectified(sums[j] + bias[j]);
      out[j] = value;
      active[j] = value != 0;
    }
  } else {
    GCLFAST_SIMD()
    for (int64_t j = 0; j < width; ++j) out[j] = active[j] ? sums[j] : T(0);
  }
}

// Covers the columns from `column` on with slices of `Vectors` vectors, then with narrower ones.
template <int Vectors, class T>
GCLFAST_INLINE void multiply_row(const SparseProduct<T>& job, int64_t row, int64_t column,
                                 T* slice) {
  constexpr int64_t kWidth = Vectors * kLanes<T>;
  const Sparse<T>& left = job.left;
  const int64_t begin = left.starts[row], end = left.ends[row];
  for (; column + kWidth <= job.out.columns; column += kWidth) {
    Vector<T> sums[Vectors] = {};
    for (int64_t entry = begin; entry < end; ++entry) {
      const T* source = job.right[left.columns[entry]] + column;
      const Vector<T> factor = splat(left.values[entry]);
      GCLFAST_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] += factor * load(source + v * kLanes<T>);
    }
    GCLFAST_UNROLL
    for (int v = 0; v < Vectors; ++v) store(slice + v * kLanes<T>, sums[v]);
    finish_slice(job, row, column, slice, kWidth);
  }
  if (column == job.out.columns) return;
  if constexpr (Vectors > 1) {
    multiply_row<Vectors / 2>(job, row, column, slice);
  } else {
    const int width = int(lesser(job.out.columns - column, kWidth));
    Vector<T> sum{};
    for (int64_t entry = begin; entry < end; ++entry) {
      sum += left.values[entry] * load_first(job.right[left.columns[entry]] + column, width);
    }
    store(slice, sum);
    finish_slice(job, row, column, slice, width);
  }
}

// The first row at which the rows and entries before it amount to `work`.
template <class T>
int64_t row_at(const Sparse<T>& matrix, int64_t work) {
  int64_t low = 0, high = matrix.rows;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (matrix.starts[middle] + middle < work) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const SparseProduct<T>& job) {
  const int64_t share = ceil_div(16 * Cpu::kTaskElements, greater<int64_t>(job.out.columns, 64));
  const int64_t tasks = ceil_div(job.left.capacity + job.left.rows, share);
  parallel_for(context, tasks, [&](int64_t task, int) {
    const SparseProduct<T> local = job;
    alignas(64) T slice[kSliceVectors * kLanes<T>] = {};
    const int64_t end = row_at(local.left, (task + 1) * share);
    for (int64_t row = row_at(local.left, task * share); row < end; ++row) {
      multiply_row<kSliceVectors>(local, row, 0, slice);
    }
  });
}

GCLFAST_KERNEL(SparseProduct);
GCLFAST_KERNEL(DropEdges);
GCLFAST_KERNEL(KeepColumns);

}  // namespace gclfast::GCLFAST_ISA
