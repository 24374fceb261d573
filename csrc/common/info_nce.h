// These steps of InfoNCE take one row at a time; info_nce_jobs.h has the notation.
#pragma once

#include "common/info_nce_jobs.h"
#include "common/matrix_correlation.h"
#include "common/positives.h"
#include "common/side.h"

namespace gclfast {

template <class V, class T>
GCLFAST_DEVICE V info_nce_logit(V product, T scale, T row_term, V column_term) {
  return product * scale + (column_term + row_term);
}

// Returns a gradient weight, which is an entry of G in InfoNceGradients.
template <class Math, class V, class T>
GCLFAST_DEVICE V info_nce_weight(V logit, T row_max, V column_max, T row_weight, V column_weight) {
  return Math::exponential(logit - row_max).value() * row_weight +
         Math::exponential(logit - column_max).value() * column_weight;
}

template <class V>
struct SigmoidPair {
  V loss, slope;
};

// Returns a negative pair's loss, log(1 + exp(logit)), and its derivative.
template <class Math, class T, class V>
GCLFAST_DEVICE SigmoidPair<V> sigmoid_pair(V logit) {
  const auto above = logit > T(0);
  const V small = Math::exponential(above ? -logit : logit).value();
  // One division serves both 1 / (1 + small) and the logarithm's small / (2 + small).
  const V one_more = small + T(1), two_more = small + T(2), inverse = T(1) / (one_more * two_more);
  const V logarithm =
      Math::template twice_atanh<sizeof(T) == 4 ? 13 : 31>(small * one_more * inverse);
  return {(above ? logit : V{}) + logarithm, (above ? V{} + T(1) : small) * two_more * inverse};
}

// Adds `exp_sum` * exp(`maximum`) to a row's running sum, where `maximum` is at least the running
// one.
GCLFAST_INLINE void add_exp_sum(Matrix<double> rows, int64_t i, double maximum, double exp_sum) {
  if (maximum != rows[kMaxLogit][i]) rows[kExpSum][i] *= exp(rows[kMaxLogit][i] - maximum);
  rows[kMaxLogit][i] = maximum;
  rows[kExpSum][i] += exp_sum;
}

struct InvertNorms {
  template <class Team, class T>
  GCLFAST_DEVICE static void invert(Team team, const InfoNceView<T>& view, int64_t i) {
    const T* row = view.x[i];
    const double scale = reciprocal_or_zero(squaring_unit(team, row, view.x.columns));
    double sum = 0;
    GCLFAST_SIMD(reduction(+ : sum))
    GCLFAST_LANES(k, team, 0, view.x.columns) sum += (row[k] * scale) * (row[k] * scale);
    sum = team.sum(sum);
    if (team.rank() == 0)
      view.rows[kInverseNorm][i] = reciprocal_or_zero(sqrt(sum)) * scale + 0 * sum;
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareInfoNce<T>& job, int64_t i) {
    if (i < job.views.x.x.rows) invert(team, job.views.x, i);
    invert(team, job.views.y, i);
  }
};

struct CenterUnitRows {
  template <class Team, class T>
  GCLFAST_DEVICE static void center(Team team, const InfoNceView<T>& view) {
    const int64_t n = view.x.rows;
    GCLFAST_LANES(k, team, 0, view.x.columns) view.center[k] = 0;
    for (int64_t sample = 0; sample < kPilotRows; ++sample) {
      const int64_t i = sampled_row(sample, kPilotRows, n);
      const double weight = view.rows[kInverseNorm][i] / kPilotRows;
      GCLFAST_LANES(k, team, 0, view.x.columns) view.center[k] += view.x[i][k] * weight;
    }
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareInfoNce<T>& job) {
    center(team, job.views.x);
    center(team, job.views.y);
    double *x = job.views.x.center, *y = job.views.y.center, product = 0;
    GCLFAST_LANES(k, team, 0, job.views.x.x.columns) {
      if (job.one_center) x[k] = y[k] = (x[k] + y[k]) / 2;
      product += x[k] * y[k];
    }
    product = team.sum(product);
    if (team.rank() != 0) return;
    // The host does not look at a temperature on a GPU, so one that is out of range gives NaN.
    const double given = job.sharpness.value(), inverse = given > 0 ? 1 / given + 0 * given : NAN;
    const bool sigmoid = job.views.contrast == kSigmoid;
    double* parameters = job.views.parameters;
    parameters[kLogitScale] = T(sigmoid ? given : inverse);
    parameters[kLogitBias] = sigmoid ? job.bias.value() + T(given) * product : 0;
    parameters[kCenterProduct] = sigmoid ? 0 : product;
  }
};

struct OffsetRows {
  template <class Team, class T>
  GCLFAST_DEVICE static void offset(Team team, const InfoNceView<T>& view, const double* other,
                                    double scale, double bias, bool chooses, int64_t i) {
    const T* row = view.x[i];
    T* out = view.offsets[i];
    const double inverse = view.rows[kInverseNorm][i], *center = view.center;
    double term = 0;
    GCLFAST_SIMD(reduction(+ : term))
    GCLFAST_LANES(k, team, 0, view.x.columns) {
      const double offset = row[k] * inverse - center[k];
      out[k] = T(offset);
      term += offset * other[k];
    }
    term = team.sum(term);
    if (team.rank() != 0) return;
    view.rows[kTerm][i] = T(term * scale + bias);
    // An endless denominator makes all of a row's softmax 0.
    view.rows[kMaxLogit][i] = chooses ? kNoLogit : -kNoLogit;
    view.rows[kExpSum][i] = view.rows[kRowLoss][i] = 0;
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareInfoNce<T>& job, int64_t i) {
    const InfoNceViews<T>& views = job.views;
    const double scale = views.scale(), bias = views.parameters[kLogitBias];
    if (i < views.x.x.rows) offset(team, views.x, views.y.center, scale, bias, true, i);
    offset(team, views.y, views.x.center, scale, 0, views.contrast == kSoftmaxBothWays, i);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const PrepareInfoNce<T>& job) {
  const Matrix<const T> y = job.views.y.x;
  Device::template each<InvertNorms>(context, job, y.rows, 2 * y.columns + 32);
  Device::template once<CenterUnitRows>(context, job);
  Device::template each<OffsetRows>(context, job, y.rows, 2 * y.columns + 32);
}

struct LossOfRow {
  // Returns log(1 + exp(margin)), in a way that keeps its digits where the positive pair dominates.
  GCLFAST_DEVICE static double softplus(double margin, double& slope) {
    const double small = exp(-fabs(margin));
    slope = (margin > 0 ? 1 : small) / (1 + small);
    return greater(margin, 0.0) + log1p(small);
  }

