// These jobs do a whole pass of a loss over a minibatch, where launches cost more than the
// arithmetic. They use no cuBLAS, and keep the n x n measures of the pairs for the backward pass.
#pragma once

#include "common/info_nce_jobs.h"
#include "common/moments_jobs.h"
#include "common/pairwise_jobs.h"

namespace gclfast {

constexpr int64_t kMinibatchRows = kMedianRows;

// This holds the same job for x and for y, or for one of them. One launch serves both.
template <class Job>
struct Sides {
  Job jobs[2];
  int count;

  void add(const Job& job) { jobs[count++] = job; }
};

// The selection counts 8 bits at a time, in up to this many blocks for each middle value.
constexpr int64_t kMedianBins = 256, kMedianBlocks = 64;
constexpr int64_t kMedianScratch = 2 * 2 * (kMedianBlocks + 1) * kMedianBins;

// Fills `median` from the squares above the diagonal. `scratch` has kMedianScratch elements.
template <class T>
struct SelectMedian {
  RepairMedian<T> repair;
  int64_t* scratch;
};

template <class T>
using SelectMedians = Sides<SelectMedian<T>>;

// Fills `out` with the squared distances among the rows that the median heuristic samples.
template <class T>
struct SampleSquares {
  Side<T> side;
  Matrix<T> out;
};

// This holds what PrepareSide and CalibrateSide need for one input. If `calibrate.median` or
// `calibrate.smallest` is given, it must be `found`, which the job then fills.
template <class T>
struct MinibatchSide {
  CalibrateSide<T> calibrate;
  Matrix<T> measures;
  double* scratch;  // It has n elements.
  T* found;
  int64_t* median_scratch;
};

// Prepares both sides, sums the pairs into `sums`, and then does `finish`, which reads them.
template <class T>
struct MinibatchPairs {
  MinibatchSide<T> x, y;
  Matrix<double> sums;
  FinishPairs<T> finish;
};

// Fills one input's gradient, with its scale applied. `weights` is that input's row of PairWeight.
template <class T>
struct MinibatchPairGradient {
  Side<T> own, other;
  Matrix<const T> own_measures, other_measures;
  PairKernel kernel;
  const double* weights;
  const T* upstream;
  Matrix<T> gradient;
};

template <class T>
using MinibatchPairGradients = Sides<MinibatchPairGradient<T>>;

// Computes the whole forward pass of InfoNCE. `logits` is 2 n x n: those of x's rows, then those of
// y's.
template <class T>
struct MinibatchInfoNce {
  PrepareInfoNce<T> prepare;
  FinishInfoNce<T> finish;
  Matrix<T> logits;
};

// Fills the gradient of `finish`, from the n x n logits of its x. It first fills the sums that
// `finish` reads.
template <class T>
struct MinibatchInfoNceGradient {
  FinishInfoNceGradient<T> finish;
  Matrix<const T> logits;
};

template <class T>
using MinibatchInfoNceGradients = Sides<MinibatchInfoNceGradient<T>>;

// Finds the shifts and scales from one group of rows, then the Gram matrix, and then the terms.
template <class T>
struct MinibatchMoments {
  Sides<FindShiftScale<T>> shift_scales;
  Gram<T> gram;
  MomentTerms<T> terms;
};

// Computes gradient = scaled(Z) right, where right is what ScaleCoefficients makes of
// `coefficients`, which has this input's columns. Only the columns [begin, end) of Z count. It may
// not overwrite x or y.
template <class T>
struct MinibatchMomentGradient {
  Matrix<const T> x, y;
  ShiftScale shift_scale;
  Matrix<const double> coefficients;
  const double* scales;
  int64_t begin, end;
  const T* upstream;
  Matrix<T> gradient;
};

template <class T>
using MinibatchMomentGradients = Sides<MinibatchMomentGradient<T>>;

}  // namespace gclfast
