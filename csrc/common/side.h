// These steps prepare one input on its own, before the pairs are swept.
#pragma once

#include "common/elementary.h"
#include "common/steps.h"

namespace gclfast {

// Returns the k-th of `count` rows spread evenly over n.
GCLFAST_INLINE int64_t sampled_row(int64_t k, int64_t count, int64_t n) { return k * n / count; }

// Returns the squared distance of two original rows, in the side's scale, over the team's lanes.
template <class Team, class T>
GCLFAST_DEVICE T direct_square(Team team, const T* a, const T* b, int64_t width, T scale) {
  T sum = 0;
  GCLFAST_SIMD(reduction(+ : sum))
  GCLFAST_LANES(k, team, 0, width) {
    const T difference = (a[k] - b[k]) * scale;
    sum += difference * difference;
  }
  return team.sum(sum);
}

// A median, unlike a mean, ignores outliers and lands exactly on a value that most rows share.
struct CenterColumn {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareSide<T>& job, int64_t column) {
    constexpr int kSample = 64;
    const Matrix<const T> x = job.side.x;
    const int count = int(lesser<int64_t>(kSample, x.rows));
    T sample[kSample];
    for (int k = 0; k < kSample; ++k) {
      sample[k] = k < count ? x[count < kSample ? k : sampled_row(k, kSample, x.rows)][column]
                            : T(INFINITY);
    }
    // The median is the largest value that has at most half of the others below it.
    double median = -INFINITY, too_high = INFINITY;
    GCLFAST_LANES(k, team, 0, count) {
      const T candidate = sample[k];
      if (!(candidate > median && candidate <= too_high)) continue;
      int below = 0;
      GCLFAST_SIMD(reduction(+ : below))
      for (int other = 0; other < kSample; ++other) below += sample[other] < candidate;
      (below <= count / 2 ? median : too_high) = candidate;
    }
    median = team.max(median);
    if (team.rank() == 0) job.side.center[column] = T(median);
  }
};

struct MeasureRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareSide<T>& job, int64_t i) {
    const T *row = job.side.x[i], *center = job.side.center;
    T largest = 0, poison = 0;
    uint64_t id = 0;
    GCLFAST_SIMD(reduction(max : largest) reduction(+ : poison, id))
    GCLFAST_LANES(k, team, 0, job.side.x.columns) {
      const T offset = row[k] - center[k];
      largest = greater(largest, offset < 0 ? -offset : offset);
      poison += 0 * offset;
      id += summable_hash(bits_of(row[k] + T(0)) + uint64_t(k) * 0x9E3779B97F4A7C15u);
    }
    const double extent = team.max(largest) + team.sum(poison);
    id = team.sum(id);
    if (team.rank() != 0) return;
    job.scratch[i] = extent;
    job.side.ids[i] = int64_t(id);
  }
};

struct ChooseScale {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareSide<T>& job) {
    // This leaves a margin below for tiny distances, and above for sums of fourth powers.
    constexpr double kLargestValue = 0x1p12;
    double largest = 0, poison = 0;
    GCLFAST_LANES(i, team, 0, job.side.x.rows) {
      largest = greater(largest, job.scratch[i]);
      poison += 0 * job.scratch[i];
    }
    largest = team.max(largest) + team.sum(poison);
    double bits = 0, count = 0;
    GCLFAST_LANES(i, team, 0, job.side.x.rows) {
      if (!(job.scratch[i] > 0 && largest > 0)) continue;
      bits += ilogb(largest) - ilogb(job.scratch[i]);
      count += 1;
    }
    bits = team.sum(bits);
    count = team.sum(count);
    if (team.rank() != 0) return;
    // If an outlier's squares may overflow, the scale can follow the other rows.
    const double span = bits * reciprocal_or_zero(count);
    const int lift = job.may_overflow ? int(lesser(greater(span - 24, 0.0), 100.0)) : 0;
    const double top = ldexp(kLargestValue, lift), unit = binary_unit<T>(largest / top);
    job.side.parameters[kSpanBits] = span - lift;
    job.side.parameters[kSideScale] = unit == 0 ? 1 : 1 / unit;
    job.side.parameters[kLargestNorm] = top * top * job.side.x.columns;
  }
};

struct NormOfRow {
  template <class Team, class T>
  GCLFAST_DEVICE static void apply(Team team, const PrepareSide<T>& job, int64_t i) {
    const T *row = job.side.x[i], *center = job.side.center;
    const T scale = T(job.side.parameters[kSideScale]);
    double sum = 0;
    GCLFAST_SIMD(reduction(+ : sum))
    GCLFAST_LANES(k, team, 0, job.side.x.columns) {
      const double value = (row[k] - center[k]) * scale;
      sum += value * value;
    }
    sum = team.sum(sum);
    if (team.rank() == 0) job.side.rows[kNorm][i] = T(sum);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const PrepareSide<T>& job) {
  const Matrix<const T> x = job.side.x;
  Device::template each<CenterColumn>(context, job, x.columns, 512);
  Device::template each<MeasureRow>(context, job, x.rows, 2 * x.columns + 32);
  Device::template once<ChooseScale>(context, job);
  Device::template each<NormOfRow>(context, job, x.rows, x.columns + 16);
}

// The pilot is the kernel between every row and a few sampled ones. U-centring it estimates each
// row's u, and does so without harm from an outlier among the sampled rows.
template <class Kernel, bool Stored = false>
struct Pilot {
  GCLFAST_INLINE static int64_t size(int64_t n) { return n < kPilotRows ? n : kPilotRows; }

