// These kernels compute the distance and kernel statistics of a minibatch. Distances come from
// direct differences, so no pair needs repair.
#include "common/median.h"
#include "cuda/math.cuh"
#include "cuda/sides.cuh"
#include "cuda/tile.cuh"

namespace gclfast {

GCLFAST_KERNEL_ELSEWHERE(FinishPairs);
GCLFAST_KERNEL_ELSEWHERE(SelectMedians);

namespace {

template <class T>
GCLFAST_INLINE PrepareSide<T> preparation(const MinibatchSide<T>& job) {
  return {job.calibrate.side, job.scratch, job.calibrate.kernel == kGaussian};
}

struct CenterColumns {
  template <class T>
  GCLFAST_INLINE static int64_t count(const MinibatchSide<T>& job) {
    return job.calibrate.side.x.columns;
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchSide<T>& job, int64_t column) {
    CenterColumn::apply(warp, preparation(job), column);
  }
};

struct OfEachRow {
  template <class T>
  GCLFAST_INLINE static int64_t count(const MinibatchSide<T>& job) {
    return job.measures.rows;
  }
};

struct MeasureRows : OfEachRow {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchSide<T>& job, int64_t i) {
    MeasureRow::apply(warp, preparation(job), i);
  }
};

// Fills a tile of `out`, whose row or column k stands for the row row_of(k) of the side.
template <bool OfDistance, class T, class RowOf>
GCLFAST_DEVICE void measure_tile(ProductTile<T>& tile, const Side<T>& side, RowOf row_of,
                                 Matrix<T> out) {
  const T scale = T(side.parameters[kSideScale]);
  const auto value = [&](int line, int k) {
    const int64_t i = row_of(line);
    return OfDistance ? scaled_value(side, scale, i, k) : centered_value(side, scale, i, k);
  };
  tile.template add<Adjacent::kDepth, Adjacent::kDepth>(
      0, int(side.x.columns), value, value,
      [](T a, T b, int, int) { return OfDistance ? (a - b) * (a - b) : a * b; });
  tile.store([&](int i, int j, T measure) { out[i][j] = measure; });
}

template <bool OfDistance>
struct MeasurePairs {
  template <class T>
  static int64_t count(const MinibatchSide<T>& job) {
    return ProductTile<T>::blocks(job.measures.rows, job.measures.rows);
  }

  // Every block chooses the scale for itself, which saves a launch.
  template <class T>
  GCLFAST_DEVICE static void apply(Block block, const MinibatchSide<T>& job) {
    __shared__ double parameters[kSideParameters];
    PrepareSide<T> own = preparation(job);
    own.side.parameters = parameters;
    ChooseScale::apply(block, own);
    block.sync();
    if (blockIdx.x == 0 && block.rank() < kHalfExponent) {
      job.calibrate.side.parameters[block.rank()] = parameters[block.rank()];
    }
    ProductTile<T> tile(job.measures.rows, job.measures.rows);
    measure_tile<OfDistance>(tile, own.side, [](int i) { return i; }, job.measures);
  }
};

template <class T>
__global__ void __launch_bounds__(Block::kThreads, 1) sample_squares_kernel(SampleSquares<T> job) {
  __shared__ int64_t rows[kMedianRows];
  GCLFAST_LANES(k, Block{}, 0, job.out.rows) rows[k] = median_sample_row(k, job.side.x.rows);
  __syncthreads();
  ProductTile<T> tile(job.out.rows, job.out.rows);
  measure_tile<true>(tile, job.side, [&](int k) { return rows[k]; }, job.out);
}

struct SmallestOfRow : OfEachRow {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchSide<T>& job, int64_t i) {
    T least = INFINITY;
    GCLFAST_LANES(j, warp, 0, job.measures.columns) {
      if (j != i) least = lesser(least, job.measures[i][j]);
    }
    least = -warp.max(-least);
    if (warp.rank() == 0) job.scratch[i] = least;
  }
};

// With the measures at hand, the pilot is little enough work for one block.
template <class Kernel>
struct Calibrate {
  template <class T>
  static int64_t count(const MinibatchSide<T>&) {
    return 1;
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Block block, const MinibatchSide<T>& job) {
    using Steps = Pilot<Kernel, true>;
    const CalibrateSide<T>& pilot = job.calibrate;
    const int64_t n = job.measures.rows;
    if (pilot.smallest) {
      double negated = -INFINITY;
      GCLFAST_LANES(i, block, 0, n) negated = greater(negated, -job.scratch[i]);
      negated = block.max(negated);
      if (block.rank() == 0) *job.found = T(-negated);
    }
    GCLFAST_LANES(k, block, 0, Steps::size(n)) Steps::MeasureSample::apply(Lane{}, pilot, k);
    block.sync();
    Steps::SetParameters::apply(block, pilot);
    block.sync();
    GCLFAST_LANES(i, block, 0, n) {
      Steps::ShiftRow::apply(Lane{}, pilot, i);
      // Only the linear kernel reads a norm here, and its diagonal holds them.
      pilot.side.rows[kNorm][i] = job.measures[i][i];
    }
  }
};

