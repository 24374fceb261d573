// With s[i][j] the sign of x[i] - x[j] and B the centred distances of y, let g = the row sums of
// s B. The sum of A B is then 2 x . g, and its gradient is 2 g. Prefix sums give all of g but the
// sum of s[i][j] |y[i] - y[j]|. That needs sums over the samples that are lower in both variables,
// which a merge sort collects (Chaudhuri and Hu 2019).
#include "cpu/device.h"
#include "cpu/sorted_jobs.h"

namespace gclfast::GCLFAST_ISA {
namespace {

// These are sums of the masses, and of the masses times x and times y.
struct Sums {
  double mass, moment[2];

  GCLFAST_INLINE void add(const Sums& other, double factor) {
    mass += factor * other.mass;
    moment[0] += factor * other.moment[0];
    moment[1] += factor * other.moment[1];
  }
  // Returns the sum of mass * (value - that sample's value) along one axis.
  GCLFAST_INLINE double gap(int axis, double value) const { return value * mass - moment[axis]; }
};

struct Sample {
  double value[2], mass;
  Sums lower;            // These cover the samples that come earlier along both axes.
  double distances[2];   // These are the row sums of the two matrices of distances.
  int32_t index, place;  // The index is in the input, and the place in the order of y.

  GCLFAST_INLINE Sums own() const { return {mass, {mass * value[0], mass * value[1]}}; }
};

// Sorts by x, stably, into `out`. Both arrays start with the same samples.
void merge_sort(Sample* __restrict spare, Sample* __restrict out, int64_t count) {
  if (count < 2) return;
  const int64_t half = count / 2;
  merge_sort(out, spare, half);
  merge_sort(out + half, spare + half, count - half);
  const Sample *left = spare, *right = spare + half, *const middle = right, *end = spare + count;
  Sums passed = {};
  // The comparison is unpredictable, so it steers arithmetic and not a branch.
  for (; left < middle && right < end; ++out) {
    const int64_t from_right = right->value[0] < left->value[0];
    const Sample* next = left + ((right - left) & -from_right);
    Sums lower = next->lower;
    lower.add(passed, double(from_right));
    passed.add(next->own(), double(1 - from_right));
    *out = *next;
    out->lower = lower;
    right += from_right;
    left += 1 - from_right;
  }
  for (; left < middle; ++out) *out = *left++;
  for (; right < end; ++out) {
    *out = *right++;
    out->lower.add(passed, 1);
  }
}

int64_t end_of_ties(const Sample* samples, int64_t n, int axis, int64_t first) {
  int64_t end = first + 1;
  while (end < n && samples[end].value[axis] == samples[first].value[axis]) ++end;
  return end;
}

// The centred distance is |v[i] - v[j]| - shift(i) - shift(j).
struct Centering {
  double factor, offset, total_shift;

