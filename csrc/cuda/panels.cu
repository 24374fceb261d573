// The epilogues of cuBLAS's panels of inner products: distance, kernel, centring and reduction.
#include "common/contrast.h"
#include "cuda/device.cuh"
#include "cuda/jobs.h"

namespace gclfast {

// Up to this width each lane handles its own near pair; beyond it the warp takes them in turn.
constexpr int64_t kWidestForOneLane = 8;

// One lane's entry of a panel. Lanes past the panel's edge shadow its last column and are no pair.
struct Entry {
  int64_t row, column;  // In the panel.
  int64_t i, j;         // In the data.
  bool exists, is_pair;

  template <class T>
  GCLFAST_DEVICE Entry(const Panel<T>& panel, int64_t panel_row, int64_t panel_column)
      : row(panel_row),
        column(lesser(panel_column, panel.values.columns - 1)),
        i(panel.top + row),
        j(panel.left + column),
        exists(panel_column == column),
        is_pair(exists && i != j) {}
};

template <class T>
int64_t tile_count(const Panel<T>& panel) {
  return ceil_div(panel.values.rows, kPanelTileRows) *
         ceil_div(panel.values.columns, kPanelTileColumns);
}

// Calls visit(entry, values) on all lanes for each row of a tile, and sums the K values that it
// sets along the tile's rows and columns.
template <int K, class T, class Visit>
GCLFAST_DEVICE void sum_tile(const Panel<T>& panel, const PanelPartials& partials, int64_t tile,
                             Visit visit) {
  static_assert(kPanelTileRows == kWarpSize, "lane r keeps the sums of row r");
  const int64_t height = panel.values.rows, width = panel.values.columns;
  const int64_t tiles_across = ceil_div(width, kPanelTileColumns);
  const int64_t down = tile / tiles_across, across = tile % tiles_across;
  const int64_t top = down * kPanelTileRows, end = lesser(width, (across + 1) * kPanelTileColumns);
  const int rows = int(lesser(height - top, +kPanelTileRows)), lane = Warp::rank();
  double row_sums[K] = {};
  for (int64_t first = across * kPanelTileColumns; first < end; first += kWarpSize) {
    T column_sums[K] = {};
    for (int r = 0; r < rows; ++r) {
      T values[K];
      visit(Entry(panel, top + r, first + lane), values);
      GCLFAST_UNROLL
      for (int k = 0; k < K; ++k) {
        column_sums[k] += values[k];
        const T sum = Warp::sum(values[k]);
        if (lane == r) row_sums[k] += sum;
      }
    }
    GCLFAST_UNROLL
    for (int k = 0; k < K; ++k) {
      if (first + lane < end) partials.columns[down][k * width + first + lane] = column_sums[k];
    }
  }
  GCLFAST_UNROLL
  for (int k = 0; k < K; ++k) {
    if (lane < rows) partials.rows[across][k * height + top + lane] = row_sums[k];
  }
}

// The measure of each lane's pair. `near` marks those that had to be recomputed.
template <bool OfDistance, class T>
GCLFAST_DEVICE T measure(const Side<T>& side, const Panel<T>& panel, const Entry& entry,
                         unsigned& near) {
  near = 0;
  const T product = entry.exists ? panel.values[entry.row][entry.column] : T(0);
  if constexpr (!OfDistance) {
    return product;
  } else {
    const T norms = side.rows[kNorm][entry.i] + side.rows[kNorm][entry.j];
    T square = entry.is_pair ? expanded_square(norms, product) : T(0);
    const bool close = entry.is_pair && shortfall(norms, square) > 0;
    if (close) square = 0;
    near = Warp::vote(close && side.ids[entry.i] != side.ids[entry.j]);
    const T scale = T(side.parameters[kSideScale]);
    if (side.x.columns <= kWidestForOneLane) {
      if (!(near >> Warp::rank() & 1)) return square;
      return direct_square(Lane{}, side.x[entry.i], side.x[entry.j], side.x.columns, scale);
    }
    for (unsigned left = near; left; left &= left - 1) {
      const int lane = __ffs(left) - 1;
      const T* other = side.x[Warp::from_lane(entry.j, lane)];
      const T exact = direct_square(Warp{}, side.x[entry.i], other, side.x.columns, scale);
      if (lane == Warp::rank()) square = exact;
    }
    return square;
  }
}

struct SquarePanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelSquares<T>& job, int64_t index) {
    const int64_t across = ceil_div(job.panel.values.columns, kWarpSize);
    const Entry entry(job.panel, index / across, index % across * kWarpSize + Warp::rank());
    unsigned near;
    const T square = measure<true>(job.side, job.panel, entry, near);
    if (entry.exists) job.panel.values[entry.row][entry.column] = square;
  }
};

template <class T>
GCLFAST_DEVICE T shifted_by(T value, const T* shifts, const Entry& entry) {
  return shifted(value, shifts[entry.i], shifts[entry.j]);
}

