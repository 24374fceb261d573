// This kernel solves an SVM's dual by sequential minimal optimisation, with the second-order choice
// of pairs by Fan, Chen and Lin (2005).
//
// Sample i has the weight w_i, which lies between 0 and its sign times C, and the residual
// r_i = sign_i - sum_j w_j K_ij. The weights are optimal when no weight that can rise has a larger
// residual than one that can fall. Each round takes the samples that break this rule, improves them
// in float, and then updates all the sums in double. Each C starts from the one before.
#include "cpu/device.h"
#include "cpu/svm_jobs.h"
#include "cpu/vector_math.h"

namespace gclfast::GCLFAST_ISA {
namespace {

using V = Vector<float>;
constexpr int kWidth = kLanes<float>;
constexpr double kTolerance = 1e-3, kShareOfGapLeft = 0.1;
// Float residuals drift, so a round ends after this many steps for each of its samples.
constexpr int64_t kStepsPerSample = 20;
constexpr float kBlocked = 1e30f, kLeastCurvature = 1e-7f;

// This finds the place of the largest value, a vector at a time.
class Largest {
 public:
  GCLFAST_INLINE void see(V values) {
    const auto larger = values > values_;
    values_ = larger ? values : values_;
    places_ = larger ? next_ : places_;
    next_ += kWidth;
  }
  GCLFAST_INLINE float value() const { return max_lanes(values_); }
  GCLFAST_INLINE int64_t place() const {
    return int64_t(max_lanes(values_ == value() ? places_ : V{}));
  }

 private:
  V values_ = splat(-kBlocked), places_{}, next_ = lane_numbers<float>();
};

class Solver {
 public:
  explicit Solver(const SvmPath& job)
      : job_(job),
        doubles_(3, job.squares.rows),
        floats_(4, job.squares.rows),
        indices_(3, job.count),
        cache_(1, job.count * round_up(job.count, kWidth)) {
    for (int64_t i = 0; i < job.squares.rows; ++i) weights_[i] = sums_[i] = 0;
  }

  void solve(double penalty, double* decisions) {
    // Weights at the bound mostly stay there. Without any, the last solution still holds.
    bool bounded = false;
    for (int64_t i = 0; i < job_.count; ++i) bounded |= fabs(weights_[i]) == penalty_;
    for (int64_t i = 0; bounded && penalty_ > 0 && i < job_.squares.rows; ++i) {
      weights_[i] = weights_[i] / penalty_ * penalty;
      sums_[i] *= penalty / penalty_;
    }
    penalty_ = penalty;
    for (measure_gap(); highest_ - lowest_ >= kTolerance; measure_gap()) {
      choose_samples();
      improve(float(greater(kTolerance / 2, kShareOfGapLeft * (highest_ - lowest_))));
      update_sums();
    }
    const double bias = intercept();
    for (int64_t i = 0; i < job_.squares.rows; ++i) decisions[i] = sums_[i] + bias;
  }

 private:
  double residual(int64_t i) const { return job_.signs[i] - sums_[job_.rows[i]]; }
  double ceiling(int64_t i) const { return job_.signs[i] > 0 ? penalty_ : 0; }
  double floor(int64_t i) const { return job_.signs[i] > 0 ? 0 : -penalty_; }
  bool can_rise(int64_t i) const { return weights_[i] < ceiling(i); }
  bool can_fall(int64_t i) const { return weights_[i] > floor(i); }

  GCLFAST_INLINE V kernel(V squares) const {
    return VectorMath<float>::exponential(squares * float(-job_.gamma)).value();
  }

  void measure_gap() {
    highest_ = -HUGE_VAL, lowest_ = HUGE_VAL;
    for (int64_t i = 0; i < job_.count; ++i) {
      if (can_rise(i)) highest_ = greater(highest_, residual(i));
      if (can_fall(i)) lowest_ = lesser(lowest_, residual(i));
    }
  }

  double intercept() const {
    double total = 0, free = 0;
    for (int64_t i = 0; i < job_.count; ++i) {
      if (can_rise(i) && can_fall(i)) total += residual(i), ++free;
    }
    return free > 0 ? total / free : (highest_ + lowest_) / 2;
  }

  void mark_bounds(int64_t a) {
    no_rise_[a] = can_rise(chosen_[a]) ? 0 : kBlocked;
    no_fall_[a] = can_fall(chosen_[a]) ? 0 : kBlocked;
  }

