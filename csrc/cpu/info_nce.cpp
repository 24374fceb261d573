// The logits between two views are not symmetric, so their sweeps visit every tile. Within a view,
// one triangle is enough.
#include "common/info_nce.h"

#include "cpu/device.h"
#include "cpu/pair_tile.h"

namespace gclfast::GCLFAST_ISA {
namespace {

template <class T>
Rows<T> offsets_of(const InfoNceView<T>& view) {
  const Matrix<T> offsets = view.offsets;
  return {{offsets.data, offsets.rows, offsets.columns, offsets.stride}, nullptr, 1};
}

// Calls visit(tile, pairs, logits_of), where logits_of(i)(j) is one vector of row i.
template <class T, class Visit>
void sweep_logits(const Context& context, const InfoNceViews<T>& views, const Visit& visit) {
  const int64_t n = views.x.x.rows, m = views.y.x.rows, rounds = views.within() ? 1 : 2;
  const int64_t edge = tile_edge(context, rounds * m);
  const Scratch<T> scratch(context.threads, PairTile<T>::elements(edge, views.x.x.columns));
  const Grid grid = {n, m, tile_edge(context, rounds * n), edge};
  for_each_tile(context, grid, views.within(), [&](const Tile& tile, int worker) {
    PairTile<T> pairs(scratch[worker], edge, tile, offsets_of(views.x), offsets_of(views.y));
    pairs.multiply();
    const ColumnValues<T> terms(tile, views.y.rows[kTerm]);
    const T scale = T(views.scale());
    visit(tile, pairs, [&](int64_t i) {
      const T *row = pairs[i], term = T(views.x.rows[kTerm][tile.top + i]);
      return [row, term, scale, &terms, lanes = RowLanes<T>(tile, i)](int64_t j) {
        const Vector<T> logit = info_nce_logit(load(row + j), scale, term, terms.at(j));
        return lanes.keep(j, logit, T(2 * kNoLogit));
      };
    });
  });
}

// A logit is at most 2 / temperature in size. Up to this bound its exponential needs no maximum
// subtracted, so that one serves both the row's softmax and the column's.
template <class T>
bool is_mild(const InfoNceViews<T>& views) {
  return 2 * views.scale() <= 40;
}

// Within a view, a tile on the diagonal holds both orders of its pairs.
template <class T>
bool repeats_rows(const InfoNceViews<T>& views, const Tile& tile) {
  return views.within() && tile.diagonal();
}

template <class T>
bool sums_columns(const InfoNceViews<T>& views, const Tile& tile) {
  return views.within() ? !tile.diagonal() : views.contrast == kSoftmaxBothWays;
}

template <class V>
GCLFAST_INLINE V exponential(V t) {
  return VectorMath<Element<V>>::exponential(t).value();
}

template <class T>
void sum_mild(const Context& context, const InfoNceViews<T>& views) {
  sweep_logits(context, views, [&](const Tile& tile, PairTile<T>&, auto logits_of) {
    const int64_t width = tile.width;
    ColumnValues<T> column_sums(tile);
    const bool columns = sums_columns(views, tile);
    for (int64_t j = 0; columns && j < width; ++j) views.y.rows[kMaxLogit][tile.left + j] = 0;
    for (int64_t i = 0; i < tile.height; ++i) {
      const auto logits = logits_of(i);
      Vector<T> exp_sum{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const Vector<T> value = exponential(logits(j));
        exp_sum += value;
        column_sums.add(j, value);
      }
      add_exp_sum(views.x.rows, tile.top + i, 0, sum_lanes(exp_sum));
      if (columns && ends_run(tile, i)) column_sums.flush(tile, views.y.rows[kExpSum]);
    }
  });
}

template <class T>
void sum_sharp(const Context& context, const InfoNceViews<T>& views) {
  using V = Vector<T>;
  const Matrix<double> x_rows = views.x.rows, y_rows = views.y.rows;
  sweep_logits(context, views, [&](const Tile& tile, PairTile<T>& pairs, auto logits_of) {
    const int64_t width = tile.width;
    ColumnValues<T> column_maxima(tile, y_rows[kMaxLogit]), column_sums(tile);
    T row_maxima[kLargestTile];
    for (int64_t i = 0; i < tile.height; ++i) {
      const auto logits = logits_of(i);
      T* row = pairs[i];
      V maximum = splat(T(x_rows[kMaxLogit][tile.top + i]));
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const V logit = logits(j);
        store(row + j, logit);
        maximum = greater(maximum, logit);
        store(column_maxima.values + j, greater(column_maxima.at(j), logit));
      }
      row_maxima[i] = max_lanes(maximum);
    }
    const bool columns = sums_columns(views, tile);
    for (int64_t j = 0; columns && j < width; ++j)
      add_exp_sum(y_rows, tile.left + j, column_maxima.values[j], 0);
    for (int64_t i = 0; i < tile.height; ++i) {
      const T *row = pairs[i], maximum = row_maxima[i];
      V exp_sum{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const V logit = load(row + j);
        exp_sum += exponential(logit - maximum);
        if (columns) column_sums.add(j, exponential(logit - column_maxima.at(j)));
      }
      add_exp_sum(x_rows, tile.top + i, maximum, sum_lanes(exp_sum));
      if (columns && ends_run(tile, i)) column_sums.flush(tile, y_rows[kExpSum]);
    }
  });
}

// This is what a gradient weight needs of each softmax along the tile's columns. If `Mild`, the
// weights are divided by the denominators.
template <bool Mild, class T>
struct Softmaxes {
  ColumnValues<T> logs, weights;

