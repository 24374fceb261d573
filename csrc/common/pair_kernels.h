// These kernel functions of two rows serve scalars and vectors alike.
//
// A kernel maps a measure s of the pair, which is the squared distance or the inner product, to a
// value. Its `slope` times `slope_factor` is the value's derivative by the squared distance.
// `Math` supplies root, inverse_root, power and exponential for the type in use.
#pragma once

#include "common/pairwise_jobs.h"

namespace gclfast {

// exp(t) = scale * (1 + excess). Kept apart, they also give exp(t) - 1 without cancellation.
template <class V>
struct Exponential {
  V scale, excess;

  GCLFAST_DEVICE V value() const { return scale * excess + scale; }
  template <class T>
  GCLFAST_DEVICE V minus(T one) const {
    return scale * excess + (scale - one);
  }
};

struct ScalarMath {
  GCLFAST_DEVICE static float root(float s) { return sqrtf(s); }
  GCLFAST_DEVICE static double root(double s) { return sqrt(s); }
  template <class T>
  GCLFAST_DEVICE static T inverse_root(T, T root) {
    return 1 / root;
  }
  GCLFAST_DEVICE static float power(float s, float exponent) { return powf(s, exponent); }
  GCLFAST_DEVICE static double power(double s, double exponent) { return pow(s, exponent); }
};

// Rows closer than this count as equal, since a slope would overflow. It is about 1e-19 of the
// data's range in float.
template <class T>
constexpr T kTinySquare = sizeof(T) == 4 ? T(0x1p-100) : T(0x1p-900);

// Only classes reach the cap, and they have no gradient.
template <class T>
struct KernelOfDistance {
  static constexpr bool kOfDistance = true;
  T cap;
  GCLFAST_DEVICE explicit KernelOfDistance(const double* parameters) : cap(T(parameters[kCap])) {}

  template <class V>
  GCLFAST_DEVICE V capped(V s) const {
    return lesser(s, cap - V{});
  }
};

template <class T, class Math>
struct EuclideanKernel : KernelOfDistance<T> {
  GCLFAST_DEVICE explicit EuclideanKernel(const double* parameters)
      : KernelOfDistance<T>(parameters) {}

  template <class V>
  GCLFAST_DEVICE V value(V s) const {
    return Math::root(this->capped(s));
  }
  template <class V>
  GCLFAST_DEVICE V slope(V s, V value) const {
    return s > kTinySquare<T> ? Math::inverse_root(s, value) : V{};
  }
};

template <class T, class Math>
struct PowerKernel : KernelOfDistance<T> {
  T half_exponent;
  GCLFAST_DEVICE explicit PowerKernel(const double* parameters)
      : KernelOfDistance<T>(parameters), half_exponent(T(parameters[kHalfExponent])) {}

  template <class V>
  GCLFAST_DEVICE V value(V s) const {
    return s > kTinySquare<T> ? Math::power(this->capped(s), half_exponent) : V{};
  }
  template <class V>
  GCLFAST_DEVICE V slope(V s, V value) const {
    return s > kTinySquare<T> ? value / s : V{};
  }
};

template <class T, class Math>
struct GaussianKernel : KernelOfDistance<T> {
  T rate, floor, minus_one;
  int others;
  const double* ratios;
  GCLFAST_DEVICE explicit GaussianKernel(const double* parameters)
      : KernelOfDistance<T>(parameters),
        rate(T(parameters[kRate])),
        floor(T(parameters[kFloor])),
        minus_one(T(parameters[kMinusOne])),
        others(int(parameters[kRatioCount])),
        ratios(parameters + kRatios) {}

  // Returns the sum of term(exponential, ratio) over the kernels. The unit makes it their mean.
  template <class V, class Term>
  GCLFAST_DEVICE V summed(V s, Term term) const {
    const V any = (floor - this->capped(s)) * rate, t = any < T(0) ? any : V{};
    V sum = term(Math::exponential(t), T(1));
    GCLFAST_NO_UNROLL
    for (int k = 0; k < others; ++k) sum += term(Math::exponential(t * T(ratios[k])), T(ratios[k]));
    return sum;
  }
  template <class V>
  GCLFAST_DEVICE V value(V s) const {
    return summed(s, [&](Exponential<V> power, T) { return power.minus(minus_one); });
  }
  // Equal rows add nothing to the gradient, and a slope there would only add rounding noise.
  template <class V>
  GCLFAST_DEVICE V slope(V s, V) const {
    const V sum = summed(s, [](Exponential<V> power, T ratio) { return power.value() * ratio; });
    return s > T(0) ? sum : V{};
  }
};

// Once centred, the inner product equals minus half the squared distance.
template <class T, class Math>
struct LinearKernel {
  static constexpr bool kOfDistance = false;
  GCLFAST_DEVICE explicit LinearKernel(const double*) {}

  template <class V>
  GCLFAST_DEVICE V value(V s) const {
    return s;
  }
  template <class V>
  GCLFAST_DEVICE V slope(V, V) const {
    return V{} + T(1);
  }
};

GCLFAST_INLINE double slope_factor(PairKernel kernel, const double* parameters) {
  if (kernel == kLinear) return -0.5;
  return kernel == kGaussian ? -parameters[kRate] : parameters[kHalfExponent];
}

template <class Kernel>
struct KernelTag {
  using Type = Kernel;
};

// Calls body(KernelTag<the kernel's type>).
template <class T, class Math, class Body>
void with_kernel(PairKernel kernel, const Body& body) {
  switch (kernel) {
    case kEuclidean:
      return body(KernelTag<EuclideanKernel<T, Math>>{});
    case kPower:
      return body(KernelTag<PowerKernel<T, Math>>{});
    case kGaussian:
      return body(KernelTag<GaussianKernel<T, Math>>{});
    default:
      return body(KernelTag<LinearKernel<T, Math>>{});
  }
}

template <class V, class T>
GCLFAST_DEVICE V shifted(V value, T row_shift, V column_shift) {
  return (value - row_shift) - column_shift;
}

template <class T>
struct GradientCoefficients {
  T own, other;
  GCLFAST_DEVICE explicit GradientCoefficients(const double* weights, double sign = 1)
      : own(T(sign * weights[kOwnWeight])), other(T(sign * weights[kOtherWeight])) {}

  // Returns a pair's *gradient weight*: row j adds this times (x[i] - x[j]) to the gradient of row
  // i, before the gradient's scale is applied.
  template <class V>
  GCLFAST_DEVICE V gradient_weight(V own_centered, V other_centered, V slope) const {
    return (own_centered * own + other_centered * other) * slope;
  }
};

// Returns a squared distance from the sum of two squared norms and the inner product.
template <class V>
GCLFAST_DEVICE V expanded_square(V norms, V product) {
  return norms - 2 * product;
}

// Returns a positive number where `expanded_square` has lost too many digits. The pair is then
// *near*, and is recomputed from the differences of the original rows, forward and backward.
template <class V>
GCLFAST_DEVICE V shortfall(V norms, V square) {
  return norms / 64 - square;
}

}  // namespace gclfast
