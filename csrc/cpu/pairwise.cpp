// The sweeps of the distance and kernel statistics visit one triangle of the tiles.
#include "common/centering.h"
#include "common/median.h"
#include "cpu/side_tile.h"

namespace gclfast::GCLFAST_ISA {
namespace {

// This holds each worker's scratch for the tiles of up to two sides.
template <class T>
class TileScratch {
 public:
  TileScratch(const Context& context, int64_t n, int64_t x_width, int64_t y_width = 0)
      : edge(tile_edge(context, n)),
        x_elements_(PairTile<T>::elements(edge, x_width)),
        storage_(context.threads, x_elements_ + PairTile<T>::elements(edge, y_width)) {}

  T* x(int worker) const { return storage_[worker]; }
  T* y(int worker) const { return storage_[worker] + x_elements_; }

  const int64_t edge;

 private:
  const int64_t x_elements_;
  const Scratch<T> storage_;
};

template <class Kernel, class T>
using TileOf = SideTile<T, Kernel::kOfDistance>;

// These are the masses of a tile's rows and columns. Without `Weighted`, they compile to nothing.
template <class T, bool Weighted>
struct Masses {
  Masses(const Tile&, const T*) {}
  GCLFAST_INLINE Vector<T> by_row(Vector<T> value, int64_t) const { return value; }
  GCLFAST_INLINE Vector<T> by_column(Vector<T> value, int64_t) const { return value; }
};

template <class T>
struct Masses<T, true> {
  const T* rows;
  const ColumnValues<T> columns;

  Masses(const Tile& tile, const T* masses) : rows(masses + tile.top), columns(tile, masses) {}
  GCLFAST_INLINE Vector<T> by_row(Vector<T> value, int64_t i) const { return value * rows[i]; }
  GCLFAST_INLINE Vector<T> by_column(Vector<T> value, int64_t j) const {
    return value * columns.at(j);
  }
};

template <class Kernel, bool Weighted, class T>
void sum_tile(const SumPairs<T>& job, const Tile& tile, TileOf<Kernel, T>& x,
              TileOf<Kernel, T>& y) {
  using V = Vector<T>;
  const Kernel x_kernel(job.x.parameters), y_kernel(job.y.parameters);
  const T *x_shifts = job.x.rows[kPilotShift], *y_shifts = job.y.rows[kPilotShift];
  const ColumnValues<T> x_column_shifts(tile, x_shifts), y_column_shifts(tile, y_shifts);
  ColumnValues<T> x_column_sums(tile), y_column_sums(tile);
  const Masses<T, Weighted> masses(tile, job.masses);
  const double orders = tile.diagonal() ? 1 : 2;
  V run_xy{}, run_xx{}, run_yy{};
  for (int64_t i = 0, width = tile.width; i < tile.height; ++i) {
    const int64_t row = tile.top + i;
    const T *x_measures = x.measures(i), *y_measures = y.measures(i);
    const T x_shift = x_shifts[row], y_shift = y_shifts[row];
    const RowLanes<T> lanes(tile, i);
    V x_sum{}, y_sum{}, xy{}, xx{}, yy{};
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      const V a = lanes.keep(
          j, shifted(x_kernel.value(load(x_measures + j)), x_shift, x_column_shifts.at(j)));
      const V b = lanes.keep(
          j, shifted(y_kernel.value(load(y_measures + j)), y_shift, y_column_shifts.at(j)));
      const V heavy_a = masses.by_column(a, j), heavy_b = masses.by_column(b, j);
      x_sum += heavy_a;
      y_sum += heavy_b;
      xy += heavy_a * b;
      xx += heavy_a * a;
      yy += heavy_b * b;
      x_column_sums.add(j, masses.by_row(a, i));
      y_column_sums.add(j, masses.by_row(b, i));
    }
    job.sums[kRowSumX][row] += sum_lanes(x_sum);
    job.sums[kRowSumY][row] += sum_lanes(y_sum);
    run_xy += masses.by_row(xy, i);
    run_xx += masses.by_row(xx, i);
    run_yy += masses.by_row(yy, i);
    if (i % 4 != 3 && i + 1 < tile.height) continue;
    job.sums[kProductXy][row] += orders * sum_lanes(run_xy);
    job.sums[kProductXx][row] += orders * sum_lanes(run_xx);
    job.sums[kProductYy][row] += orders * sum_lanes(run_yy);
    run_xy = run_xx = run_yy = V{};
    if (tile.diagonal() || !ends_run(tile, i)) continue;
    x_column_sums.flush(tile, job.sums[kRowSumX]);
    y_column_sums.flush(tile, job.sums[kRowSumY]);
  }
}

// This holds the kernel, centring and weights of one side, for the backward sweep over a tile.
template <class Kernel, class T>
struct Centering {
  const Kernel kernel;
  const GradientCoefficients<T> weights;
  const T *row_shifts, *row_remainders;
  const ColumnValues<T> shifts, remainders;

