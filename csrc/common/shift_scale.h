// These steps find and apply the shift and scale of each column, which moments_jobs.h defines.
#pragma once

#include "common/moments_jobs.h"
#include "common/steps.h"

namespace gclfast {

template <class T>
GCLFAST_INLINE T scaled(T value, T shift, T scale, T residual) {
  return (value - shift) * scale - residual;
}

// Takes one value into a column's partials.
template <class T>
GCLFAST_INLINE void observe(T value, double first, T& lowest, T& highest, double& sum) {
  lowest = lesser(lowest, value);
  highest = greater(highest, value);
  sum += value - first;
}

struct FinishShiftScale {
  template <class Team, class S>
  GCLFAST_DEVICE static void apply(Team team, const FindShiftScale<S>& job, int64_t column) {
    using T = Real<S>;
    double below = -INFINITY, above = -INFINITY, sum = 0;
    GCLFAST_LANES(group, team, 0, job.partials.rows / kColumnPartials) {
      below = greater(below, -job.partials[group * kColumnPartials + kLowest][column]);
      above = greater(above, job.partials[group * kColumnPartials + kHighest][column]);
      sum += job.partials[group * kColumnPartials + kOffsetSum][column];
    }
    below = team.max(below);
    above = team.max(above);
    sum = team.sum(sum);
    if (team.rank() != 0) return;
    const double first = job.x[0][column], offset = sum / job.x.rows;
    const double shift = job.center ? double(T(first + offset)) : 0;
    // The extremes skip NaN, but the sum keeps it.
    const double unit = binary_unit<T>(greater(above - shift, below + shift) + 0 * sum);
    const double scale = unit == 0 ? 1 : 1 / unit;
    job.shift_scale[kShift][column] = shift;
    job.shift_scale[kScale][column] = scale;
    job.shift_scale[kResidual][column] = job.center ? (first - shift + offset) * scale : 0;
    job.shift_scale[kUnit][column] = unit;
  }
};

struct ApplyShiftScaleToRow {
  template <class Team, class S>
  GCLFAST_DEVICE static void apply(Team team, const ApplyShiftScale<S>& job, int64_t row) {
    using T = Real<S>;
    const S* x = job.x[row];
    const double *shift = job.shift_scale[kShift], *scale = job.shift_scale[kScale];
    const double* residual = job.shift_scale[kResidual];
    S* out = job.out[row];
    GCLFAST_SIMD()
    GCLFAST_LANES(j, team, 0, job.x.columns) {
      out[j] = S(scaled(T(x[j]), T(shift[j]), T(scale[j]), T(residual[j])));
    }
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const ApplyShiftScale<T>& job) {
  Device::template each<ApplyShiftScaleToRow>(context, job, job.x.rows, job.x.columns);
}

}  // namespace gclfast