  GCLFAST_INLINE double shift(const Sample& sample, int axis) const {
    return sample.distances[axis] * factor - offset;
  }
};

// Fills the row sums of samples that ascend along the axis.
Centering sum_distances(Sample* samples, int64_t n, int axis, const Sums& all, bool unbiased) {
  Sums before = {};
  double total = 0;
  for (Sample* sample = samples; sample < samples + n; ++sample) {
    const double value = sample->value[axis];
    sample->distances[axis] = 2 * before.gap(axis, value) - all.gap(axis, value);
    total += sample->mass * sample->distances[axis];
    before.add(sample->own(), 1);
  }
  const double m = all.mass - 2 * unbiased, offset = total / (2 * m * (all.mass - unbiased));
  return {1 / m, offset, total / m - all.mass * offset};
}

struct Products {
  double cross, own;
};

// Sweeps samples that ascend along the axis. The gradients may both be null.
Products sweep(const Sample* samples, int64_t n, int axis, const Sums& all,
               const Centering (&centerings)[2], double* of_cross, double* of_own) {
  const int other = 1 - axis;
  Sums before = {};
  double shifts_before[2] = {}, cross = 0, own = 0, squares = 0;
  for (int64_t first = 0, end; first < n; first = end) {
    end = end_of_ties(samples, n, axis, first);
    Sums ties = {};
    double signed_shifts[2];
    for (int k = 0; k < 2; ++k) signed_shifts[k] = shifts_before[k] - centerings[k].total_shift;
    for (int64_t i = first; i < end; ++i) {
      ties.add(samples[i].own(), 1);
      for (int k = 0; k < 2; ++k)
        shifts_before[k] += samples[i].mass * centerings[k].shift(samples[i], k);
    }
    for (int k = 0; k < 2; ++k) signed_shifts[k] += shifts_before[k];
    const double signs = 2 * before.mass + ties.mass - all.mass;
    for (const Sample* sample = samples + first; sample < samples + end; ++sample) {
      const double value = sample->value[axis], partner = sample->value[other];
      // Ties ascend along the other axis, so what their order has added is known.
      const double signed_distances = 4 * sample->lower.gap(other, partner) -
                                      2 * before.gap(other, partner) - sample->distances[other] -
                                      ties.gap(other, partner);
      const auto gradient = [&](double sum, int k) {
        const double shifts = centerings[k].shift(*sample, k) * signs + signed_shifts[k];
        return 2 * sample->mass * (sum - shifts);
      };
      const double by_cross = gradient(signed_distances, other);
      const double by_own = gradient(all.gap(axis, value), axis);
      cross += value * by_cross;
      own += value * by_own;
      squares += 2 * sample->mass * value * all.gap(axis, value);
      if (of_cross) of_cross[sample->index] = by_cross, of_own[sample->index] = 2 * by_own;
      before.add(sample->own(), 1);
    }
  }
  // Centring has left only rounding noise where it keeps so little of the squared distances.
  return {cross, own <= 1e-13 * squares ? 0 : own};
}

void sum_variable(const SortedSums& job, int64_t variable, Sample* by_y, Sample* by_x) {
  const int64_t n = job.x.columns;
  Sums all = {};
  const int64_t partner = job.y.rows > 1 ? variable : 0;
  for (int64_t k = 0; k < n; ++k) {
    const int32_t i = int32_t(job.orders[partner][k]);
    by_y[k] = {
        {job.x[variable][i], job.y[partner][i]}, job.masses ? job.masses[i] : 1, {}, {}, i, 0};
    all.add(by_y[k].own(), 1);
  }
  for (int64_t first = 0, end; first < n; first = end) {
    end = end_of_ties(by_y, n, 1, first);
    if (end - first == 1) continue;
    memcpy(by_x, by_y + first, (end - first) * sizeof(Sample));
    merge_sort(by_x, by_y + first, end - first);
  }
  Centering centerings[2];
  centerings[1] = sum_distances(by_y, n, 1, all, job.unbiased);
  for (int32_t i = 0; i < n; ++i) {
    by_y[i].lower = {};
    by_y[i].place = i;
    by_x[i] = by_y[i];
  }
  merge_sort(by_y, by_x, n);
  centerings[0] = sum_distances(by_x, n, 0, all, job.unbiased);
  for (int64_t i = 0; i < n; ++i) by_y[by_x[i].place] = by_x[i];

  const auto row = [&](int k) {
    return job.gradients.data ? job.gradients[kSortedGradients * variable + k] : nullptr;
  };
  const Products x = sweep(by_x, n, 0, all, centerings, row(kXyByX), row(kXxByX));
  const Products y = sweep(by_y, n, 1, all, centerings, row(kXyByY), row(kYyByY));
  job.totals[variable][kSortedXy] = x.cross;
  job.totals[variable][kSortedXx] = x.own;
  job.totals[variable][kSortedYy] = y.own;
}

}  // namespace

void execute(Cpu, const Context& context, const SortedSums& job) {
  const int64_t n = job.x.columns, workers = worker_count(context, job.x.rows);
  const Scratch<Sample> scratch(2 * workers, n);
  advise_huge_pages(scratch[0], 2 * workers * n * sizeof(Sample));
  parallel_for(context, job.x.rows, [&](int64_t variable, int worker) {
    sum_variable(job, variable, scratch[2 * worker], scratch[2 * worker + 1]);
  });
}

template void run_kernel(const Context&, const SortedSums&);

}  // namespace gclfast::GCLFAST_ISA
