// In the sweeps over narrow inputs, a thread keeps its row in registers, and the other rows pass
// through shared memory. Distances come from direct differences, so no pair needs repair.
//
// A sweep defines the kValues numbers that describe a row, and what to do with two such rows.
#include <type_traits>

#include "common/info_nce.h"
#include "cuda/jobs.h"
#include "cuda/math.cuh"

namespace gclfast {

constexpr int kRowsPerBlock = 128, kTileRows = 32;

// One thread's results go to this column.
struct Column {
  Matrix<double> out;
  int64_t first_row, column;

  GCLFAST_DEVICE double& operator[](int64_t k) const { return out[first_row + k][column]; }
};

template <class Sweep, class Job>
static __global__ void __launch_bounds__(kRowsPerBlock, 1) narrow_kernel(Job job, Share share) {
  using T = typename Sweep::Real;
  struct alignas(16) Row {
    T values[Sweep::kValues];
  };
  __shared__ Row tile[kTileRows];
  const Matrix<double> out = job.results.out;
  const int64_t n = out.columns, splits = int64_t(gridDim.y) * share.count;
  const int64_t split = int64_t(blockIdx.y) * share.count + share.index;
  const int64_t i = int64_t(blockIdx.x) * kRowsPerBlock + threadIdx.x;
  const int64_t others = Sweep::others(job), end = others * (split + 1) / splits;
  const Column results = {out, blockIdx.y * (out.rows / gridDim.y), i};

  // Threads past the last row only help to fill the tiles.
  T own[Sweep::kValues];
  GCLFAST_UNROLL
  for (int k = 0; k < Sweep::kValues; ++k) own[k] = Sweep::value(job, true, lesser(i, n - 1), k);
  Sweep sweep(job);
  int tiles = 0;
  for (int64_t first = others * split / splits; first < end; first += kTileRows) {
    const int count = int(lesser<int64_t>(kTileRows, end - first));
    for (int slot = threadIdx.x; slot < count * Sweep::kValues; slot += kRowsPerBlock) {
      const int row = slot / Sweep::kValues, k = slot % Sweep::kValues;
      tile[row].values[k] = Sweep::value(job, false, first + row, k);
    }
    __syncthreads();  // The tile is full.
    if (i < n) {
      for (int row = 0; row < count; ++row) {
        if (first + row != i) sweep.visit(own, tile[row].values);
      }
      if (++tiles % Sweep::kTilesPerFlush == 0) sweep.flush(job, results);
    }
    __syncthreads();  // The tile is free.
  }
  // An empty range is flushed too, since the log of its sum of exponentials is not 0.
  if (i < n) sweep.flush(job, results);
}

// A row is x and y, each scaled and padded to Width, then their shifts and remainders.
template <class T, class Kernel, int Width>
struct PairSweep {
  using Real = T;
  enum {
    kX = 0,
    kY = Width,
    kShifts = 2 * Width,
    kRemainders = kShifts + 2,
    kValues = kShifts + 4
  };

  const Kernel x_kernel, y_kernel;

  template <class Job>
  GCLFAST_DEVICE explicit PairSweep(const Job& job)
      : x_kernel(job.x.parameters), y_kernel(job.y.parameters) {}

  template <class Job>
  GCLFAST_DEVICE static int64_t others(const Job& job) {
    return job.x.x.rows;
  }

  GCLFAST_DEVICE static T scaled(const Side<T>& side, int64_t i, int k) {
    return scaled_value(side, T(side.parameters[kSideScale]), i, k);
  }

  template <class Job>
  GCLFAST_DEVICE static T value(const Job& job, bool, int64_t i, int k) {
    if (k < kY) return scaled(job.x, i, k);
    if (k < kShifts) return scaled(job.y, i, k - kY);
    const int row = k < kRemainders ? kPilotShift : kRemainder;
    return k % 2 ? job.y.rows[row][i] : job.x.rows[row][i];
  }

  GCLFAST_DEVICE static T square(const T* own, const T* other) {
    T sum = 0;
    GCLFAST_UNROLL
    for (int k = 0; k < Width; ++k) sum += (own[k] - other[k]) * (own[k] - other[k]);
    return sum;
  }
};

template <class T, class Kernel, int Width>
struct SumSweep : PairSweep<T, Kernel, Width> {
  using Base = PairSweep<T, Kernel, Width>;
  static constexpr int kTilesPerFlush = 1;
  T sums[kPairSums] = {};

