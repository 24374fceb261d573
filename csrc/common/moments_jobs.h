// These jobs serve the statistics that depend on the data only through its first two moments.
// Throughout, x is n x p, y is n x q (or absent), Z = [x y] and m = p + q. The jobs that read or
// write the rows themselves, up to CrossProduct, also take Bfloat16 for T.
#pragma once

#include "common/dependence.h"
#include "common/views.h"

namespace gclfast {

// A ShiftScale has one column for each column of the data, and maps a value v to
//   scaled(v) = (v - shift) * scale - residual
// which has mean 0 and lies in about [-1, 1]. The shift is the mean rounded to the data's type, and
// the residual is what that rounding left. The scale is 1 / unit, a power of two. A constant
// column has the unit 0, and the scale 1.
enum ShiftScaleRow { kShift, kScale, kResidual, kUnit, kShiftScaleRows };
using ShiftScale = Matrix<const double>;

// These are the rows of FindShiftScale::partials for one group of rows. The sum is of differences
// from the first row of x, so that an offset costs no digits and a constant column's mean is exact.
enum ColumnPartial { kLowest, kHighest, kOffsetSum, kColumnPartials };

// Fills the shift and scale of x. Without `center`, it only rescales. `partials` is scratch with a
// multiple of 3 rows and p columns: 3 rows for each group of x's rows.
template <class T>
struct FindShiftScale {
  Matrix<const T> x;
  bool center;
  Matrix<double> partials, shift_scale;
};

// Computes out = scaled(x).
template <class T>
struct ApplyShiftScale {
  Matrix<const T> x;
  ShiftScale shift_scale;
  Matrix<T> out;
};

// Says which blocks of an m x m matrix matter: x with x and y with y, or x with y.
struct Blocks {
  bool within, between;
};

// Computes gram = scaled(Z)' scaled(Z), with products in T and sums of blocks of rows in double.
// Blocks that are not asked for are left as they are.
template <class T>
struct Gram {
  Matrix<const T> x, y;
  ShiftScale shift_scale;
  Blocks blocks;
  Matrix<double> gram;
  bool diagonal = false;  // The CPU then fills the diagonal, without the rest of its blocks.
};

// Computes [out rest] = scaled(Z) right. `shift_scale` and `rest` may be absent. Unlike other jobs,
// this one may write over its input: `out` and `rest` can be x and y.
template <class T>
struct Product {
  Matrix<const T> x, y;
  ShiftScale shift_scale;
  Matrix<const Real<T>> right;
  Matrix<T> out, rest;
};

// Computes out = left' right, summed as in Gram.
template <class T>
struct CrossProduct {
  Matrix<const T> left, right;
  Matrix<double> out;
};

// Each moment term has a weight in their sum.
struct TermWeights {
  double trace, matrix_correlation, decorrelation, spectral;
};

// A job may evaluate one of these published losses in place of the terms. Of the weights, that of
// the matrix correlation is then its first term's, and that of the decorrelation its second's.
// VICReg's first term is the hinge, and its invariance is left to the caller.
enum ViewLoss { kTermsAlone, kBarlowTwins, kVicreg, kCcaSsg, kViewLosses };

constexpr int kTermScratchRows = 8;
enum TermTotal {
  kByXy,  // The first three are the derivatives by the trace term's xy, xx and yy.
  kByXx,
  kByYy,
  kByPair,
  kByMasked,
  kBySpectralX,
  kBySpectralY,
  kPenalty,  // This is the part of the value that the decorrelation and spectral terms make up.
  kTermTotals
};

// Evaluates a weighted sum of terms on a Gram matrix. If `coefficients` (m x m) is present, it
// receives the K for which the gradient by scaled(Z) is scaled(Z) K. All terms but the trace need
// `standardize`, and equal widths if y is present.
template <class T>
struct MomentTerms {
  Matrix<const double> gram;
  // These are the ShiftScale's units. Only a job without `standardize` reads them.
  const double* units;
  // These p x p weights are for the decorrelation term. By default, all entries off the diagonal
  // count.
  Matrix<const double> mask;
  // These are added to the trace term's xy, xx and yy, unless the pointer is null.
  const double* corrections;
  int64_t samples, x_columns;
  bool standardize;
  Blocks blocks;  // Other blocks are neither read nor written, and count as 0.
  TermWeights terms;
  DependenceForm form;
  Matrix<double> scratch;  // It is kTermScratchRows x m.
  double* totals;          // It has kTermTotals elements.
  T* value;
  Matrix<double> coefficients;
  ViewLoss loss;
};

// Computes out[i][j] = coefficients[i][j] * scales[j] * upstream, which is the right factor of the
// backward product.
template <class T>
struct ScaleCoefficients {
  Matrix<const double> coefficients;
  const double* scales;
  const T* upstream;
  Matrix<T> out;
};

// Adds scaled(x) times the diagonal of the coefficients, with the factors of ScaleCoefficients.
template <class T>
struct AddDiagonalProduct {
  Matrix<const T> x;
  ShiftScale shift_scale;
  Matrix<const double> coefficients;
  const T* upstream;
  Matrix<T> gradient;
};

// The matrix correlation is the cosine between x and y as flat vectors, so it needs no covariance.
// `sums` is (n + 1) x kCorrelationSums: a row for each row of the data, then the totals.
enum CorrelationSum { kUnitX, kUnitY, kSumXy, kSumXx, kSumYy, kCorrelationSums };

template <class T>
struct MatrixCorrelation {
  Matrix<const T> x, y;
  Matrix<double> sums;
  T* value;
};

// Either gradient may be absent.
template <class T>
struct MatrixCorrelationGradients {
  Matrix<const T> x, y;
  const double* totals;
  const T* upstream;
  Matrix<T> x_gradient, y_gradient;
};

}  // namespace gclfast
