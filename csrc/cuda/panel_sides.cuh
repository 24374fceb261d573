// An epilogue has two ways to get one input's measures, and to hand on its gradient weights.
#pragma once

#include <utility>

#include "cuda/math.cuh"
#include "cuda/near.cuh"

namespace gclfast {

// This source takes the measures from a panel of inner products.
template <class T, bool OfDistance>
struct FromProducts {
  const PanelTile<T>& tile;
  const Side<T>& side;
  const Matrix<T>& products;
  LineValues<T> norms;
  StepValues<T> measures;
  unsigned near = 0;

  GCLFAST_DEVICE FromProducts(const PanelTile<T>& of_panel, const Side<T>& input,
                              const Matrix<T>& values)
      : tile(of_panel), side(input), products(values) {
    if constexpr (OfDistance) norms.read(tile, side.rows[kNorm], side.rows[kNorm]);
  }

  // This is apart from `prepare`, so that the loads of both inputs are in flight together.
  GCLFAST_DEVICE void load(int step) { tile.load(products, step, measures); }

  // Entries that are no pairs get any value.
  GCLFAST_DEVICE void prepare([[maybe_unused]] int step) {
    if constexpr (OfDistance) {
      T worst = 0;
      for_each_in_step<T>([&](int r, int c) {
        if (c == 0) norms.start_row(step + r);
        const T both = norms.row + norms.columns[c];
        measures[r][c] = expanded_square(both, measures[r][c]);
        worst = fmax(worst, shortfall(both, measures[r][c]));
      });
      near = 0;
      if (__builtin_expect(Warp::vote(worst > 0) == 0, true)) return;
      const PanelTile<T> cold = tile.afresh();
      if (settle_equal_rows(cold, step)) return;
      near = repair_step(cold, side, products, step);
      cold.load(products, step, measures);
    }
  }

  // Equal rows are common, as among one-hot labels, and need no arithmetic. Returns whether all of
  // the step's near pairs were such rows.
  GCLFAST_DEVICE bool settle_equal_rows(const PanelTile<T>& cold, int step) {
    int64_t row_id = 0, column_ids[kLaneColumns] = {};
    bool differ = false;
    for_each_in_step<T>([&](int r, int c) {
      if (c == 0) norms.start_row(step + r);
      if (c == 0) row_id = side.ids[cold.data_row(step + r)];
      if (r == 0) column_ids[c] = side.ids[cold.data_column(c)];
      const bool close = shortfall(norms.row + norms.columns[c], measures[r][c]) > 0;
      differ |= close & (row_id != column_ids[c]);
      if (close) measures[r][c] = 0;
    });
    return !Warp::vote(differ);
  }

  GCLFAST_DEVICE void start_row(int) {}
  GCLFAST_DEVICE T measure(int r, int c) const { return measures[r][c]; }

  // Stores the gradient weights for cuBLAS, and sums those that it will see.
  struct WeightSink {
    LineSums<T> sums;
    LaneRow<T> row;
    unsigned near_steps = 0;

    GCLFAST_DEVICE WeightSink(const PanelTile<T>& tile, const GradientSide<T>& job) {
      sums.aim(tile, job.partials, 0, 1);
    }

    GCLFAST_DEVICE void take(const FromProducts& source, bool wanted, int step, int r, int c,
                             T gradient_weight) {
      row[c] = gradient_weight;
      sums.add(r, c, has_entry(source.near, r, c) ? T(0) : gradient_weight);
      if (wanted && c == kLaneColumns - 1) {
        LaneRow<T>::at(source.tile.entry(source.products, step + r)) = row;
      }
    }

    GCLFAST_DEVICE void finish_step(const FromProducts& source, const GradientSide<T>& job,
                                    int step) {
      const PanelTile<T>& tile = source.tile;
      sums.finish_step(step);
      if (!Warp::vote(source.near)) return;
      near_steps |= 1u << step / kStepRows<T>;
      job.near_pairs[(tile.top + step) / kStepRows<T>][tile.column / kLaneColumns] = source.near;
    }