template <class Kernel>
struct SumPanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelSums<T>& job, int64_t tile) {
    const Kernel x_kernel(job.x.parameters), y_kernel(job.y.parameters);
    T xy = 0, xx = 0, yy = 0;
    sum_tile<2>(job.x_panel, job.partials, tile, [&](const Entry& entry, T* values) {
      unsigned near;
      const T s = measure<Kernel::kOfDistance>(job.x, job.x_panel, entry, near);
      const T t = measure<Kernel::kOfDistance>(job.y, job.y_panel, entry, near);
      const T a = entry.is_pair ? shifted_by(x_kernel.value(s), job.x.rows[kPilotShift], entry) : 0;
      const T b = entry.is_pair ? shifted_by(y_kernel.value(t), job.y.rows[kPilotShift], entry) : 0;
      const T orders = entry.column < job.x_panel.values.rows ? 1 : 2;
      xy += orders * a * b;
      xx += orders * a * a;
      yy += orders * b * b;
      values[0] = a;
      values[1] = b;
    });
    const double sums[] = {Warp::sum<double>(xy), Warp::sum<double>(xx), Warp::sum<double>(yy)};
    if (Warp::rank() != 0) return;
    for (int k = 0; k < 3; ++k) job.products[tile][k] = sums[k];
  }
};

template <class Kernel>
struct PullPanel {
  template <class T>
  GCLFAST_DEVICE static T centered(T value, const Side<T>& side, const Entry& entry) {
    return shifted_by(shifted_by(value, side.rows[kPilotShift], entry), side.rows[kRemainder],
                      entry);
  }

  // Stores a pull, and returns what the matrix product will see of it.
  template <class T>
  GCLFAST_DEVICE static T store(T pull, const Panel<T>& panel, const Entry& entry, unsigned near,
                                int32_t* near_row) {
    if (!entry.is_pair) pull = 0;
    if (entry.exists) panel.values[entry.row][entry.column] = pull;
    if (Warp::rank() == 0) near_row[entry.column / kWarpSize] = int32_t(near);
    return near >> Warp::rank() & 1 ? T(0) : pull;
  }

  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelPulls<T>& job, int64_t tile) {
    const Kernel x_kernel(job.x.parameters), y_kernel(job.y.parameters);
    const PullWeights<T> x_weights(job.weights[0]), y_weights(job.weights[1]);
    sum_tile<2>(job.x_panel, job.partials, tile, [&](const Entry& entry, T* values) {
      unsigned x_near, y_near;
      const T s = measure<Kernel::kOfDistance>(job.x, job.x_panel, entry, x_near);
      const T t = measure<Kernel::kOfDistance>(job.y, job.y_panel, entry, y_near);
      const T x_value = x_kernel.value(s), y_value = y_kernel.value(t);
      const T a = centered(x_value, job.x, entry), b = centered(y_value, job.y, entry);
      values[0] = store(x_weights.pull(a, b, x_kernel.slope(s, x_value)), job.x_panel, entry,
                        x_near, job.near[entry.row]);
      values[1] = store(y_weights.pull(b, a, y_kernel.slope(t, y_value)), job.y_panel, entry,
                        y_near, job.near[job.x_panel.values.rows + entry.row]);
    });
  }
};

// Adds to row i of the gradient the pulls of the rows first + lane, for the lanes marked in `near`.
template <class T>
GCLFAST_DEVICE void pull_directly(const NearPulls<T>& job, int64_t i, int64_t first, unsigned near,
                                  T pull) {
  const int64_t width = job.gradient.columns;
  const T *own = job.side.x[i], scale = T(job.side.parameters[kSideScale]);
  const auto difference = [&](int lane, int64_t k) {
    return (own[k] - job.side.x[first + lane][k]) * scale;
  };
  if (width <= kWidestForOneLane) {
    for (int64_t k = 0; k < width; ++k) {
      const T sum = Warp::sum(near >> Warp::rank() & 1 ? pull * difference(Warp::rank(), k) : T(0));
      if (Warp::rank() == 0) job.gradient[i][k] += sum;
    }
    return;
  }
  for (int64_t start = 0; start < width; start += kWarpSize) {
    const int64_t k = lesser(start + Warp::rank(), width - 1);
    T sum = 0;
    for (unsigned left = near; left; left &= left - 1) {
      const int lane = __ffs(left) - 1;
      sum += Warp::from_lane(pull, lane) * difference(lane, k);
    }
    if (start + Warp::rank() < width) job.gradient[i][k] += sum;
  }
}

// In each of these two steps, a row of the gradient belongs to one warp.
struct PullNearRow {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const NearPulls<T>& job, int64_t row) {
    const Panel<T>& panel = job.panel;
    for (int64_t first = 0; first < job.near.columns; first += kWarpSize) {
      const int64_t index = first + Warp::rank();
      const unsigned word = index < job.near.columns ? unsigned(job.near[row][index]) : 0;
      for (unsigned left = Warp::vote(word != 0); left; left &= left - 1) {
        const unsigned near = Warp::from_lane(word, __ffs(left) - 1);
        const int64_t column = (first + __ffs(left) - 1) * kWarpSize;
        const T pull = near >> Warp::rank() & 1 ? panel.values[row][column + Warp::rank()] : T(0);
        pull_directly(job, panel.top + row, panel.left + column, near, pull);
      }
    }
  }
};

