// The jobs that only CUDA has. Their sums come out in parts, which the caller adds up: that keeps
// the order of summation fixed without atomics.
#pragma once

#include <string>

#include "common/contrast_jobs.h"
#include "common/pairwise_jobs.h"

namespace gclfast {

// Why the kernels cannot run on a device, or an empty string.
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

// A block is the p + q columns of both gradients, short of their gains.
template <class T>
struct NarrowGradients {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<const double> weights;
  NarrowResults results;
};

// A block is one row: the log of the sum of exp(logit) over the negatives of each row of x.
template <class T>
struct NarrowContrastSums {
  Contrast<T> views;
  NarrowResults results;
};

// A block is the d columns of G u_y, then the row sums of G.
template <class T>
struct NarrowContrastGradients {
  Contrast<T> views;
  NarrowResults results;
};

// Wide inputs get their inner products from cuBLAS, a panel at a time. Entry (0, 0) of a panel is
// the pair of rows (top, left).
template <class T>
struct Panel {
  Matrix<T> values;
  int64_t top, left;
};

// One warp takes a tile of a panel, and sums k quantities along its rows and its columns. `rows` is
// (tiles across) x (k * height), and `columns` is (tiles down) x (k * width).
constexpr int64_t kPanelTileRows = 32, kPanelTileColumns = 64;

struct PanelPartials {
  Matrix<double> rows, columns;
};

// Replaces the inner products with squared distances.
template <class T>
struct PanelSquares {
  Side<T> side;
  Panel<T> panel;
};

// The panels start on the diagonal, so a pair to the right of their first square stands for two.
// The partials have k = 2, for x and y; `products` gets xy, xx and yy for each tile.
template <class T>
struct PanelSums {
  Side<T> x, y;
  PairKernel kernel;
  Panel<T> x_panel, y_panel;
  PanelPartials partials;
  Matrix<double> products;
};

// Replaces the inner products with the pulls. Near pairs get a bit in `near`, which is
// (2 * height) x ceil(width / 32), x's rows first, and stay out of the partials (k = 2).
template <class T>
struct PanelPulls {
  Side<T> x, y;
  PairKernel kernel;
  Matrix<const double> weights;
  Panel<T> x_panel, y_panel;
  PanelPartials partials;
  Matrix<int32_t> near;
};

// Adds the near pairs' pulls to the gradient by direct differences, and zeroes them in the panel.
template <class T>
struct NearPulls {
  Side<T> side;
  Panel<T> panel;
  Matrix<const int32_t> near;
  Matrix<T> gradient;
};

// Takes a panel's negative pairs into the peaks and masses of its rows and its columns.
template <class T>
struct PanelContrastSums {
  Contrast<T> views;
  Panel<T> panel;
};

// Replaces the inner products with G. The partials have k = 1.
template <class T>
struct PanelContrastPulls {
  Contrast<T> views;
  Panel<T> panel;
  PanelPartials partials;
};

}  // namespace gclfast
