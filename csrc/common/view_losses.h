// These steps compute Barlow Twins, VICReg and CCA-SSG, and their gradients, from the Gram matrix
// S. moments.h has the notation. Each loss is a sum over the rows of c.
#pragma once

#include "common/moments_jobs.h"
#include "common/steps.h"

namespace gclfast {

enum ViewLossRow { kColumnWeight, kLossOfRow };
constexpr double kBatchNormEpsilon = 1e-5, kVicregEpsilon = 1e-4;

struct WeighViewColumns {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job) {
    const double n = double(job.samples);
    GCLFAST_LANES(i, team, 0, job.gram.rows) {
      const double squares = job.gram[i][i], unit = job.units[i];
      double weight = unit / sqrt(n - 1);
      // Under an epsilon, even a constant column has a gradient.
      const double scale = unit == 0 ? 1 : 1 / unit;
      if (job.loss == kBarlowTwins)
        weight = 1 / sqrt(squares + n * kBatchNormEpsilon * scale * scale);
      if (job.loss == kCcaSsg) weight = squares <= 0 ? 0 : sqrt((n - 1) / n / squares);
      job.scratch[kColumnWeight][i] = weight;
    }
  }
};

struct ViewLossOfRow {
  // Returns the sum of c[j]^2 without one column, and writes slope times c[j] w[i] w[j].
  template <class Team>
  GCLFAST_DEVICE static double squares(Team team, const double* row, const double* weights,
                                       double weight, int64_t width, int64_t skipped, double slope,
                                       double* out) {
    double sum = 0;
    GCLFAST_SIMD(reduction(+ : sum))
    GCLFAST_LANES(j, team, 0, width) {
      const double both = weight * weights[j], entry = row[j] * both;
      sum += j == skipped ? 0 : entry * entry;
      if (out) out[j] = slope * entry * both;
    }
    return team.sum(sum);
  }

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job, int64_t i) {
    const int64_t d = job.x_columns, k = i % d, own = i - k, other = d - own;
    const double *row = job.gram[i], *weights = job.scratch[kColumnWeight], weight = weights[i];
    const double first = job.terms.matrix_correlation, second = job.terms.decorrelation;
    const double of_within = job.loss == kCcaSsg ? second : job.loss == kVicreg ? second / d : 0;
    const double of_between = job.loss == kBarlowTwins ? second : 0;
    double* out = job.coefficients.data ? job.coefficients[i] : nullptr;
    const auto block = [&](bool used, int64_t start, double slope) {
      return squares(team, row + start, weights + start, weight, used ? d : 0, k, slope,
                     out ? out + start : nullptr);
    };
    const double within = of_within * block(job.blocks.within, own, 4 * of_within);
    const double between = of_between * block(job.blocks.between, other, 2 * of_between);
    team.sync();
    if (team.rank() != 0) return;

    const double variance = row[i] * weight * weight, both = weight * weights[other + k];
    const double paired = job.blocks.between ? row[other + k] * both : 0;
    // An entry between the views stands in two rows, so each has half of its term.
    double loss = within + between / 2, by_paired = 0, by_variance = 0;
    if (job.loss == kBarlowTwins) {
      loss += first * (1 - paired) * (1 - paired) / 2;
      by_paired = -2 * first * (1 - paired);
    } else if (job.loss == kCcaSsg) {
      loss += second * (1 - variance) * (1 - variance) - first * paired / 2;
      by_paired = -first;
    } else if (const double deviation = sqrt(variance + kVicregEpsilon); !(deviation >= 1)) {
      loss += first * (1 - deviation) / (2 * d);
      by_variance = -first / (4 * d * deviation);
    }
    job.scratch[kLossOfRow][i] = loss;
    if (!out) return;
    if (job.blocks.between) out[other + k] = by_paired * both;
    // In a normalised column, S[i][i] acts only through the weight that scales the rest of the row.
    const double total = 4 * within + 2 * between + by_paired * paired;
    out[i] = job.loss == kVicreg        ? 2 * by_variance * weight * weight
             : job.loss == kBarlowTwins ? -total * weight * weight
                                        : -total * reciprocal_or_zero(row[i]);
  }
};

struct SumViewLoss {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const MomentTerms<T>& job) {
    double sum = 0;
    GCLFAST_LANES(i, team, 0, job.gram.rows) sum += job.scratch[kLossOfRow][i];
    sum = team.sum(sum);
    GCLFAST_LANES(k, team, 0, kTermTotals) job.totals[k] = 0;
    if (team.rank() == 0) *job.value = T(sum);
  }
};

template <class Device, class T>
void execute_view_loss(Device, const Context& context, const MomentTerms<T>& job) {
  Device::template once<WeighViewColumns>(context, job);
  Device::template each<ViewLossOfRow>(context, job, job.gram.rows, job.gram.rows);
  Device::template once<SumViewLoss>(context, job);
}

}  // namespace gclfast
