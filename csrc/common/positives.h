// With labels, a row's loss averages over its positives, in place of taking only its partner. That
// changes it by the gap between the partner's logit and the positives' mean one. The mean is linear
// in the positives, so it needs only each class's sums, and no pairs.
#pragma once

#include "common/info_nce_jobs.h"
#include "common/steps.h"

namespace gclfast {

// The team of a class's first place in the order takes the whole class, a few columns at a time.
struct PositivesOfClass {
  // These hold one number for each of a lane's columns.
  template <int Count>
  struct ClassSums {
    double x[Count], y[Count], weighted_x[Count], weighted_y[Count];
  };

  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const AddPositives<T>& job, int64_t begin) {
    constexpr int kColumns = Team::size() == 1 ? 32 : 2;
    const int64_t *order = job.order, label = job.labels[order[begin]];
    if (begin > 0 && job.labels[order[begin - 1]] == label) return;
    const InfoNceView<T>&x = job.views.x, &y = job.views.y;
    const int64_t n = x.x.rows, width = x.x.columns;
    int64_t end = begin, in_x = 0;
    for (; end < job.count && job.labels[order[end]] == label; ++end) in_x += order[end] < n;
    if (in_x == 0) return;
    const double both = job.both, turned = job.views.contrast == kSoftmaxBothWays;
    // Each row of x, or of y, has the reciprocal of this many positives.
    const double of_x = 1 / (end - begin + both * (in_x - 1));
    const double of_y = 1 / (in_x + both * (end - begin - 1));
    for (int64_t first = 0; first < width; first += kColumns * team.size()) {
      const int count =
          int(lesser<int64_t>(kColumns, ceil_div(width - first - team.rank(), team.size())));
      const int64_t start = first + team.rank(), step = team.size();
      const double* center = x.center + start;
      ClassSums<kColumns> sums = {};
      for (int64_t place = begin; place < end; ++place) {
        const int64_t i = order[place];
        const double paired = i < n, weight = paired * job.weights[i];
        const T *u = x.offsets[lesser(i, n - 1)] + start, *v = y.offsets[i] + start;
        GCLFAST_SIMD()
        for (int c = 0; c < count; ++c) {
          sums.x[c] += paired * u[c * step];
          sums.y[c] += v[c * step];
          sums.weighted_x[c] += weight * (u[c * step] + center[c * step]);
          sums.weighted_y[c] += weight * (v[c * step] + center[c * step]);
        }
      }
      for (int64_t place = begin; place < end; ++place) {
        const int64_t i = order[place];
        const double weight = i < n ? job.weights[i] : 0;
        const T *u = x.offsets[lesser(i, n - 1)] + start, *v = y.offsets[i] + start;
        T* dx = job.x_gradient.data && i < n ? job.x_gradient[i] + start : nullptr;
        T* dy = job.y_gradient.data ? job.y_gradient[i] + start : nullptr;
        double gap = 0;
        GCLFAST_SIMD(reduction(+ : gap))
        for (int c = 0; c < count; ++c) {
          const int64_t k = c * step;
          const double a = u[k] + center[k], b = v[k] + center[k];
          const double x_gap = v[k] - (sums.y[c] + both * (sums.x[c] - u[k])) * of_x;
          const double y_gap = u[k] - (sums.x[c] + both * (sums.y[c] - v[k])) * of_y;
          gap += a * x_gap + turned * b * y_gap;
          if (dx) {
            dx[k] += T(weight * x_gap - both * (sums.weighted_x[c] - weight * a) * of_x +
                       turned * (weight * b - sums.weighted_y[c] * of_y));
          }
          if (dy) {
            dy[k] += T(weight * a - sums.weighted_x[c] * of_x +
                       turned * (weight * y_gap - both * (sums.weighted_y[c] - weight * b) * of_y));
          }
        }
        gap = team.sum(gap) * job.views.scale() / (1 + turned);
        if (job.to_losses && i < n && team.rank() == 0) x.rows[kRowLoss][i] += gap;
      }
    }
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const AddPositives<T>& job) {
  Device::template each<PositivesOfClass>(context, job, job.count, 8 * job.views.x.x.columns);
}

}  // namespace gclfast