  GCLFAST_DEVICE explicit SumSweep(const NarrowSums<T>& job) : Base(job) {}

  GCLFAST_DEVICE void visit(const T* own, const T* other) {
    constexpr int kY = Base::kY, kShifts = Base::kShifts;
    const T x_value = this->x_kernel.value(Base::square(own, other));
    const T y_value = this->y_kernel.value(Base::square(own + kY, other + kY));
    add_pair(shifted(x_value, own[kShifts], other[kShifts]),
             shifted(y_value, own[kShifts + 1], other[kShifts + 1]), sums);
  }

  GCLFAST_DEVICE void flush(const NarrowSums<T>&, Column results) {
    GCLFAST_UNROLL
    for (int k = 0; k < kPairSums; ++k) results[k] += taken(sums[k]);
  }
};

template <class T, class Kernel, int Width>
struct GradientSweep : PairSweep<T, Kernel, Width> {
  using Base = PairSweep<T, Kernel, Width>;
  static constexpr int kTilesPerFlush = 8;
  const GradientCoefficients<T> x_weights, y_weights;
  T sums[2 * Width] = {};

  GCLFAST_DEVICE explicit GradientSweep(const NarrowGradients<T>& job)
      : Base(job), x_weights(job.weights[0]), y_weights(job.weights[1]) {}

  GCLFAST_DEVICE static T centered(T value, const T* own, const T* other, int side) {
    const int shift = Base::kShifts + side, remainder = Base::kRemainders + side;
    return shifted(shifted(value, own[shift], other[shift]), own[remainder], other[remainder]);
  }

  GCLFAST_DEVICE void visit(const T* own, const T* other) {
    const T s = Base::square(own, other), t = Base::square(own + Base::kY, other + Base::kY);
    const T x_value = this->x_kernel.value(s), y_value = this->y_kernel.value(t);
    const T a = centered(x_value, own, other, 0), b = centered(y_value, own, other, 1);
    const T x_weight = x_weights.gradient_weight(a, b, this->x_kernel.slope(s, x_value));
    const T y_weight = y_weights.gradient_weight(b, a, this->y_kernel.slope(t, y_value));
    GCLFAST_UNROLL
    for (int k = 0; k < 2 * Width; ++k)
      sums[k] += (k < Width ? x_weight : y_weight) * (own[k] - other[k]);
  }

  GCLFAST_DEVICE void flush(const NarrowGradients<T>& job, Column results) {
    const int64_t p = job.x.x.columns, q = job.y.x.columns;
    GCLFAST_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (k < p) results[k] += taken(sums[k]);
      if (k < q) results[p + k] += taken(sums[Width + k]);
    }
  }
};

// A row is its offsets, padded to Width, then its term, its maximum logit and its weight. Own rows
// are x's.
template <class T, int Width>
struct InfoNceSweep {
  using Real = T;
  enum { kTermSlot = Width, kMaxSlot, kWeightSlot, kValues };

  const T scale;

  GCLFAST_DEVICE explicit InfoNceSweep(const InfoNceViews<T>& views) : scale(T(views.scale())) {}

  template <class Job>
  GCLFAST_DEVICE static int64_t others(const Job& job) {
    return job.views.y.x.rows;
  }

  GCLFAST_DEVICE static T of_view(const InfoNceView<T>& view, int64_t i, int k) {
    if (k >= Width) return T(view.rows[k == kTermSlot ? kTerm : kMaxLogit][i]);
    return k < view.x.columns ? view.offsets[i][k] : T(0);
  }

  template <class Job>
  GCLFAST_DEVICE static T value(const Job& job, bool own, int64_t i, int k) {
    if constexpr (std::is_same_v<Job, NarrowInfoNceGradients<T>>) {
      if (k == kWeightSlot) return job.weights[i];
    }
    return own ? of_view(job.views.x, i, k) : of_view(job.views.y, i, k);
  }

  GCLFAST_DEVICE T logit(const T* own, const T* other) const {
    T product = 0;
    GCLFAST_UNROLL
    for (int k = 0; k < Width; ++k) product += own[k] * other[k];
    return info_nce_logit(product, scale, own[kTermSlot], other[kTermSlot]);
  }
};