    GCLFAST_DEVICE void finish_tile(const PanelTile<T>& tile, const GradientSide<T>& job) const {
      sums.finish_tile();
      if (Warp::rank() == 0) job.near_steps[tile.down][tile.across] = near_steps;
    }
  };
};

// This source takes the measures from the differences of very narrow rows, among which near pairs
// are common.
template <class T>
struct FromDifferences {
  LineValues<T> values[kDirectColumns<T>];

  GCLFAST_DEVICE FromDifferences(const PanelTile<T>& tile, const Side<T>& side, const Matrix<T>&) {
    const T scale = T(side.parameters[kSideScale]);
    for_each_column([&](int k) {
      const auto value = [&](int64_t i) { return scaled_value(side, scale, i, k); };
      values[k].fill(tile, value, value);
    });
  }

  template <class Visit>
  GCLFAST_DEVICE static void for_each_column(Visit visit) {
    for_each_entry<1, kDirectColumns<T>>([&](int, int k) { visit(k); });
  }

  GCLFAST_DEVICE void load(int) {}
  GCLFAST_DEVICE void prepare(int) {}
  GCLFAST_DEVICE void start_row(int in_tile) {
    for_each_column([&](int k) { values[k].start_row(in_tile); });
  }

  GCLFAST_DEVICE T difference(int k, int c) const { return values[k].row - values[k].columns[c]; }
  GCLFAST_DEVICE T measure(int, int c) const {
    T sum = 0;
    for_each_column([&](int k) { sum += difference(k, c) * difference(k, c); });
    return sum;
  }

  // Sums the gradient itself.
  struct WeightSink {
    LineSums<T> sums[kDirectColumns<T>];

    GCLFAST_DEVICE WeightSink(const PanelTile<T>& tile, const GradientSide<T>& job) {
      for_each_column([&](int k) { sums[k].aim(tile, job.partials, k, kDirectColumns<T>); });
    }

    GCLFAST_DEVICE void take(const FromDifferences& source, bool, int, int r, int c,
                             T gradient_weight) {
      for_each_column([&](int k) { sums[k].add(r, c, gradient_weight * source.difference(k, c)); });
    }

    GCLFAST_DEVICE void finish_step(const FromDifferences&, const GradientSide<T>& job, int step) {
      for_each_column([&](int k) {
        if (k < job.gradient.columns) sums[k].finish_step(step);
      });
    }

    GCLFAST_DEVICE void finish_tile(const PanelTile<T>&, const GradientSide<T>&) const {
      for_each_column([&](int k) { sums[k].finish_tile(); });
    }
  };
};

// An input without a panel takes the place of y, which halves the number of epilogues.
template <class Job>
Job with_panel_first(Job job) {
  if (!job.x.products.data) std::swap(job.x, job.y);
  return job;
}

// Runs Step<Kernel, how y is measured, whether the rows have masses> on each tile.
template <template <class, class, bool> class Step, class T, template <class> class Job>
void launch_epilogue(const Context& context, const Job<T>& job) {
  with_kernel<T, GpuMath<T>>(job.kernel, [&](auto tag) {
    using Kernel = typename decltype(tag)::Type;
    using Products = FromProducts<T, Kernel::kOfDistance>;
    if (job.masses) {
      if constexpr (sizeof(T) == 8) {
        if (job.y.products.data) return each_tile<Step<Kernel, Products, true>>(context, job);
      }
      throw std::invalid_argument("masses need doubles, and the inner products of both inputs");
    }
    // The loop over several bandwidths needs more registers.
    constexpr int kBlocks = std::is_same_v<Kernel, GaussianKernel<T, GpuMath<T>>> ? 2 : 3;
    if (job.y.products.data) return each_tile<Step<Kernel, Products, false>, kBlocks>(context, job);
    if constexpr (Kernel::kOfDistance) {
      if (job.x.products.data)
        return each_tile<Step<Kernel, FromDifferences<T>, false>, 2>(context, job);
    }
    throw std::invalid_argument("only one input of a distance can do without inner products");
  });
}

}  // namespace gclfast
