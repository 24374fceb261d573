// This kernel multiplies CSR by dense, with a slice of the output row held in registers.
//
// The product is bound by memory. So it finishes one slice of the columns before the next, which
// keeps more of the gathered rows in cache; it fetches rows well before it needs them; and a large
// result goes straight to memory, where it evicts nothing.
#include "common/sparse.h"

#include "cpu/device.h"
#include "cpu/storage.h"

namespace gclfast::GCLFAST_ISA {
namespace {

constexpr int kSliceVectors = kRegisters / 2;
constexpr int64_t kSliceBytes = 1024;
// This many bytes stay in a core's own cache, and in the shared one.
constexpr int64_t kPrivateBytes = 4 << 20, kSharedBytes = 12 << 20;
constexpr int kEntriesAhead = 32, kRowsAhead = 8;

// Within a long row, the processor looks far enough ahead by itself to reach the shared cache.
template <class In, class Out>
bool fetching_pays(const SparseProduct<In, Out>& job) {
  const bool long_rows = job.left.capacity >= 24 * job.left.rows;
  const int64_t bytes = job.right.rows * job.right.stride * sizeof(In);
  return bytes > (long_rows ? kSharedBytes : kPrivateBytes);
}

// One task multiplies a range of rows over one slice of the columns.
template <class In, class Out>
class SliceProduct {
  using T = Real<In>;

 public:
  SliceProduct(const SparseProduct<In, Out>& job, int64_t begin, int64_t end, int64_t column)
      : job_(job),
        end_(end),
        column_(column),
        width_(lesser<int64_t>(kSliceBytes / sizeof(T), job.out.columns - column)),
        ahead_row_(begin),
        fetching_(fetching_pays(job)),
        streaming_(job.out.rows * job.out.stride * sizeof(Out) > kPrivateBytes &&
                   (uintptr_t(job.out.data) | job.out.stride * sizeof(Out) | width_ * sizeof(Out)) %
                           64 ==
                       0) {}

  void run() {
    const int64_t begin = ahead_row_;
    for (int k = 0; k < kEntriesAhead && fetching_; ++k) fetch_next();
    for (int64_t row = begin; row < end_; ++row) {
      sum_row<kSliceVectors>(row, 0);
      finish_row(job_.left.row_of(row));
    }
    if (streaming_) finish_streaming();
  }

 private:
  GCLFAST_INLINE void fetch_next() {
    for (; ahead_entry_ == ahead_end_; ++ahead_row_) {
      if (ahead_row_ == end_) return;
      ahead_entry_ = job_.left.starts[ahead_row_];
      ahead_end_ = job_.left.ends[ahead_row_];
      if (job_.active.data) prefetch(job_.active[job_.left.row_of(ahead_row_)] + column_ / 32);
      const int64_t later = job_.left.starts[lesser(ahead_row_ + kRowsAhead, end_ - 1)];
      prefetch(job_.left.columns + later);
      prefetch(job_.left.values + later);
    }
    const In* source = job_.right[job_.left.columns[ahead_entry_++]] + column_;
    for (int64_t j = 0; j < width_; j += 64 / sizeof(In)) prefetch(source + j);
  }

  // Sums the slice from `offset` on, `Vectors` vectors at a time and then fewer.
  template <int Vectors>
  GCLFAST_INLINE void sum_row(int64_t row, int64_t offset) {
    const Sparse<T>& left = job_.left;
    const int64_t begin = left.starts[row], end = left.ends[row];
    for (; offset + Vectors * kLanes<T> <= width_; offset += Vectors * kLanes<T>) {
      Vector<T> sums[Vectors] = {};
      for (int64_t entry = begin; entry < end; ++entry) {
        if (fetching_ && offset == 0) fetch_next();
        const In* source = job_.right[left.columns[entry]] + column_ + offset;
        const Vector<T> factor = splat(left.values[entry]);
        GCLFAST_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[v] += factor * load(source + v * kLanes<T>);
      }
      GCLFAST_UNROLL
      for (int v = 0; v < Vectors; ++v) store(sums_ + offset + v * kLanes<T>, sums[v]);
    }
    if (offset == width_) return;
    if constexpr (Vectors > 1) {
      sum_row<Vectors / 2>(row, offset);
    } else {
      Vector<T> sum{};
      for (int64_t entry = begin; entry < end; ++entry) {
        const In* source = job_.right[left.columns[entry]] + column_ + offset;
        sum += left.values[entry] * load_first(source, int(width_ - offset));
      }
      store(sums_ + offset, sum);
    }
  }

  GCLFAST_INLINE void finish_row(int64_t row) {
    const int64_t width = width_;
    T* sums = sums_;
    int32_t* active = job_.active.data ? job_.active[row] + column_ / 32 : nullptr;
    if (job_.bias) {
      const T* bias = job_.bias + column_;
      GCLFAST_SIMD()
      for (int64_t j = 0; j < width; ++j) sums[j] = activated(sums[j], bias[j]);
      for (int64_t j = 0; j < width; j += 32) {
        uint32_t bits = 0;
        GCLFAST_UNROLL
        for (int k = 0; k < 32; k += kLanes<T>) bits |= nonzero_lanes<T>(load(sums + j + k)) << k;
        active[j / 32] = int32_t(bits);
      }
    } else if (active) {
      for (int64_t j = 0; j < width; j += 32) {
        const uint32_t bits = active[j / 32];
        GCLFAST_SIMD()
        for (int k = 0; k < 32; ++k) sums[j + k] = gated(sums[j + k], bits, k);
      }
    } else if (job_.restart.data) {
      const T *restart = job_.restart[row] + column_, teleport = job_.teleport;
      GCLFAST_SIMD()
      for (int64_t j = 0; j < width; ++j) sums[j] = restarted(sums[j], restart[j], teleport);
    }
    write_row(job_.out[row] + column_, sums, width, streaming_);
  }

  const SparseProduct<In, Out> job_;
  const int64_t end_, column_, width_;
  int64_t ahead_row_, ahead_entry_ = 0, ahead_end_ = 0;
  const bool fetching_, streaming_;
  alignas(64) T sums_[kSliceBytes / sizeof(T)] = {};
};

// Returns the first row at which the rows and entries before it amount to `work`.
template <class T>
int64_t row_at(const Sparse<T>& matrix, int64_t work) {
  return first_where(matrix.rows, [&](int64_t row) { return matrix.starts[row] + row >= work; });
}

}  // namespace

template <class In, class Out>
void execute(Cpu, const Context& context, const SparseProduct<In, Out>& job) {
  constexpr int64_t kShare = 4096, kSlice = kSliceBytes / sizeof(Real<In>);
  const int64_t shares = ceil_div(job.left.capacity + job.left.rows, kShare);
  parallel_for(context, shares * ceil_div(job.out.columns, kSlice), [&](int64_t task, int) {
    const int64_t work = task % shares * kShare;
    SliceProduct<In, Out>(job, row_at(job.left, work), row_at(job.left, work + kShare),
                          task / shares * kSlice)
        .run();
  });
}

GCLFAST_KERNEL(SparseProduct);
GCLFAST_BFLOAT16_KERNEL(SparseProduct<Bfloat16>);
GCLFAST_BFLOAT16_KERNEL(SparseProduct<Bfloat16, float>);
GCLFAST_KERNEL(DropEdges);
template void run_kernel(const Context&, const ChooseColumns&);
GCLFAST_KERNEL(KeepColumns);

}  // namespace gclfast::GCLFAST_ISA