  GCLFAST_DEVICE static double settle(Matrix<double> rows, int64_t i, double positive) {
    const double margin = rows[kMaxLogit][i] + log(rows[kExpSum][i]) - positive;
    const double loss = softplus(margin, rows[kExpSum][i]);
    rows[kMaxLogit][i] = positive + loss;
    return loss;
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const FinishInfoNce<T>& job, int64_t i) {
    const InfoNceView<T>&x = job.views.x, &y = job.views.y;
    const T *u = x.offsets[i], *v = y.offsets[i];
    double product = 0;
    GCLFAST_SIMD(reduction(+ : product))
    GCLFAST_LANES(k, team, 0, x.x.columns) product += double(u[k]) * v[k];
    product = team.sum(product);
    if (team.rank() != 0) return;
    const double positive =
        info_nce_logit(product, job.views.scale(), x.rows[kTerm][i], y.rows[kTerm][i]);
    double loss = x.rows[kExpSum][i];
    if (job.views.contrast == kSigmoid) {
      loss += softplus(-positive, x.rows[kExpSum][i]);
    } else {
      loss = settle(x.rows, i, positive);
    }
    if (job.views.contrast == kSoftmaxBothWays) loss = (loss + settle(y.rows, i, positive)) / 2;
    loss = x.rows[kRowLoss][i] += loss;
    if (job.each) job.value[i] = T(loss);
  }
};

struct MeanLoss {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const FinishInfoNce<T>& job) {
    const int64_t n = job.views.x.x.rows;
    double sum = 0;
    GCLFAST_LANES(i, team, 0, n) sum += job.views.x.rows[kRowLoss][i];
    sum = team.sum(sum);
    if (team.rank() == 0) *job.value = T(sum / n);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const FinishInfoNce<T>& job) {
  const Matrix<const T> x = job.views.x.x;
  Device::template each<LossOfRow>(context, job, x.rows, x.columns + 256);
  if (!job.each) Device::template once<MeanLoss>(context, job);
}

// Adds the positive pair and the center, then goes back through the normalisation.
struct InfoNceGradientRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const FinishInfoNceGradient<T>& job, int64_t i) {
    const InfoNceView<T>&x = job.views.x, &y = job.views.y;
    const int64_t pairs = lesser(x.x.rows, y.x.rows), own = lesser(i, pairs - 1);
    const double positive =
        i < pairs ? -(x.rows[kExpSum][i] + y.rows[kExpSum][i]) * job.weights[i] : 0;
    const double sum = job.sums[i] + positive;
    const double inverse = x.rows[kInverseNorm][i], *center = y.center;
    const T *row = x.x[i], *partner = y.offsets[own];
    T* out = job.gradient[i];
    const auto by_unit = [&](int64_t k) {
      return out[k] + positive * partner[k] + sum * center[k];
    };
    double radial = 0;
    GCLFAST_SIMD(reduction(+ : radial))
    GCLFAST_LANES(k, team, 0, x.x.columns) radial += by_unit(k) * (row[k] * inverse);
    radial = team.sum(radial);
    const double share = (job.upstream ? *job.upstream / double(pairs) : 1) /
                         (job.views.contrast == kSoftmaxBothWays ? 2 : 1);
    team.sync();
    if (team.rank() == 0) {
      // A softmax's weights add up to 0, so the centers' product would only add rounding errors.
      job.slopes[i] = share * (radial - sum * job.views.parameters[kCenterProduct]);
      job.sums[i] = share * sum;
    }
    const double gradient_scale = share * job.views.scale() * inverse;
    GCLFAST_SIMD()
    GCLFAST_LANES(k, team, 0, x.x.columns) {
      out[k] = T((by_unit(k) - radial * (row[k] * inverse)) * gradient_scale);
    }
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const FinishInfoNceGradient<T>& job) {
  const Matrix<T> gradient = job.gradient;
  Device::template each<InfoNceGradientRow>(context, job, gradient.rows, 2 * gradient.columns);
}

struct SumSettingGradients {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const SettingGradients<T>& job) {
    double by_bias = 0, by_scale = 0;
    GCLFAST_LANES(i, team, 0, job.count) {
      by_bias += job.sums[i];
      by_scale += job.slopes[i];
    }
    by_bias = team.sum(by_bias) / job.repeats;
    by_scale = team.sum(by_scale) / job.repeats;
    if (team.rank() != 0) return;
    if (job.views.contrast != kSigmoid) by_scale *= -job.views.scale() * job.views.scale();
    if (job.of_sharpness) *job.of_sharpness = T(by_scale);
    if (job.of_bias) *job.of_bias = T(by_bias);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const SettingGradients<T>& job) {
  Device::template once<SumSettingGradients>(context, job);
}

}  // namespace gclfast
