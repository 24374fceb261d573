// The sweeps of InfoNCE. Its logits are not symmetric, so they visit every tile.
#include "common/contrast.h"

#include "cpu/device.h"
#include "cpu/pair_tile.h"

namespace gclfast::GCLFAST_ISA {
namespace {

template <class T>
Rows<T> offsets_of(const ContrastView<T>& view) {
  const Matrix<T> offsets = view.offsets;
  return {{offsets.data, offsets.rows, offsets.columns, offsets.stride}, nullptr, 1};
}

// Calls visit(tile, pairs, logits_of), where logits_of(i)(j) is one vector of row i.
template <class T, class Visit>
void sweep_logits(const Context& context, const Contrast<T>& views, const Visit& visit) {
  const int64_t n = views.x.x.rows, edge = tile_edge(context, 2 * n);
  const Scratch<T> scratch(context.threads, PairTile<T>::elements(edge, views.x.x.columns));
  for_each_tile(context, n, edge, false, [&](const Tile& tile, int worker) {
    PairTile<T> pairs(scratch[worker], edge, tile, offsets_of(views.x), offsets_of(views.y));
    pairs.multiply();
    const ColumnValues<T> terms(tile, views.y.rows[kTerm]);
    const T inverse_temperature = T(views.inverse_temperature);
    visit(tile, pairs, [&](int64_t i) {
      const T *row = pairs[i], term = T(views.x.rows[kTerm][tile.top + i]);
      return [row, term, inverse_temperature, &terms, lanes = RowLanes<T>(tile, i)](int64_t j) {
        const Vector<T> logit =
            contrast_logit(load(row + j), inverse_temperature, term, terms.at(j));
        return lanes.keep(j, logit, T(2 * kNoLogit));
      };
    });
  });
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const SumContrast<T>& job) {
  using V = Vector<T>;
  const Matrix<double> x_rows = job.views.x.rows, y_rows = job.views.y.rows;
  sweep_logits(context, job.views, [&](const Tile& tile, PairTile<T>& pairs, auto logits_of) {
    const int64_t width = tile.width;
    ColumnValues<T> column_peaks(tile, y_rows[kPeak]), column_masses(tile);
    T row_peaks[kLargestTile];
    for (int64_t i = 0; i < tile.height; ++i) {
      const auto logits = logits_of(i);
      T* row = pairs[i];
      V peak = splat(T(x_rows[kPeak][tile.top + i]));
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const V logit = logits(j);
        store(row + j, logit);
        peak = greater(peak, logit);
        store(column_peaks.values + j, greater(column_peaks.at(j), logit));
      }
      row_peaks[i] = max_lanes(peak);
    }
    for (int64_t j = 0; j < width; ++j) add_mass(y_rows, tile.left + j, column_peaks.values[j], 0);
    for (int64_t i = 0; i < tile.height; ++i) {
      const T *row = pairs[i], peak = row_peaks[i];
      V mass{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const V logit = load(row + j);
        mass += VectorMath<T>::exponential(logit - peak).value();
        column_masses.add(j, VectorMath<T>::exponential(logit - column_peaks.at(j)).value());
      }
      add_mass(x_rows, tile.top + i, peak, sum_lanes(mass));
      if (ends_run(tile, i)) column_masses.flush(tile, y_rows[kMass]);
    }
  });
}

template <class T>
void execute(Cpu, const Context& context, const ContrastGradients<T>& job) {
  using V = Vector<T>;
  sweep_logits(context, job.views, [&](const Tile& tile, PairTile<T>& pairs, auto logits_of) {
    const ColumnValues<T> column_peaks(tile, job.views.y.rows[kPeak]);
    ColumnValues<T> column_sums(tile);
    for (int64_t i = 0, width = tile.width; i < tile.height; ++i) {
      const auto logits = logits_of(i);
      const T peak = T(job.views.x.rows[kPeak][tile.top + i]);
      T* row = pairs[i];
      V sum{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const V pull = contrast_pull<VectorMath<T>>(logits(j), peak, column_peaks.at(j));
        store(row + j, pull);
        sum += pull;
        column_sums.add(j, pull);
      }
      job.sums[0][tile.top + i] += sum_lanes(sum);
      if (ends_run(tile, i)) column_sums.flush(tile, job.sums[1]);
    }
    pairs.add_gradients(job.x_gradient, nullptr, job.y_gradient, nullptr);
  });
}

GCLFAST_KERNEL(PrepareContrast);
GCLFAST_KERNEL(SumContrast);
GCLFAST_KERNEL(FinishContrast);
GCLFAST_KERNEL(ContrastGradients);
GCLFAST_KERNEL(FinishContrastGradient);

}  // namespace gclfast::GCLFAST_ISA
