// These kernels multiply CSR by dense, and balance the work of uneven rows.
//
// The stored entries are cut into chunks of kSparseChunk. A chunk that lies wholly inside one row
// gets warps of its own. A row's warp then sums fewer than two chunks' entries, plus those results.
#include "common/sparse.h"
#include "cuda/device.cuh"

namespace gclfast {

constexpr int kColumnsPerLane = 4, kSliceColumns = kColumnsPerLane * kWarpSize;

// One warp computes this slice of a row of the result.
template <class Job>
struct Slice {
  using T = typename Job::T;

  int64_t row, first, width;
  T sums[kColumnsPerLane] = {};

  GCLFAST_DEVICE Slice(const Job& job, int64_t index) : width(job.out.columns) {
    const int64_t slices = ceil_div(width, kSliceColumns);
    row = index / slices;
    first = index % slices * kSliceColumns + Warp::rank();
  }

  template <class Visit>
  GCLFAST_DEVICE void for_each_column(Visit visit) {
    GCLFAST_UNROLL
    for (int k = 0; k < kColumnsPerLane; ++k) {
      if (first + k * kWarpSize < width) visit(first + k * kWarpSize, sums[k]);
    }
  }

  template <class S>
  GCLFAST_DEVICE void add(T factor, const S* source) {
    for_each_column([&](int64_t column, T& sum) { sum += factor * source[column]; });
  }

  // The lanes read 32 entries at once, and pass them round.
  GCLFAST_DEVICE void add_entries(const Job& job, int64_t begin, int64_t end) {
    for (; begin < end; begin += kWarpSize) {
      const int count = int(lesser<int64_t>(kWarpSize, end - begin));
      const int64_t entry = begin + lesser(Warp::rank(), count - 1);
      const int32_t column = job.left.columns[entry];
      const T value = job.left.values[entry];
      for (int k = 0; k < count; ++k) {
        const T factor = Warp::from_lane(value, k);
        add(factor, job.right[Warp::from_lane(column, k)]);
      }
    }
  }
};

struct MultiplyChunk {
  template <class Job>
  GCLFAST_DEVICE static void apply(Warp, const Job& job, int64_t index) {
    Slice<Job> slice(job, index);
    const int64_t begin = slice.row * kSparseChunk, end = begin + kSparseChunk;
    const auto starts_later = [&](int64_t row) { return job.left.starts[row] > begin; };
    const int64_t owner = first_where(job.left.rows, starts_later) - 1;
    if (owner < 0 || job.left.ends[owner] < end) return;
    slice.add_entries(job, begin, end);
    slice.for_each_column([&](int64_t column, auto sum) { job.partials[slice.row][column] = sum; });
  }
};

struct MultiplyRow {
  template <class In, class Out>
  GCLFAST_DEVICE static void apply(Warp, const SparseProduct<In, Out>& job, int64_t index) {
    Slice<SparseProduct<In, Out>> slice(job, index);
    const int64_t begin = job.left.starts[slice.row], end = job.left.ends[slice.row];
    const int64_t first_chunk = ceil_div(begin, kSparseChunk), end_chunk = end / kSparseChunk;
    const bool has_chunks = first_chunk < end_chunk;
    slice.add_entries(job, begin, has_chunks ? first_chunk * kSparseChunk : end);
    for (int64_t chunk = first_chunk; chunk < end_chunk; ++chunk) slice.add(1, job.partials[chunk]);
    if (has_chunks) slice.add_entries(job, end_chunk * kSparseChunk, end);
    const int64_t row = job.left.row_of(slice.row);
    if (job.bias) {
      slice.for_each_column([&](int64_t j, auto& sum) { sum = activated(sum, job.bias[j]); });
      GCLFAST_UNROLL
      for (int k = 0; k < kColumnsPerLane; ++k) {
        const unsigned bits = Warp::vote(slice.sums[k] != 0);
        const int64_t word = slice.first / kWarpSize + k;
        if (Warp::rank() == 0 && word < job.active.columns) job.active[row][word] = int32_t(bits);
      }
    } else if (job.active.data) {
      slice.for_each_column([&](int64_t j, auto& sum) {
        sum = gated(sum, job.active[row][j / kWarpSize], Warp::rank());
      });
    } else if (job.restart.data) {
      slice.for_each_column(
          [&](int64_t j, auto& sum) { sum = restarted(sum, job.restart[row][j], job.teleport); });
    }
    slice.for_each_column([&](int64_t j, auto sum) { job.out[row][j] = Out(sum); });
  }
};

template <class In, class Out>
void execute(Cuda, const Context& context, const SparseProduct<In, Out>& job) {
  const int64_t chunks = job.left.capacity / kSparseChunk;
  if (job.partials.rows != chunks) throw std::invalid_argument("sparse_product: needs partials");
  const int64_t slices = ceil_div(job.out.columns, kSliceColumns);
  Cuda::each<MultiplyChunk>(context, job, chunks * slices);
  Cuda::each<MultiplyRow>(context, job, job.left.rows * slices);
}

GCLFAST_KERNEL(SparseProduct);
GCLFAST_BFLOAT16_KERNEL(SparseProduct<Bfloat16>);
GCLFAST_BFLOAT16_KERNEL(SparseProduct<Bfloat16, float>);
GCLFAST_KERNEL(DropEdges);
template void run(const Context&, const ChooseColumns&);
GCLFAST_KERNEL(KeepColumns);

}  // namespace gclfast
