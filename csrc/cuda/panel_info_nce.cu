// Each epilogue of InfoNCE reads its panel once, along the rows.
#include "common/info_nce.h"
#include "cuda/math.cuh"
#include "cuda/panel.cuh"

namespace gclfast {
namespace {

enum SoftmaxPartial { kPartialMax, kPartialSum, kSoftmaxPartials };
enum GradientPartial { kPartialWeight, kPartialLoss, kGradientPartials };

template <class T>
struct TileLogits {
  const PanelTile<T> tile;
  const Matrix<T>& products;
  const T scale;
  LineValues<T> terms;
  StepValues<T> values;

  template <class Job>
  GCLFAST_DEVICE TileLogits(const Job& job, int index)
      : tile(job.panel, index), products(job.products), scale(T(job.views.scale())) {
    terms.read(tile, job.views.x.rows[kTerm], job.views.y.rows[kTerm]);
  }

  GCLFAST_DEVICE void load(int step) {
    tile.load(products, step, values);
    for_each_in_step<T>([&](int r, int c) {
      if (c == 0) terms.start_row(step + r);
      const T logit = info_nce_logit(values[r][c], scale, terms.row, terms.columns[c]);
      values[r][c] = tile.is_pair(step + r, c) ? logit : T(2 * kNoLogit);
    });
  }
};

struct SumInfoNcePanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelInfoNceSums<T>& job, int index) {
    TileLogits<T> logits(job, index);
    PartialWriter<T> maxima, exp_sums;
    maxima.aim(logits.tile, job.partials, kPartialMax, kSoftmaxPartials);
    exp_sums.aim(logits.tile, job.partials, kPartialSum, kSoftmaxPartials);
    constexpr T kNone = T(kNoLogit);
    LaneRow<T> column_maxima = {{kNone, kNone, kNone, kNone}}, column_sums = {};
    GCLFAST_NO_UNROLL
    for (int step = 0; step < logits.tile.rows; step += kStepRows<T>) {
      logits.load(step);
      const LaneRow<T> old_maxima = column_maxima;
      T row_maxima[kStepRows<T>] = {}, row_sums[kStepRows<T>] = {}, summed_max = kNone;
      for_each_in_step<T>([&](int r, int c) {
        row_maxima[r] = fmax(c == 0 ? kNone : row_maxima[r], logits.values[r][c]);
        column_maxima[c] = fmax(column_maxima[c], logits.values[r][c]);
      });
      for_each_in_step<T>([&](int r, int c) {
        if (c == 0) row_maxima[r] = warp.max(row_maxima[r]);
        if (c == 0 && r == summed_row<T>()) summed_max = row_maxima[r];
        if (r == 0) column_sums[c] *= softmax_term(old_maxima[c], column_maxima[c]);
        row_sums[r] += softmax_term(logits.values[r][c], row_maxima[r]);
        column_sums[c] += softmax_term(logits.values[r][c], column_maxima[c]);
      });
      maxima.write_row(step, summed_max);
      exp_sums.write_row(step, sum_rows(row_sums));
    }
    maxima.write_columns(column_maxima);
    exp_sums.write_columns(column_sums);
  }
};

struct MergeExpSums {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelInfoNceSums<T>& job, int64_t index) {
    const PanelLine<T> line(job.panel, index);
    const Matrix<double> rows = line.is_row ? job.views.x.rows : job.views.y.rows;
    const auto partial = [&](int64_t tile, int k) {
      return line.partial(job.partials, tile, k, kSoftmaxPartials);
    };
    T maximum = T(rows[kMaxLogit][line.i]);
    GCLFAST_LANES(tile, warp, 0, line.tiles) maximum = greater(maximum, partial(tile, kPartialMax));
    maximum = warp.max(maximum);
    double exp_sum = 0;
    GCLFAST_LANES(tile, warp, 0, line.tiles) {
      exp_sum += partial(tile, kPartialSum) * softmax_term(partial(tile, kPartialMax), maximum);
    }
    exp_sum = warp.sum(exp_sum);
    if (warp.rank() == 0) add_exp_sum(rows, line.i, maximum, exp_sum);
  }
};

