// These kernels serve the permutation tests: a panel of kernel values, and its permuted sums.
#include "cuda/math.cuh"
#include "cuda/sides.cuh"
#include "cuda/tile.cuh"

namespace gclfast {
namespace {

// Direct differences need no repair of near pairs, and cost little beside the permutations.
template <class Kernel>
struct FillPanel {
  template <class T>
  static int64_t count(const KernelPanel<T>& job) {
    return ProductTile<T>::blocks(job.out.rows, job.out.columns);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Block, const KernelPanel<T>& job) {
    const Side<T>& side = job.side;
    const T scale = T(side.parameters[kSideScale]);
    ProductTile<T> tile(job.out.rows, job.out.columns);
    tile.template add<Adjacent::kDepth, Adjacent::kDepth>(
        0, int(side.x.columns),
        [&](int i, int k) { return scaled_value(side, scale, job.first_row + i, k); },
        [&](int j, int k) { return scaled_value(side, scale, j, k); },
        [](T a, T b, int, int) { return (a - b) * (a - b); });
    const Kernel kernel(side.parameters);
    tile.store([&](int i, int j, T s) { job.out[i][j] = job.squares ? s : kernel.value(s); });
  }
};

// A block takes one permutation. By symmetry, half of each row of A is enough.
struct SumPermuted {
  static int64_t count(const PermutedSums& job) { return job.permutations.rows; }

  GCLFAST_DEVICE static void apply(Block block, const PermutedSums& job) {
    const int32_t* order = job.permutations[blockIdx.x];
    double sum = 0;
    for (int64_t row = 0; row < job.a.rows; ++row) {
      const int64_t i = job.a_first_row + row, partner = order[i] - job.b_first_row;
      if (partner < 0 || partner >= job.b.rows) continue;
      const double *a = job.a[row], *b = job.b[partner];
      GCLFAST_LANES(j, block, i, job.a.columns) sum += (j == i ? 1 : 2) * a[j] * b[order[j]];
    }
    sum = block.sum(sum);
    if (block.rank() == 0) job.sums[blockIdx.x] += sum;
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const KernelPanel<T>& job) {
  const Sides<KernelPanel<T>> one = {{job}, 1};
  if (job.kernel == kGaussian) {
    return launch_blocks<FillPanel<GaussianKernel<T, GpuMath<T>>>>(context, one);
  }
  if (job.kernel != kEuclidean) throw std::invalid_argument("no test has this kernel");
  launch_blocks<FillPanel<EuclideanKernel<T, GpuMath<T>>>>(context, one);
}

void execute(Cuda, const Context& context, const PermutedSums& job) {
  launch_blocks<SumPermuted>(context, Sides<PermutedSums>{{job}, 1});
}

GCLFAST_KERNEL(KernelPanel);
template void run(const Context&, const PermutedSums&);

}  // namespace gclfast