template <class T, int Width>
struct ExpSumSweep : InfoNceSweep<T, Width> {
  using Base = InfoNceSweep<T, Width>;
  static constexpr int kTilesPerFlush = 1 << 30;
  T maximum = T(kNoLogit);
  double exp_sum = 0;

  GCLFAST_DEVICE explicit ExpSumSweep(const NarrowInfoNceSums<T>& job) : Base(job.views) {}

  GCLFAST_DEVICE void visit(const T* own, const T* other) {
    const T logit = this->logit(own, other);
    if (logit > maximum) {
      exp_sum *= softmax_term(maximum, logit);
      maximum = logit;
    }
    exp_sum += softmax_term(logit, maximum);
  }

  GCLFAST_DEVICE void flush(const NarrowInfoNceSums<T>&, Column results) {
    results[0] = maximum + log(exp_sum);
  }
};

template <class T, int Width>
struct InfoNceGradientSweep : InfoNceSweep<T, Width> {
  using Base = InfoNceSweep<T, Width>;
  static constexpr int kTilesPerFlush = 2;
  T sums[Width] = {}, total = 0;

  GCLFAST_DEVICE explicit InfoNceGradientSweep(const NarrowInfoNceGradients<T>& job)
      : Base(job.views) {}

  GCLFAST_DEVICE void visit(const T* own, const T* other) {
    const T gradient_weight = info_nce_weight<SoftmaxMath>(
        this->logit(own, other), own[Base::kMaxSlot], other[Base::kMaxSlot], own[Base::kWeightSlot],
        other[Base::kWeightSlot]);
    total += gradient_weight;
    GCLFAST_UNROLL
    for (int k = 0; k < Width; ++k) sums[k] += gradient_weight * other[k];
  }

  GCLFAST_DEVICE void flush(const NarrowInfoNceGradients<T>& job, Column results) {
    const int64_t width = job.views.x.x.columns;
    GCLFAST_UNROLL
    for (int k = 0; k < Width; ++k) {
      if (k < width) results[k] += taken(sums[k]);
    }
    results[width] += taken(total);
  }
};

template <class Sweep, class Job>
void launch_sweep(const Context& context, const Job& job) {
  launch(context, narrow_kernel<Sweep, Job>, ceil_div(job.results.out.columns, kRowsPerBlock),
         job.results.splits, kRowsPerBlock, job, context.share);
}

constexpr int kVeryNarrow = 4;

template <template <class, class, int> class Sweep, template <class> class Job, class T>
void sweep_pairs(const Context& context, const Job<T>& job) {
  with_kernel<T, GpuMath<T>>(job.kernel, [&](auto tag) {
    using Kernel = typename decltype(tag)::Type;
    if constexpr (!Kernel::kOfDistance) {
      throw std::invalid_argument("the linear kernel has no narrow sweep");
    } else if (greater(job.x.x.columns, job.y.x.columns) <= kVeryNarrow) {
      launch_sweep<Sweep<T, Kernel, kVeryNarrow>>(context, job);
    } else {
      launch_sweep<Sweep<T, Kernel, kNarrowBytes / sizeof(T)>>(context, job);
    }
  });
}

template <class T>
void execute(Cuda, const Context& context, const NarrowSums<T>& job) {
  sweep_pairs<SumSweep>(context, job);
}

template <class T>
void execute(Cuda, const Context& context, const NarrowGradients<T>& job) {
  sweep_pairs<GradientSweep>(context, job);
}

template <class T>
void execute(Cuda, const Context& context, const NarrowInfoNceSums<T>& job) {
  launch_sweep<ExpSumSweep<T, kNarrowBytes / sizeof(T)>>(context, job);
}

template <class T>
void execute(Cuda, const Context& context, const NarrowInfoNceGradients<T>& job) {
  launch_sweep<InfoNceGradientSweep<T, kNarrowBytes / sizeof(T)>>(context, job);
}

GCLFAST_KERNEL(NarrowSums);
GCLFAST_KERNEL(NarrowGradients);
GCLFAST_KERNEL(NarrowInfoNceSums);
GCLFAST_KERNEL(NarrowInfoNceGradients);

}  // namespace gclfast