struct WeighInfoNcePanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelInfoNceGradients<T>& job, int index) {
    TileLogits<T> logits(job, index);
    const PanelTile<T>& tile = logits.tile;
    LineValues<T> maxima, weights;
    const auto weight = [&](int64_t i) { return job.weights[i]; };
    weights.fill(tile, weight, weight);
    maxima.read(tile, job.views.x.rows[kMaxLogit], job.views.y.rows[kMaxLogit]);
    LineSums<T> sums;
    sums.aim(tile, job.partials, kPartialWeight, kGradientPartials);
    GCLFAST_NO_UNROLL
    for (int step = 0; step < tile.rows; step += kStepRows<T>) {
      logits.load(step);
      for_each_in_step<T>([&](int r, int c) {
        if (c == 0) maxima.start_row(step + r);
        if (c == 0) weights.start_row(step + r);
        T& entry = logits.values[r][c];
        entry = info_nce_weight<SoftmaxMath>(entry, maxima.row, maxima.columns[c], weights.row,
                                             weights.columns[c]);
        sums.add(r, c, entry);
      });
      tile.store(job.products, step, logits.values);
      sums.finish_step(step);
    }
    sums.finish_tile();
  }
};

struct WeighSigmoidPanel {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp, const PanelInfoNceGradients<T>& job, int index) {
    TileLogits<T> logits(job, index);
    const PanelTile<T>& tile = logits.tile;
    LineSums<T> sums, losses;
    sums.aim(tile, job.partials, kPartialWeight, kGradientPartials);
    losses.aim(tile, job.partials, kPartialLoss, kGradientPartials);
    GCLFAST_NO_UNROLL
    for (int step = 0; step < tile.rows; step += kStepRows<T>) {
      logits.load(step);
      for_each_in_step<T>([&](int r, int c) {
        const auto pair = sigmoid_pair<GpuMath<T>, T>(logits.values[r][c]);
        sums.add(r, c, logits.values[r][c] = pair.slope);
        losses.add(r, c, pair.loss);
      });
      tile.store(job.products, step, logits.values);
      sums.finish_step(step);
      losses.finish_step(step);
    }
    sums.finish_tile();
  }
};

struct AddWeightSums {
  template <class T>
  GCLFAST_DEVICE static void apply(Warp warp, const PanelInfoNceGradients<T>& job, int64_t index) {
    const PanelLine<T> line(job.panel, index);
    const double sum = line.sum(job.partials, kPartialWeight, kGradientPartials);
    if (warp.rank() == 0) (line.is_row ? job.x_sums : job.y_sums)[line.i] += sum;
    if (!line.is_row || job.views.contrast != kSigmoid) return;
    const double loss = line.sum(job.partials, kPartialLoss, kGradientPartials);
    if (warp.rank() == 0) job.views.x.rows[kExpSum][line.i] += loss;
  }
};

}  // namespace

template <class T>
void execute(Cuda, const Context& context, const PanelInfoNceSums<T>& job) {
  each_tile<SumInfoNcePanel>(context, job);
  const bool columns = job.views.contrast == kSoftmaxBothWays && !job.views.within();
  Cuda::each<MergeExpSums>(context, job, job.panel.rows + (columns ? job.panel.columns : 0));
}

template <class T>
void execute(Cuda, const Context& context, const PanelInfoNceGradients<T>& job) {
  if (job.views.contrast == kSigmoid) {
    each_tile<WeighSigmoidPanel>(context, job);
  } else {
    each_tile<WeighInfoNcePanel>(context, job);
  }
  const int columns = job.views.within() ? 0 : job.panel.columns;
  Cuda::each<AddWeightSums>(context, job, job.panel.rows + columns);
}

GCLFAST_KERNEL(PanelInfoNceSums);
GCLFAST_KERNEL(PanelInfoNceGradients);

}  // namespace gclfast