  template <class Team, class T>
  GCLFAST_DEVICE static T measure(Team team, const CalibrateSide<T>& job, int64_t i, int64_t j) {
    if (Stored) return job.measures[i][j];
    const Side<T>& side = job.side;
    const T *a = side.x[i], *b = side.x[j], scale = T(side.parameters[kSideScale]);
    if constexpr (Kernel::kOfDistance) {
      return direct_square(team, a, b, side.x.columns, scale);
    } else {
      T sum = 0;
      GCLFAST_SIMD(reduction(+ : sum))
      GCLFAST_LANES(k, team, 0, side.x.columns) {
        sum += ((a[k] - side.center[k]) * scale) * ((b[k] - side.center[k]) * scale);
      }
      return team.sum(sum);
    }
  }

  struct MeasureSample {
    template <class Team, class T>
    GCLFAST_DEVICE static void apply(Team team, const CalibrateSide<T>& job, int64_t k) {
      const int64_t n = job.side.x.rows, m = size(n);
      for (int64_t l = 0; l < m; ++l) {
        const T s = measure(team, job, sampled_row(k, m, n), sampled_row(l, m, n));
        if (team.rank() == 0) job.pilot[k][l] = s;
      }
    }
  };

  struct SetParameters {
    template <class T>
    GCLFAST_DEVICE static void set_gaussian(const CalibrateSide<T>& job, double* parameters) {
      const double scale = parameters[kSideScale];
      const double rate = job.median ? 1.0 / *job.median : 1 / (job.bandwidth * scale) / scale;
      // Below `flat` the kernel is linear to within rounding, so a larger rate changes only its
      // unit, and keeps its squares from underflowing.
      const double flat = Limits<T>::kEpsilon / 64 / parameters[kLargestNorm];
      parameters[kRate] = lesser(greater(rate, flat), 1 / double(kTinySquare<T>));
      parameters[kFloor] = job.smallest ? lesser<double>(*job.smallest, parameters[kCap]) : 0;
      parameters[kRootUnit] = sqrt(lesser(rate / flat, 1.0) / (1 + job.ratios.columns)) *
                              exp(-parameters[kFloor] * parameters[kRate] / 2);
      // Beside an extreme outlier, the distances that this kernel resolves have underflowed.
      const bool underflows = 2 * parameters[kSpanBits] > -ilogb(double(kTinySquare<T>)) - 12;
      if (underflows && (job.median || rate * kTinySquare<T> > 0x1p-20))
        parameters[kRootUnit] = NAN;
    }

    template <class Team, class T>
    GCLFAST_DEVICE static void apply(Team team, const CalibrateSide<T>& job) {
      const int64_t m = size(job.side.x.rows);
      double* parameters = job.side.parameters;
      if (team.rank() == 0) {
        parameters[kHalfExponent] = job.exponent / 2;
        parameters[kRate] = parameters[kFloor] = parameters[kMinusOne] = 0;
        parameters[kRatioCount] = job.ratios.columns;
        for (int k = 0; k < kMostRatios; ++k) {
          parameters[kRatios + k] = k < job.ratios.columns ? job.ratios[0][k] : 0;
        }
        const double scale = parameters[kSideScale];
        parameters[kCap] = job.cap > 0 ? job.cap * scale * scale : INFINITY;
        parameters[kRootUnit] = pow(scale, -job.exponent / 2);
        if (job.kernel == kGaussian) set_gaussian(job, parameters);
      }
      team.sync();
      const auto sum_rows = [&] {
        const Kernel kernel(parameters);
        double total = 0;
        GCLFAST_LANES(k, team, 0, m) {
          double sum = 0;
          for (int64_t l = 0; l < m; ++l) sum += k == l ? 0 : kernel.value(T(job.pilot[k][l]));
          total += job.pilot[kPilotRows][k] = sum;
        }
        return team.sum(total);
      };
      double total = sum_rows();
      if (job.kernel == kGaussian && 2 * total >= m * (m - 1) * (1 + job.ratios.columns)) {
        // Most values are near 1, and their digits are in the distance from it.
        team.sync();
        if (team.rank() == 0) parameters[kMinusOne] = 1;
        team.sync();
        total = sum_rows();
      }
      GCLFAST_LANES(k, team, 0, m) {
        double& sum = job.pilot[kPilotRows][k];
        sum = m < 3 ? 0 : (sum - total / (2 * (m - 1))) / (m - 2);
      }
    }
  };

  struct ShiftRow {
    template <class Team, class T>
    GCLFAST_DEVICE static void apply(Team team, const CalibrateSide<T>& job, int64_t i) {
      const int64_t n = job.side.x.rows, m = size(n);
      const Kernel kernel(job.side.parameters);
      double sum = 0;
      int count = 0;
      for (int64_t k = 0; k < m; ++k) {
        const int64_t j = m == n ? k : sampled_row(k, kPilotRows, n);
        if (j == i) continue;
        sum += kernel.value(measure(team, job, i, j)) - job.pilot[kPilotRows][k];
        ++count;
      }
      if (team.rank() == 0) job.side.rows[kPilotShift][i] = m < 3 ? T(0) : T(sum / count);
    }
  };
};

template <class T>
struct PilotMath : ScalarMath {
  GCLFAST_DEVICE static Exponential<T> exponential(T t) {
    return Elementary<T, T, std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>::exponential(t);
  }
};

template <class Device, class T>
void execute(Device, const Context& context, const CalibrateSide<T>& job) {
  with_kernel<T, PilotMath<T>>(job.kernel, [&](auto tag) {
    using Steps = Pilot<typename decltype(tag)::Type>;
    const int64_t n = job.side.x.rows, cost = kPilotRows * (job.side.x.columns / 4 + 32);
    Device::template each<typename Steps::MeasureSample>(context, job, Steps::size(n), cost);
    Device::template once<typename Steps::SetParameters>(context, job);
    Device::template each<typename Steps::ShiftRow>(context, job, n, cost);
  });
}

}  // namespace gclfast
