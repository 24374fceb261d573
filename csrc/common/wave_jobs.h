// These jobs give each column's empirical characteristic function at equally spaced points, which
// SIGReg compares with a Gaussian's. Wave k of a value x is the cosine and the sine of the angle
// 2 pi `turns` k x, for k from 1 on.
#pragma once

#include "common/views.h"

namespace gclfast {

// The waves come in groups, whose sums fit in registers, and the rows in chunks.
constexpr int kWaveGroup = 16, kWaveRows = 128;

// For each chunk of rows, `sums` gets a row of cosines and a row of sines for each wave.
template <class T>
struct SumWaves {
  Matrix<const T> x;
  double turns;
  int64_t groups;
  Matrix<T> sums;
};

// Fills `gradient` with the sum of each value's cosines and sines, times the rows of `weights`.
template <class T>
struct WaveGradients {
  Matrix<const T> x;
  double turns;
  int64_t groups;
  Matrix<const T> weights;
  Matrix<T> gradient;
};

}  // namespace gclfast
