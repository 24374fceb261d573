// This kernel multiplies the transpose of a CSR matrix by a dense one, without forming that
// transpose.
//
// It reads `right` once, in order, and adds each row to the rows of the result that it belongs to.
// That pays where the result stays in the cache and `right` would not, as for most features.
#include "common/sparse_jobs.h"
#include "cpu/device.h"
#include "cpu/storage.h"

namespace gclfast::GCLFAST_ISA {
namespace {

constexpr int64_t kWideBytes = 256, kNarrowBytes = 128, kCachedBytes = 1 << 20, kRowsAhead = 8;

// Computes sums = left[begin:end]' right[begin:end], on one slice of right's columns. `sums` is
// contiguous.
template <int64_t SliceBytes, class S, class T>
void sum_rows(const Sparse<T> left, const Matrix<const S> right, int64_t begin, int64_t end,
              T* sums) {
  constexpr int kVectors = SliceBytes / kVectorBytes;
  for (int64_t stored = begin; stored < end; ++stored) {
    const S* ahead = right[left.row_of(lesser(stored + kRowsAhead, end - 1))];
    for (int64_t j = 0; j < right.columns; j += 64 / sizeof(S)) prefetch(ahead + j);
    const S* source = right[left.row_of(stored)];
    Vector<T> row[kVectors];
    GCLFAST_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t j = v * kLanes<T>, rest = right.columns - j;
      row[v] = rest >= kLanes<T> ? load(source + j)
               : rest > 0        ? load_first(source + j, int(rest))
                                 : Vector<T>{};
    }
    for (int64_t entry = left.starts[stored], last = left.ends[stored]; entry < last; ++entry) {
      T* target = sums + int64_t(left.columns[entry]) * kVectors * kLanes<T>;
      const Vector<T> factor = splat(left.values[entry]);
      GCLFAST_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(target + v * kLanes<T>, load(target + v * kLanes<T>) + factor * row[v]);
      }
    }
  }
}

// A task is a slice of the columns over a group of the rows. There are several groups only where
// the slices are fewer than the threads, and the entries outweigh adding up the groups.
template <int64_t SliceBytes, class S>
void sum_slices(const Context& context, const TransposedProduct<S>& job) {
  using T = Real<S>;
  constexpr int64_t kSlice = SliceBytes / sizeof(T);
  const Matrix<T> out = job.out;
  const int64_t rows = job.left.rows, slices = ceil_div(out.columns, kSlice);
  const int64_t groups =
      greater<int64_t>(1, lesser(context.threads / slices, job.left.capacity / (4 * out.rows)));
  const Scratch<T> storage(worker_count(context, slices * groups), out.rows * kSlice);
  const auto collect = [&](int64_t slice, int64_t first_part, int64_t begin, int64_t end) {
    const int64_t width = lesser(kSlice, out.columns - slice * kSlice);
    for (int64_t i = begin; i < end; ++i) {
      T* total = storage[first_part] + i * kSlice;
      for (int64_t group = 1; group < groups; ++group) {
        const T* part = storage[first_part + group] + i * kSlice;
        GCLFAST_SIMD()
        for (int64_t j = 0; j < kSlice; ++j) total[j] += part[j];
      }
      write_row(out[i] + slice * kSlice, total, width, false);
    }
  };
  parallel_for(context, slices * groups, [&](int64_t task, int worker) {
    const int64_t slice = task / groups, group = task % groups, column = slice * kSlice;
    T* sums = storage[groups == 1 ? worker : task];
    memset(sums, 0, out.rows * SliceBytes);
    sum_rows<SliceBytes>(job.left,
                         job.right.block(0, column, rows, lesser(kSlice, out.columns - column)),
                         rows * group / groups, rows * (group + 1) / groups, sums);
    if (groups == 1) collect(slice, worker, 0, out.rows);
  });
  if (groups == 1) return;
  parallel_for(context, slices * groups, [&](int64_t task, int) {
    const int64_t slice = task / groups, part = task % groups;
    collect(slice, slice * groups, out.rows * part / groups, out.rows * (part + 1) / groups);
  });
}

}  // namespace

// Narrow slices read `left` more often, which costs less than sums that outgrow L2.
template <class S>
void execute(Cpu, const Context& context, const TransposedProduct<S>& job) {
  if (job.out.rows * kWideBytes > kCachedBytes) return sum_slices<kNarrowBytes>(context, job);
  sum_slices<kWideBytes>(context, job);
}

GCLFAST_KERNEL(TransposedProduct);
GCLFAST_BFLOAT16_KERNEL(TransposedProduct<Bfloat16>);

}  // namespace gclfast::GCLFAST_ISA