  Softmaxes(const Tile& tile, const InfoNceView<T>& view, RowWeights<T> of_rows)
      : logs(tile, view.rows[kMaxLogit]), weights(tile) {
    for (int64_t j = 0; j < tile.width; ++j) weights.values[j] = of_rows[tile.left + j];
    for (int64_t j = 0; Mild && j < tile.width; j += kLanes<T>) {
      store(weights.values + j, weights.at(j) * exponential(-logs.at(j)));
    }
  }
};

// weigh(tile)(i, logits, take) must call take(j, G) for each vector of the tile's row i.
template <class T, class Weigh>
void add_gradients(const Context& context, const InfoNceGradients<T>& job, const Weigh& weigh) {
  sweep_logits(context, job.views, [&](const Tile& tile, PairTile<T>& pairs, auto logits_of) {
    const bool columns = !repeats_rows(job.views, tile);
    const auto weigh_row = weigh(tile);
    ColumnValues<T> column_sums(tile);
    for (int64_t i = 0; i < tile.height; ++i) {
      T* row = pairs[i];
      Vector<T> sum{};
      weigh_row(i, logits_of(i), [&](int64_t j, Vector<T> gradient_weight) {
        store(row + j, gradient_weight);
        sum += gradient_weight;
        column_sums.add(j, gradient_weight);
      });
      job.x_sums[tile.top + i] += sum_lanes(sum);
      if (columns && ends_run(tile, i)) column_sums.flush(tile, job.y_sums);
    }
    const Matrix<T> left = job.views.within() ? job.x_gradient : job.y_gradient;
    pairs.add_gradients(job.x_gradient, nullptr, columns ? left : Matrix<T>{}, nullptr);
  });
}

template <bool Mild, class T>
void add_softmax_gradients(const Context& context, const InfoNceGradients<T>& job) {
  add_gradients(context, job, [&](const Tile& tile) {
    const Tile mirrored = {tile.left, tile.top, tile.width, tile.height};
    return [rows = Softmaxes<Mild, T>(mirrored, job.views.x, job.weights),
            columns = Softmaxes<Mild, T>(tile, job.views.y, job.weights),
            width = tile.width](int64_t i, auto logits, auto take) {
      const T log = rows.logs.values[i], weight = rows.weights.values[i];
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        take(j, Mild ? exponential(logits(j)) * (weight + columns.weights.at(j))
                     : info_nce_weight<VectorMath<T>>(logits(j), log, columns.logs.at(j), weight,
                                                      columns.weights.at(j)));
      }
    };
  });
}

template <class T>
void add_sigmoid_gradients(const Context& context, const InfoNceGradients<T>& job) {
  add_gradients(context, job, [&](const Tile& tile) {
    return [losses = job.views.x.rows[kExpSum] + tile.top, width = tile.width](
               int64_t i, auto logits, auto take) {
      Vector<T> loss{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const auto pair = sigmoid_pair<VectorMath<T>, T>(logits(j));
        loss += pair.loss;
        take(j, pair.slope);
      }
      losses[i] += sum_lanes(loss);
    };
  });
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const SumInfoNce<T>& job) {
  is_mild(job.views) ? sum_mild(context, job.views) : sum_sharp(context, job.views);
}

template <class T>
void execute(Cpu, const Context& context, const InfoNceGradients<T>& job) {
  if (job.views.contrast == kSigmoid) return add_sigmoid_gradients(context, job);
  if (is_mild(job.views)) return add_softmax_gradients<true>(context, job);
  add_softmax_gradients<false>(context, job);
}

GCLFAST_KERNEL(PrepareInfoNce);
GCLFAST_KERNEL(SumInfoNce);
GCLFAST_KERNEL(FinishInfoNce);
GCLFAST_KERNEL(InfoNceGradients);
GCLFAST_KERNEL(FinishInfoNceGradient);
GCLFAST_KERNEL(SettingGradients);
GCLFAST_KERNEL(AddPositives);

}  // namespace gclfast::GCLFAST_ISA
