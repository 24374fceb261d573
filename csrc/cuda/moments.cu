// Column statistics, and the CUDA build of the shared moment formulas. cuBLAS does the products.
#include "common/cosine.h"
#include "common/frame.h"
#include "common/objective.h"
#include "cuda/device.cuh"

namespace gclfast {

// A block takes 32 adjacent columns over one group of rows, which its warps take in turns.
template <class S>
static __global__ void __launch_bounds__(Block::kThreads) column_kernel(ColumnFrame<S> job) {
  using T = Real<S>;
  __shared__ double found[Block::kWarps][kColumnPartials][kWarpSize];
  const int lane = Warp::rank(), warp = threadIdx.x / kWarpSize;
  const int64_t column = int64_t(blockIdx.x) * kWarpSize + lane;
  const int64_t group = blockIdx.y, groups = gridDim.y, rows = job.x.rows;
  const bool exists = column < job.x.columns;
  if (exists) {
    const T first = job.x[0][column];
    T lowest = first, highest = first;
    double sum = 0;
    const int64_t end = rows * (group + 1) / groups;
    for (int64_t i = rows * group / groups + warp; i < end; i += Block::kWarps) {
      observe(T(job.x[i][column]), first, lowest, highest, sum);
    }
    found[warp][kLowest][lane] = lowest;
    found[warp][kHighest][lane] = highest;
    found[warp][kOffsetSum][lane] = sum;
  }
  __syncthreads();
  if (!exists || warp != 0) return;
  double lowest = INFINITY, highest = -INFINITY, sum = 0;
  for (int other = 0; other < Block::kWarps; ++other) {
    lowest = lesser(lowest, found[other][kLowest][lane]);
    highest = greater(highest, found[other][kHighest][lane]);
    sum += found[other][kOffsetSum][lane];
  }
  job.partials[group * kColumnPartials + kLowest][column] = lowest;
  job.partials[group * kColumnPartials + kHighest][column] = highest;
  job.partials[group * kColumnPartials + kOffsetSum][column] = sum;
}

template <class T>
void execute(Cuda, const Context& context, const ColumnFrame<T>& job) {
  launch(context, column_kernel<T>, ceil_div(job.x.columns, kWarpSize),
         job.partials.rows / kColumnPartials, Block::kThreads, job);
  Cuda::each<FinishFrame>(context, job, job.x.columns);
}

GCLFAST_KERNEL(ColumnFrame);
GCLFAST_KERNEL(ApplyFrame);
GCLFAST_BFLOAT16_KERNEL(ColumnFrame<Bfloat16>);
GCLFAST_BFLOAT16_KERNEL(ApplyFrame<Bfloat16>);
GCLFAST_KERNEL(MomentObjective);
GCLFAST_KERNEL(ScaleCoefficients);
GCLFAST_KERNEL(Cosine);
GCLFAST_KERNEL(CosineGradient);

}  // namespace gclfast
