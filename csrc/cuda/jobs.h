// Only CUDA has these jobs, and those of panel_jobs.h and minibatch_jobs.h. Sums come out in parts
// that are added up afterwards, which keeps their order fixed without atomics.
#pragma once

#include <string>

#include "common/info_nce_jobs.h"
#include "common/pairwise_jobs.h"

namespace gclfast {

// Returns why the kernels cannot run on a device, or an empty string.
std::string device_problem(int device);

// Rows up to this size fit in a thread's registers, with their gradients.
constexpr int kNarrowBytes = 64;

// A narrow sweep gives each row one thread, which visits every other row. The rows that it visits
// are split into `splits` ranges, and each range adds to its own block of rows in `out`, which has
// one column for each row of the data and starts as 0.
struct NarrowResults {
  int64_t splits;
  Matrix<double> out;
};

// A block is the rows of PairSum.
template <class T>
struct NarrowSums {
  Side<T> x, y;
  PairKernel kernel;
  NarrowResults results;
};

// A block is the p + q columns of both gradients, without their scales.
template <class T>
struct NarrowGradients {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<const double> weights;
  NarrowResults results;
};

// A block is one row: the log of the sum of exp(logit) over the negatives of each row of x.
template <class T>
struct NarrowInfoNceSums {
  InfoNceViews<T> views;
  NarrowResults results;
};

// A block is the d columns of G u_y, then the row sums of G.
template <class T>
struct NarrowInfoNceGradients {
  InfoNceViews<T> views;
  RowWeights<T> weights;
  NarrowResults results;
};

// Adds to `total` the matrices of its shape that are stacked in `chunks`.
template <class T>
struct AddChunks {
  Matrix<const T> chunks;
  Matrix<double> total;
};

}  // namespace gclfast