  // The tiles add minus the gradient, so the weights change sign.
  Centering(const Side<T>& side, const double* derivatives, const Tile& tile)
      : kernel(side.parameters),
        weights(derivatives, -1),
        row_shifts(side.rows[kPilotShift] + tile.top),
        row_remainders(side.rows[kRemainder] + tile.top),
        shifts(tile, side.rows[kPilotShift]),
        remainders(tile, side.rows[kRemainder]) {}

  // Centres row i's values, a vector at a time.
  GCLFAST_INLINE auto of_row(int64_t i) const {
    return
        [this, shift = row_shifts[i], remainder = row_remainders[i]](Vector<T> value, int64_t j) {
          return shifted(shifted(value, shift, shifts.at(j)), remainder, remainders.at(j));
        };
  }
};

template <class Kernel, bool Weighted, class T>
void add_tile_gradients(const PairGradients<T>& job, const Tile& tile, TileOf<Kernel, T>& x,
                        TileOf<Kernel, T>& y) {
  using V = Vector<T>;
  const Centering<Kernel, T> of_x(job.x, job.weights[0], tile), of_y(job.y, job.weights[1], tile);
  const Masses<T, Weighted> masses(tile, job.masses);
  for (int64_t i = 0, width = tile.width; i < tile.height; ++i) {
    T *x_row = x.measures(i), *y_row = y.measures(i);
    const RowLanes<T> lanes(tile, i);
    const auto x_centered = of_x.of_row(i), y_centered = of_y.of_row(i);
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      const V s = load(x_row + j), t = load(y_row + j);
      const V x_value = of_x.kernel.value(s), y_value = of_y.kernel.value(t);
      const V a = x_centered(x_value, j), b = y_centered(y_value, j);
      const V x_slope = masses.by_column(masses.by_row(of_x.kernel.slope(s, x_value), i), j);
      const V y_slope = masses.by_column(masses.by_row(of_y.kernel.slope(t, y_value), i), j);
      store(x_row + j, lanes.keep(j, of_x.weights.gradient_weight(a, b, x_slope)));
      store(y_row + j, lanes.keep(j, of_y.weights.gradient_weight(b, a, y_slope)));
    }
    if (job.x_gradient.data) x.take_weights(i, x_row, job.x_gradient);
    if (job.y_gradient.data) y.take_weights(i, y_row, job.y_gradient);
  }
  if (job.x_gradient.data) x.finish_gradient(job.x_gradient);
  if (job.y_gradient.data) y.finish_gradient(job.y_gradient);
}