struct PullNearColumn {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const NearPulls<T>& job, int64_t column) {
    const Panel<T>& panel = job.panel;
    for (int64_t first = 0; first < job.near.rows; first += kWarpSize) {
      const int64_t row = first + Warp::rank();
      const bool mine = row < job.near.rows &&
                        (unsigned(job.near[row][column / kWarpSize]) >> column % kWarpSize & 1);
      const T pull = mine ? taken(panel.values[row][column]) : T(0);
      const unsigned near = Warp::vote(mine);
      if (near && column >= job.near.rows)
        pull_directly(job, panel.left + column, panel.top + first, near, pull);
    }
  }
};

template <class T>
GCLFAST_DEVICE T logit_of(const Contrast<T>& views, const Panel<T>& panel, const Entry& entry) {
  if (!entry.is_pair) return T(2 * kNoLogit);
  return contrast_logit(panel.values[entry.row][entry.column], T(views.inverse_temperature),
                        T(views.x.rows[kTerm][entry.i]), T(views.y.rows[kTerm][entry.j]));
}

// Takes one row of the panel into x's softmax sums, or one column into y's.
template <bool OfRow>
struct MassOfLine {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelContrastSums<T>& job, int64_t line) {
    const Panel<T>& panel = job.panel;
    const auto logit = [&](int64_t k) {
      return logit_of(job.views, panel, Entry(panel, OfRow ? line : k, OfRow ? k : line));
    };
    const Matrix<double> rows = OfRow ? job.views.x.rows : job.views.y.rows;
    const int64_t i = line + (OfRow ? panel.top : panel.left);
    const int64_t length = OfRow ? panel.values.columns : panel.values.rows;
    T peak = T(rows[kPeak][i]);
    GCLFAST_LANES(k, warp, 0, length) peak = greater(peak, logit(k));
    peak = T(warp.max(peak));
    double mass = 0;
    GCLFAST_LANES(k, warp, 0, length) mass += ScalarMath::exponential(logit(k) - peak).value();
    mass = warp.sum(mass);
    if (warp.rank() == 0) add_mass(rows, i, peak, mass);
  }
};

struct PullContrastPanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelContrastPulls<T>& job, int64_t tile) {
    const Contrast<T>& views = job.views;
    sum_tile<1>(job.panel, job.partials, tile, [&](const Entry& entry, T* values) {
      values[0] = contrast_pull<ScalarMath>(logit_of(views, job.panel, entry),
                                            T(views.x.rows[kPeak][entry.i]),
                                            T(views.y.rows[kPeak][entry.j]));
      if (entry.exists) job.panel.values[entry.row][entry.column] = values[0];
    });
  }
};

template <class T>
void execute(Cuda, const Context& context, const PanelSquares<T>& job) {
  const Matrix<T> values = job.panel.values;
  Cuda::each<SquarePanel>(context, job, values.rows * ceil_div(values.columns, kWarpSize));
}

template <class T>
void execute(Cuda, const Context& context, const PanelSums<T>& job) {
  with_kernel<T, ScalarMath>(job.kernel, [&](auto tag) {
    Cuda::each<SumPanel<typename decltype(tag)::Type>>(context, job, tile_count(job.x_panel));
  });
}

template <class T>
void execute(Cuda, const Context& context, const PanelPulls<T>& job) {
  with_kernel<T, ScalarMath>(job.kernel, [&](auto tag) {
    Cuda::each<PullPanel<typename decltype(tag)::Type>>(context, job, tile_count(job.x_panel));
  });
}

template <class T>
void execute(Cuda, const Context& context, const NearPulls<T>& job) {
  Cuda::each<PullNearRow>(context, job, job.near.rows);
  Cuda::each<PullNearColumn>(context, job, job.panel.values.columns);
}

template <class T>
void execute(Cuda, const Context& context, const PanelContrastSums<T>& job) {
  Cuda::each<MassOfLine<true>>(context, job, job.panel.values.rows);
  Cuda::each<MassOfLine<false>>(context, job, job.panel.values.columns);
}

template <class T>
void execute(Cuda, const Context& context, const PanelContrastPulls<T>& job) {
  Cuda::each<PullContrastPanel>(context, job, tile_count(job.panel));
}

GCLFAST_KERNEL(PanelSquares);
GCLFAST_KERNEL(PanelSums);
GCLFAST_KERNEL(PanelPulls);
GCLFAST_KERNEL(NearPulls);
GCLFAST_KERNEL(PanelContrastSums);
GCLFAST_KERNEL(PanelContrastPulls);

}  // namespace gclfast