  void choose_samples() {
    size_ = cached_ = 0;
    for (int64_t i = 0; i < job_.count; ++i) {
      const double r = residual(i);
      if (!(can_rise(i) && r >= lowest_) && !(can_fall(i) && r <= highest_)) continue;
      chosen_[size_] = int32_t(i), columns_[size_] = int32_t(job_.rows[i]), slots_[size_] = -1;
      before_[size_] = weights_[i], residuals_[size_] = float(r - lowest_);
      mark_bounds(size_++);
    }
    padded_ = round_up(size_, kWidth);
    for (int64_t a = size_; a < padded_; ++a) {
      residuals_[a] = 0, no_rise_[a] = no_fall_[a] = kBlocked;
    }
  }

  // Returns the kernel between one chosen sample and all of them. It is computed at its first use.
  const float* kernel_row(int64_t a) {
    if (slots_[a] >= 0) return cache_[0] + slots_[a] * padded_;
    float* row = cache_[0] + (slots_[a] = cached_++) * padded_;
    const float* squares = job_.squares[columns_[a]];
    for (int64_t b = 0; b < size_; ++b) row[b] = squares[columns_[b]];
    for (int64_t b = size_; b < padded_; ++b) row[b] = 0;
    for (int64_t b = 0; b < padded_; b += kWidth) store(row + b, kernel(load(row + b)));
    return row;
  }

  void improve(float target_gap) {
    float* const residuals = residuals_;
    const float *const no_rise = no_rise_, *const no_fall = no_fall_;
    const int64_t padded = padded_;
    Largest first;
    for (int64_t b = 0; b < padded; b += kWidth) first.see(load(residuals + b) - load(no_rise + b));
    for (int64_t steps = kStepsPerSample * size_; steps > 0; --steps) {
      const int64_t up = first.place();
      const float top = first.value(), *up_row = kernel_row(up);
      Largest second;
      V widest{};
      for (int64_t b = 0; b < padded; b += kWidth) {
        const V gap = greater(top - load(residuals + b) - load(no_fall + b), V{});
        widest = greater(widest, gap);
        second.see(gap * gap / greater(1 - load(up_row + b), splat(kLeastCurvature)));
      }
      if (max_lanes(widest) < target_gap) return;
      const int64_t down = second.place(), i = chosen_[up], j = chosen_[down];
      const double rise = ceiling(i) - weights_[i], fall = weights_[j] - floor(j);
      const double wanted =
          (top - residuals[down]) / greater(1 - up_row[down], kLeastCurvature) / 2;
      const double step = lesser(wanted, lesser(rise, fall));
      weights_[i] = step == rise ? ceiling(i) : weights_[i] + step;
      weights_[j] = step == fall ? floor(j) : weights_[j] - step;
      mark_bounds(up), mark_bounds(down);
      const float* down_row = kernel_row(down);
      first = Largest();
      for (int64_t b = 0; b < padded; b += kWidth) {
        const V r = load(residuals + b) - float(step) * (load(up_row + b) - load(down_row + b));
        store(residuals + b, r);
        first.see(r - load(no_rise + b));
      }
    }
  }

  void update_sums() {
    const int64_t n = job_.squares.rows;
    float* const row = row_;
    double* const sums = sums_;
    for (int64_t a = 0; a < size_; ++a) {
      const double change = weights_[chosen_[a]] - before_[a];
      if (change == 0) continue;
      const float* squares = job_.squares[columns_[a]];
      int64_t b = 0;
      for (; b + kWidth <= n; b += kWidth) store(row + b, kernel(load(squares + b)));
      if (b < n) store(row + b, kernel(load_first(squares + b, int(n - b))));
      GCLFAST_SIMD()
      for (int64_t k = 0; k < n; ++k) sums[k] += change * row[k];
    }
  }

  const SvmPath job_;
  const Scratch<double> doubles_;
  const Scratch<float> floats_;
  const Scratch<int32_t> indices_;
  const Scratch<float> cache_;
  double *const weights_ = doubles_[0], *const sums_ = doubles_[1];
  float* const row_ = floats_[0];
  // These have an entry for each sample of the round.
  double* const before_ = doubles_[2];
  float *const residuals_ = floats_[1], *const no_rise_ = floats_[2], *const no_fall_ = floats_[3];
  int32_t *const chosen_ = indices_[0], *const columns_ = indices_[1], *const slots_ = indices_[2];
  int64_t size_ = 0, padded_ = 0;
  int32_t cached_ = 0;
  double penalty_ = 0, highest_ = 0, lowest_ = 0;
};

}  // namespace

void execute(Cpu, const Context&, const SvmPath& job) {
  Solver solver(job);
  for (int64_t p = 0; p < job.decisions.rows; ++p) solver.solve(job.penalties[p], job.decisions[p]);
}

template void run_kernel(const Context&, const SvmPath&);

}  // namespace gclfast::GCLFAST_ISA