template <class Kernel>
struct SumRow {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const MinibatchPairs<T>& job, int64_t i) {
    const Side<T>&x = job.finish.x, &y = job.finish.y;
    const Kernel x_kernel(x.parameters), y_kernel(y.parameters);
    const T *x_shifts = x.rows[kPilotShift], *y_shifts = y.rows[kPilotShift];
    T sums[kPairSums] = {};
    GCLFAST_LANES(j, warp, 0, x.x.rows) {
      if (j == i) continue;
      add_pair(shifted(x_kernel.value(job.x.measures[i][j]), x_shifts[i], x_shifts[j]),
               shifted(y_kernel.value(job.y.measures[i][j]), y_shifts[i], y_shifts[j]), sums);
    }
    GCLFAST_UNROLL
    for (int k = 0; k < kPairSums; ++k) {
      const double sum = warp.sum(double(sums[k]));
      if (warp.rank() == 0) job.sums[k][i] = sum;
    }
  }
};

template <class Kernel>
struct GradientOfRows {
  template <class T>
  static int64_t count(const MinibatchPairGradient<T>& job) {
    return ProductTile<T>::blocks(job.gradient.rows, job.gradient.columns);
  }

  template <class T>
  GCLFAST_DEVICE static T centered(T value, const Side<T>& side, int i, int j) {
    const T *shifts = side.rows[kPilotShift], *remainders = side.rows[kRemainder];
    return shifted(shifted(value, shifts[i], shifts[j]), remainders[i], remainders[j]);
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Block, const MinibatchPairGradient<T>& job) {
    using Tile = ProductTile<T>;
    Tile tile(job.gradient.rows, job.gradient.columns);
    if (!tile.exists()) return;
    const Kernel own_kernel(job.own.parameters), other_kernel(job.other.parameters);
    const GradientCoefficients<T> weights(job.weights);
    const T scale = T(job.own.parameters[kSideScale]);
    const auto gradient_weight = [&](int i, int j) {
      const T s = job.own_measures[i][j], value = own_kernel.value(s);
      const T other = centered(other_kernel.value(job.other_measures[i][j]), job.other, i, j);
      const T result = weights.gradient_weight(centered(value, job.own, i, j), other,
                                               own_kernel.slope(s, value));
      return i == j ? T(0) : result;
    };
    const auto value = [&](int k, int i) { return scaled_value(job.own, scale, i, k); };
    T own[Tile::kOwnRows][Tile::kOwnColumns];
    Tile::for_each_own([&](int r, int c) { own[r][c] = value(tile.column(c), tile.row(r)); });
    tile.template add<Adjacent::kDepth, Adjacent::kLine>(
        0, tile.height, gradient_weight, value,
        [&](T weight, T other, int r, int c) { return weight * (own[r][c] - other); });
    const double gradient_scale = job.weights[kGradientScale] * *job.upstream;
    tile.store([&](int i, int k, T total) { job.gradient[i][k] = T(total * gradient_scale); });
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const SampleSquares<T>& job) {
  launch(context, sample_squares_kernel<T>, ProductTile<T>::blocks(job.out.rows, job.out.rows), 1,
         Block::kThreads, job);
}

template <class T>
void execute(Cuda, const Context& context, const MinibatchPairs<T>& job) {
  const Sides<MinibatchSide<T>> sides = {{job.x, job.y}, 2};
  Sides<MinibatchSide<T>> with_floor = {};
  SelectMedians<T> medians = {};
  for (const MinibatchSide<T>& side : sides.jobs) {
    const CalibrateSide<T>& pilot = side.calibrate;
    if (pilot.smallest) with_floor.add(side);
    if (pilot.median) medians.add({{pilot.side, pilot.measures, side.found}, side.median_scratch});
  }
  launch_warps<CenterColumns>(context, sides);
  launch_warps<MeasureRows>(context, sides);
  with_kernel<T, GpuMath<T>>(job.finish.kernel, [&](auto tag) {
    using Kernel = typename decltype(tag)::Type;
    launch_blocks<MeasurePairs<Kernel::kOfDistance>>(context, sides);
    launch_warps<SmallestOfRow>(context, with_floor);
    run(context, medians);
    launch_blocks<Calibrate<Kernel>>(context, sides);
    Cuda::each<SumRow<Kernel>>(context, job, job.sums.columns);
  });
  run(context, job.finish);
}

template <class T>
void execute(Cuda, const Context& context, const MinibatchPairGradients<T>& sides) {
  with_kernel<T, GpuMath<T>>(sides.jobs[0].kernel, [&](auto tag) {
    launch_blocks<GradientOfRows<typename decltype(tag)::Type>>(context, sides);
  });
}

GCLFAST_KERNEL(SampleSquares);
GCLFAST_KERNEL(MinibatchPairs);
GCLFAST_KERNEL(MinibatchPairGradients);

}  // namespace gclfast
