// These jobs work on panels. Wide inputs get their inner products from cuBLAS, a square panel of
// pairs at a time, and an epilogue does the rest.
//
// One warp takes a tile of a panel, and leaves partial sums along the tile's rows and columns. A
// second launch adds them up, so the order of summation is fixed without atomics.
#pragma once

#include "common/info_nce_jobs.h"
#include "common/pairwise_jobs.h"

namespace gclfast {

constexpr int kLargestPanel = 4096, kTileColumns = 128, kTallestTile = 32;

// A lane takes this many rows and adjacent columns of its tile at a time, which the panel code
// calls one *step*. More rows of doubles would spill registers.
template <class T>
constexpr int kStepRows = sizeof(T) == 4 ? 4 : 1;
constexpr int kLaneColumns = 4;

// Beside a wide input, one of up to this many columns takes direct differences and has no panel.
template <class T>
constexpr int kDirectColumns = 16 / sizeof(T);

// Entry (0, 0) of a panel is the pair of rows (top, left), and `rows` x `columns` of its pairs
// exist. Its inner products are padded to whole tiles, and their rows start on 16 bytes.
struct Panel {
  int64_t top, left;
  int rows, columns, tile_rows;

  GCLFAST_INLINE bool diagonal() const { return top == left; }
  GCLFAST_INLINE int tiles_down() const { return (rows + tile_rows - 1) / tile_rows; }
  GCLFAST_INLINE int tiles_across() const { return (columns + kTileColumns - 1) / kTileColumns; }
  GCLFAST_INLINE int tiles() const { return tiles_down() * tiles_across(); }
};

// For `count` quantities, `of_rows` has `count` rows for each tile across, and `of_columns` for
// each tile down. Both have a column for each row or column of the panel.
template <class T>
struct Partials {
  Matrix<T> of_rows, of_columns;
};

// Computes out = (x - center) * scale, followed by rows of zeros.
template <class T>
struct CenterRows {
  Side<T> side;
  Matrix<T> out;
};

// Lowers each element of `smallest`, which has one for each tile, to the least squared distance in
// that tile.
template <class T>
struct PanelSmallest {
  Panel panel;
  Side<T> side;
  Matrix<T> products;
  T* smallest;
};

// This is one input's part of a panel. Without `products` it takes direct differences.
template <class T>
struct SummedSide {
  Side<T> side;
  Matrix<T> products;
  Partials<T> partials;  // They hold one quantity.
  double *row_sums, *squares;
};

// Adds to the rows of PairSum. A pair of a panel off the diagonal stands for both its orders.
// `tile_sums` is scratch with three elements for each tile.
template <class T>
struct PanelSums {
  Panel panel;
  PairKernel kernel;
  SummedSide<T> x, y;
  double *cross_products, *tile_sums;
  const T* masses;  // They weigh the rows. Only doubles may have them.
};

template <class T>
struct GradientSide {
  Side<T> side;
  Matrix<T> products;
  Partials<T> partials;  // They hold one quantity, or kDirectColumns without `products`.
  // `near_steps` has a word for each tile, with a bit for each step that has near pairs. For such
  // steps alone, `near_pairs` has a word for each lane, with a bit for each of its pairs.
  Matrix<int32_t> near_steps, near_pairs;
  const double* weights;
  Matrix<T> gradient;  // It may be absent.
};

// Replaces the inner products with the gradient weights G, and adds to the gradient all but -G
// times the centred rows, which is left to cuBLAS. Near pairs are added directly, and are 0 in G.
template <class T>
struct PanelGradients {
  Panel panel;
  PairKernel kernel;
  GradientSide<T> x, y;
  const T* masses;
};

// Adds a panel's negative pairs to the rows kMaxLogit and kExpSum. The partials have two
// quantities.
template <class T>
struct PanelInfoNceSums {
  Panel panel;
  InfoNceViews<T> views;
  Matrix<T> products;
  Partials<T> partials;
};

// Replaces the inner products with G, and does all of InfoNceGradients but its two products. The
// partials have two quantities.
template <class T>
struct PanelInfoNceGradients {
  Panel panel;
  InfoNceViews<T> views;
  Matrix<T> products;
  Partials<T> partials;
  RowWeights<T> weights;
  double *x_sums, *y_sums;
};

}  // namespace gclfast
