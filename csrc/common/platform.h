// These helpers let one piece of source compile for every instruction set and for CUDA.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

// Helpers outside a target's namespace must always inline. Otherwise the linker keeps one copy for
// all targets, and that copy may hold instructions that the processor lacks.
#if defined(__CUDACC__)
#define GCLFAST_INLINE __host__ __device__ __forceinline__
#define GCLFAST_DEVICE __device__ __forceinline__
#else
#define GCLFAST_INLINE inline __attribute__((always_inline))
#define GCLFAST_DEVICE GCLFAST_INLINE
#endif

#define GCLFAST_PRAGMA(text) _Pragma(#text)
#if defined(__CUDACC__)
#define GCLFAST_SIMD(...)
#define GCLFAST_UNROLL GCLFAST_PRAGMA(unroll)
#define GCLFAST_NO_UNROLL GCLFAST_PRAGMA(unroll 1)
#elif defined(GCLFAST_EMULATED)
#define GCLFAST_SIMD(...)
#define GCLFAST_UNROLL
#define GCLFAST_NO_UNROLL
#else
#define GCLFAST_SIMD(...) GCLFAST_PRAGMA(omp simd __VA_ARGS__)
#define GCLFAST_UNROLL GCLFAST_PRAGMA(GCC unroll 32)
#define GCLFAST_NO_UNROLL GCLFAST_PRAGMA(GCC unroll 1)
#if defined(__clang__)
// Clang leaves a maximum of floats scalar, and warns. Those loops take one pass over the input.
#pragma clang diagnostic ignored "-Wpass-failed"
#endif
#endif

namespace gclfast {

template <class T>
GCLFAST_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GCLFAST_INLINE T greater(T a, T b) {
  return a < b ? b : a;
}

GCLFAST_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
GCLFAST_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class T>
struct Limits;

template <>
struct Limits<float> {
  static constexpr double kEpsilon = 0x1p-23;
  static constexpr int kMaxExponent = 126;
};

template <>
struct Limits<double> {
  static constexpr double kEpsilon = 0x1p-52;
  static constexpr int kMaxExponent = 1022;
};

// Returns the value, and leaves 0 in its place.
template <class T>
GCLFAST_INLINE T taken(T& place) {
  const T value = place;
  place = 0;
  return value;
}

// Returns the first index for which `holds` is true, or else `count`. It must stay true from there
// on.
template <class Predicate>
GCLFAST_DEVICE int64_t first_where(int64_t count, Predicate holds) {
  int64_t low = 0, high = count;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Returns a power of two near `magnitude` that T can hold, as can its reciprocal. Dividing by it is
// exact. Zero gives zero, and anything that is not finite gives NaN.
template <class T>
GCLFAST_INLINE double binary_unit(double magnitude) {
  if (magnitude == 0 || magnitude - magnitude != 0) return magnitude - magnitude;
  int exponent = 0;
  frexp(magnitude, &exponent);
  constexpr int kLimit = Limits<T>::kMaxExponent;
  return ldexp(1.0, greater(-kLimit, lesser(exponent, kLimit)));
}

GCLFAST_INLINE double reciprocal_or_zero(double value) { return value == 0 ? 0 : 1 / value; }

template <class To, class From>
GCLFAST_INLINE To reinterpreted(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(result));
  return result;
}

GCLFAST_INLINE uint64_t bits_of(double value) { return reinterpreted<uint64_t>(value); }

// This is the finaliser of SplitMix64, a bijection whose output bits each depend on all input bits.
GCLFAST_INLINE uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9u;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBu;
  return bits ^ (bits >> 31);
}

// Returns 64 random bits, which differ for each index. The top 53 match `draws` in
// gclfast/runtime/counter_rng.py.
GCLFAST_INLINE uint64_t draw(uint64_t key, uint64_t index) {
  return scramble(scramble(index) ^ key);
}

// Hashes one member of a set whose hash is the sum of its members' hashes. One round would not do:
// scramble(2 x) equals 2 scramble(x) for one x in 64.
GCLFAST_INLINE uint64_t summable_hash(uint64_t bits) {
  return scramble(scramble(bits) ^ 0x9E3779B97F4A7C15u);
}

}  // namespace gclfast
