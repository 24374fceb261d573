// The functions here have no branches, and serve scalars and vectors alike. All
// are accurate to about one rounding.
#pragma once

#include <type_traits>

#include "common/pair_kernels.h"

namespace gclfast {

// V is T or a vector of T, and Bits has a signed integer of the same size for each of its lanes.
template <class T, class V, class Bits>
struct Elementary {
  static constexpr bool kSingle = sizeof(T) == 4;

  // Returns exp(t), which must not overflow. Where the result would be subnormal, it is 0.
  GCLFAST_DEVICE static Exponential<V> exponential(V t) {
    // The leading part of ln 2 has few enough bits for its product with `whole` to be exact.
    constexpr double kLeading = kSingle ? 0x1.62e4p-1 : 0x1.62e42feep-1;
    constexpr double kTrailing = kSingle ? kLn2 - kLeading : 0x1.a39ef35793c76p-33;
    t = greater(t, all(T(-kBias * kLn2)));
    const V rounded = t * T(1 / kLn2) + kRounder, whole = rounded - kRounder;
    return {power_of_two(rounded), small_expm1(t - whole * T(kLeading) - whole * T(kTrailing))};
  }

  // Returns s ^ exponent, for a normal s > 0 and an exponent in (0, 1].
  GCLFAST_DEVICE static V power(V s, T exponent) {
    // s = 2^binary * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    const Bits binary = (bits(s) - bits(all(T(0.70710678118654752)))) >> kMantissaBits;
    const V mantissa = number(bits(s) - as_exponent(binary));
    const V count = number(binary + bits(all(kRounder))) - kRounder;
    // Splitting the exponent makes `leading * count` exact, so a large count costs no digits.
    const T leading = T(int(exponent * 4096)) / 4096;
    const V rest = count * (exponent - leading) + small_log(mantissa) * (exponent * T(1 / kLn2));
    const V rounded = (count * leading + rest) + kRounder;
    const V fraction = (count * leading - (rounded - kRounder)) + rest;
    return Exponential<V>{power_of_two(rounded), small_expm1(fraction * T(kLn2))}.value();
  }

  // Returns 2 atanh(z) = log((1 + z) / (1 - z)), by its series up to an odd power.
  template <int LastPower>
  GCLFAST_DEVICE static V twice_atanh(V z) {
    const V square = z * z;
    V sum = all(T(2.0 / LastPower));
    GCLFAST_UNROLL
    for (int k = LastPower - 2; k > 0; k -= 2) sum = sum * square + T(2.0 / k);
    return sum * z;
  }

  struct Rotation {
    V cosine, sine;

    GCLFAST_DEVICE Rotation then(const Rotation& other) const {
      return {cosine * other.cosine - sine * other.sine, sine * other.cosine + cosine * other.sine};
    }
  };

  // Returns the rotation by 2 pi `turns`, from the series of half that angle.
  GCLFAST_DEVICE static Rotation rotation(V turns) {
    V rest = turns - ((turns + kRounder) - kRounder);
    rest = rest * rest > T(1) ? V{} : rest;  // So large a number has no fraction.
    const V half = rest * T(3.14159265358979323846), square = half * half;
    V cosine = all(1), sine = all(1);
    GCLFAST_UNROLL
    for (int k = kSingle ? 12 : 22; k > 0; k -= 2) {
      cosine = T(1) - cosine * (square * T(1.0 / (k * (k - 1))));
      sine = T(1) - sine * (square * T(1.0 / (k * (k + 1))));
    }
    sine *= half;
    return {T(1) - T(2) * sine * sine, T(2) * sine * cosine};
  }

 private:
  static constexpr int kMantissaBits = kSingle ? 23 : 52, kBias = kSingle ? 127 : 1023;
  // Adding this rounds to a whole number, which then sits in the low bits of the mantissa.
  static constexpr T kRounder = kSingle ? T(0x1.8p23) : T(0x1.8p52);
  static constexpr double kLn2 = 0.693147180559945309417;

  GCLFAST_DEVICE static V all(T value) { return value - V{}; }
  GCLFAST_DEVICE static Bits bits(V value) { return reinterpreted<Bits>(value); }
  GCLFAST_DEVICE static V number(Bits value) { return reinterpreted<V>(value); }

  GCLFAST_DEVICE static Bits as_exponent(Bits value) {
    if constexpr (std::is_integral_v<Bits>) {
      return Bits(std::make_unsigned_t<Bits>(value) << kMantissaBits);
    } else {
      return value << kMantissaBits;
    }
  }

  GCLFAST_DEVICE static V power_of_two(V rounded) {
    return number(as_exponent(bits(rounded) - bits(all(kRounder)) + kBias));
  }

  // Returns exp(r) - 1 by its Taylor series, for |r| <= ln(2) / 2.
  GCLFAST_DEVICE static V small_expm1(V r) {
    constexpr int kDegree = kSingle ? 7 : 13;
    double coefficient = 1 / (kSingle ? 5040.0 : 6227020800.0);
    V sum = all(T(coefficient));
    GCLFAST_UNROLL
    for (int k = kDegree; k > 2; --k) sum = sum * r + T(coefficient *= k);
    return sum * r * r + r;
  }

  GCLFAST_DEVICE static V small_log(V m) {
    return twice_atanh<kSingle ? 9 : 21>((m - T(1)) / (m + T(1)));
  }
};

}  // namespace gclfast
