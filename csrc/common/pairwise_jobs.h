// These jobs serve the statistics that visit all pairs of rows, in memory linear in the rows.
//
// With a[i][j] the kernel's value for rows i and j of x, and b[i][j] for y, a statistic is a
// function of the inner products of the double-centred A and B. A *sweep* is one pass over all
// pairs, a tile at a time. It leaves out the diagonal, which is known in closed form.
#pragma once

#include "common/dependence.h"
#include "common/views.h"

namespace gclfast {

enum PairKernel { kEuclidean, kPower, kGaussian, kLinear, kPairKernels };

constexpr int kMostRatios = 15;

enum SideParameter {
  kSideScale,     // It is a power of two, and the kernels see (x - center) * scale.
  kLargestNorm,   // This bounds the squared norm of such a row.
  kSpanBits,      // The farthest row exceeds a typical one by this many binary digits.
  kHalfExponent,  // For kPower, a = squared distance ^ half exponent.
  kRate,          // For kGaussian, a = exp(-rate * (squared distance - floor)) - minus one.
  kFloor,
  kMinusOne,
  kRootUnit,  // Squared, it turns a into the kernel of the original data.
  kCap,       // Squared distances stop here, which puts all classes equally far apart.
  // A Gaussian kernel is averaged with this many others, whose rates have these ratios to its own.
  kRatioCount,
  kRatios,
  kSideParameters = kRatios + kMostRatios
};

// A[i][j] = a[i][j] - u[i] - u[j]. The *pilot shift* is a first estimate of u from a few sampled
// rows, so that the sweeps multiply numbers that no longer cancel; the remainder is the rest of u.
enum SideRow { kNorm, kPilotShift, kRemainder, kSideRows };

// A *side* is one of the two inputs, x or y, with all that is computed from it alone.
template <class T>
struct Side {
  Matrix<const T> x;
  T* center;           // It has an element for each column.
  Matrix<T> rows;      // It is kSideRows x n.
  int64_t* ids;        // Each row has a hash, so that equal rows need no arithmetic.
  double* parameters;  // It has kSideParameters elements.
};

// Fills the center, the scale, the norms and the ids. `scratch` has n elements.
template <class T>
struct PrepareSide {
  Side<T> side;
  double* scratch;
  // A Gaussian kernel of direct differences is 0 where a square overflows, as it should be.
  bool may_overflow = false;
};

constexpr int64_t kPilotRows = 16;

// Fills the kernel's parameters and the pilot shifts. `pilot` is scratch: (kPilotRows + 1) x
// kPilotRows.
template <class T>
struct CalibrateSide {
  Side<T> side;
  PairKernel kernel;
  double exponent, bandwidth;
  double cap;                   // It is 0 if there is none.
  Matrix<const double> ratios;  // Unless absent, it is one row of values up to 1.
  const T* median;    // Unless null, it replaces the bandwidth. It is in the side's scale.
  const T* smallest;  // Unless null, it is the floor, in the side's scale.
  Matrix<double> pilot;
  Matrix<const T> measures;  // A device may have stored the measures of all pairs here.
};

// The median heuristic looks at the squared distances among this many rows.
constexpr int64_t kMedianRows = 1024;

// Replaces a median of 0 with the mean of the positive `squares` of the sample. If the sample is
// one point, it takes the mean positive squared distance of all rows from that point, or else 1.
template <class T>
struct RepairMedian {
  Side<T> side;
  Matrix<const T> squares;
  T* median;
};

// Fills `out` with the rows from `first_row` on of the matrix a, or of the squared distances with
// `squares`.
template <class T>
struct KernelPanel {
  Side<T> side;
  PairKernel kernel;
  bool squares;
  int64_t first_row;
  Matrix<T> out;
};

// Lowers `smallest` (n elements) until its minimum is the least squared distance between two rows.
template <class T>
struct SmallestSquares {
  Side<T> side;
  T* smallest;
};

// A sweep forms these sums of the pilot-shifted values. The first two are per row. The products may
// be spread over the rows in any way: only their totals are used.
enum PairSum { kRowSumX, kRowSumY, kProductXy, kProductXx, kProductYy, kPairSums };

// Adds to `sums`, which is kPairSums x n.
template <class T>
struct SumPairs {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<double> sums;
  // Unless null, these weigh the rows and have mean 1. A row's sum then counts its partners'
  // masses, and a product those of both rows. Only the CPU's sweeps read them.
  const T* masses = nullptr;
};

// The derivative of the value by A is gradient scale * (other * B + own * A). One of the two
// weights is 1 in size, so that the sweep's numbers stay in range. There is one row of these for x
// and one for y.
enum PairWeight { kOtherWeight, kOwnWeight, kGradientScale, kPairWeights };

// Fills the value, the weights and both sides' remainders.
template <class T>
struct FinishPairs {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<const double> sums;
  bool unbiased;
  bool strict;  // The caller can redo it in double, so give NaN as soon as a tolerance is at risk.
  DependenceForm form;
  Matrix<double> weights;
  T* value;
  const T* masses = nullptr;
};

// Adds the gradients, without their scales. Either may be absent.
template <class T>
struct PairGradients {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<const double> weights;
  Matrix<T> x_gradient, y_gradient;
  const T* masses = nullptr;
};

// Multiplies the gradient by its scale and by `upstream` in double, because the scale alone may be
// beyond the range of T.
template <class T>
struct ScaleGradient {
  const double* gradient_scale;
  const T* upstream;
  Matrix<T> gradient;
};

// For each permutation p, adds to sums[p] the part of the sum of A[i][j] B[p(i)][p(j)] for which
// row i is in the panel `a` and row p(i) is in the panel `b`.
struct PermutedSums {
  Matrix<const double> a, b;
  int64_t a_first_row, b_first_row;
  Matrix<const int32_t> permutations;
  double* sums;
};

}  // namespace gclfast
