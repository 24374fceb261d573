// A warp takes a chunk of rows, with one column for each lane.
#include "common/waves.h"
#include "cuda/math.cuh"

namespace gclfast {
namespace {

template <class T>
struct OneColumn {
  int64_t column;

  GCLFAST_DEVICE T read(const T* row) const { return row[column]; }
  GCLFAST_DEVICE void write(T* row, T value) const { row[column] = value; }
};

struct PassOverChunk {
  template <template <class> class Job, class T>
  GCLFAST_DEVICE static void apply(Warp warp, const Job<T>& job, int64_t index) {
    const int64_t across = ceil_div(job.x.columns, kWarpSize);
    const OneColumn<T> own = {index % across * kWarpSize + warp.rank()};
    if (own.column < job.x.columns) pass_over_chunk<GpuMath<T>>(job, index / across, own);
  }
};

template <class Job>
void pass_over_chunks(const Context& context, const Job& job) {
  const int64_t warps = ceil_div(job.x.rows, kWaveRows) * ceil_div(job.x.columns, kWarpSize);
  Cuda::each<PassOverChunk>(context, job, warps);
}

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const SumWaves<T>& job) {
  pass_over_chunks(context, job);
}

template <class T>
void execute(Cuda, const Context& context, const WaveGradients<T>& job) {
  pass_over_chunks(context, job);
}

GCLFAST_KERNEL(SumWaves);
GCLFAST_KERNEL(WaveGradients);

}  // namespace gclfast