// Calls visit(kernel tag, tile, x's tile, y's tile) over one triangle.
template <class T, class Visit>
void sweep_sides(const Context& context, const Side<T>& x, const Side<T>& y, PairKernel kernel,
                 const Visit& visit) {
  const TileScratch<T> scratch(context, x.x.rows, x.x.columns, y.x.columns);
  with_kernel<T, VectorMath<T>>(kernel, [&](auto tag) {
    using Kernel = typename decltype(tag)::Type;
    for_each_tile(context, x.x.rows, scratch.edge, [&](const Tile& tile, int worker) {
      TileOf<Kernel, T> x_tile(scratch.x(worker), scratch.edge, tile, x);
      TileOf<Kernel, T> y_tile(scratch.y(worker), scratch.edge, tile, y);
      visit(tag, tile, x_tile, y_tile);
    });
  });
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const SumPairs<T>& job) {
  sweep_sides(context, job.x, job.y, job.kernel, [&](auto tag, const Tile& tile, auto& x, auto& y) {
    using Kernel = typename decltype(tag)::Type;
    job.masses ? sum_tile<Kernel, true>(job, tile, x, y) : sum_tile<Kernel, false>(job, tile, x, y);
  });
}

template <class T>
void execute(Cpu, const Context& context, const PairGradients<T>& job) {
  sweep_sides(context, job.x, job.y, job.kernel, [&](auto tag, const Tile& tile, auto& x, auto& y) {
    using Kernel = typename decltype(tag)::Type;
    job.masses ? add_tile_gradients<Kernel, true>(job, tile, x, y)
               : add_tile_gradients<Kernel, false>(job, tile, x, y);
  });
}

template <class T>
void execute(Cpu, const Context& context, const SmallestSquares<T>& job) {
  const int64_t n = job.side.x.rows;
  const TileScratch<T> scratch(context, n, job.side.x.columns);
  for_each_tile(context, n, scratch.edge, [&](const Tile& tile, int worker) {
    SideTile<T, true> side(scratch.x(worker), scratch.edge, tile, job.side);
    for (int64_t i = 0; i < tile.height; ++i) {
      const T* squares = side.measures(i);
      const RowLanes<T> lanes(tile, i);
      T& smallest = job.smallest[tile.top + i];
      Vector<T> least = splat(smallest);
      for (int64_t j = 0; j < tile.width; j += kLanes<T>) {
        least = lesser(least, lanes.keep(j, load(squares + j), smallest));
      }
      smallest = -max_lanes(-least);
    }
  });
}

template <class T>
void execute(Cpu, const Context& context, const KernelPanel<T>& job) {
  const int64_t n = job.side.x.rows;
  const TileScratch<T> scratch(context, 4 * n, job.side.x.columns);
  const int64_t edge = scratch.edge, across = ceil_div(n, edge);
  with_kernel<T, VectorMath<T>>(job.kernel, [&](auto tag) {
    using Kernel = typename decltype(tag)::Type;
    parallel_for(context, ceil_div(job.out.rows, edge) * across, [&](int64_t task, int worker) {
      const int64_t top = task / across * edge, left = task % across * edge;
      const Tile tile = {job.first_row + top, left, lesser(edge, job.out.rows - top),
                         lesser(edge, n - left)};
      TileOf<Kernel, T> side(scratch.x(worker), edge, tile, job.side);
      for (int64_t i = 0; i < tile.height; ++i) {
        T* row = side.measures(i);
        if (!job.squares) {
          const Kernel kernel(job.side.parameters);
          for (int64_t j = 0; j < tile.width; j += kLanes<T>)
            store(row + j, kernel.value(load(row + j)));
        }
        memcpy(job.out[top + i] + left, row, tile.width * sizeof(T));
      }
    });
  });
}

GCLFAST_KERNEL(PrepareSide);
GCLFAST_KERNEL(CalibrateSide);
GCLFAST_KERNEL(RepairMedian);
GCLFAST_KERNEL(KernelPanel);
GCLFAST_KERNEL(SmallestSquares);
GCLFAST_KERNEL(SumPairs);
GCLFAST_KERNEL(FinishPairs);
GCLFAST_KERNEL(PairGradients);
GCLFAST_KERNEL(ScaleGradient);

}  // namespace gclfast::GCLFAST_ISA
