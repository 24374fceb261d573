// Near pairs, whose inner products have cancelled, are redone from the differences of their rows.
#pragma once

#include "common/side.h"
#include "cuda/panel.cuh"

namespace gclfast {

// Up to this width each lane handles its own near pair; beyond it the warp takes them in turn.
constexpr int64_t kWidestForOneLane = 16;

// Replaces a step's inner products in the panel with its squared distances, and returns the mask of
// the near pairs whose rows differ. Only clustered input comes here often.
template <class T>
GCLFAST_DEVICE unsigned repair_step(const PanelTile<T>& tile, const Side<T>& side,
                                    const Matrix<T>& products, int step) {
  const Matrix<const T> x = side.x;
  const T *norms = side.rows[kNorm], scale = T(side.parameters[kSideScale]);
  unsigned near = 0;
  GCLFAST_NO_UNROLL
  for (int entry = 0; entry < kStepRows<T> * kLaneColumns; ++entry) {
    const int r = entry / kLaneColumns, c = entry % kLaneColumns;
    const int64_t i = tile.data_row(step + r), j = tile.data_column(c);
    T& place = tile.entry(products, step + r)[c];
    const T both = norms[i] + norms[j], expanded = expanded_square(both, place);
    const bool close = shortfall(both, expanded) > 0;
    const bool differs = close && tile.is_pair(step + r, c) && side.ids[i] != side.ids[j];
    T square = close ? T(0) : expanded;
    if (x.columns <= kWidestForOneLane) {
      if (differs) square = direct_square(Lane{}, x[i], x[j], x.columns, scale);
    } else {
      for (unsigned lanes = Warp::vote(differs); lanes; lanes &= lanes - 1) {
        const int lane = __ffs(lanes) - 1;
        const T exact = direct_square(Warp{}, x[i], x[Warp::from_lane(j, lane)], x.columns, scale);
        if (lane == Warp::rank()) square = exact;
      }
    }
    place = square;
    near |= unsigned(differs) << entry;
  }
  return near;
}

// Adds to row i of the gradient the weighted difference from row `first` + lane * `spacing`, for
// each lane that is `near`. Lane k % 32 writes column k.
template <class T>
GCLFAST_DEVICE void add_direct_gradient(const GradientSide<T>& job, int64_t i, int64_t first,
                                        int spacing, bool near, T gradient_weight) {
  const unsigned lanes = Warp::vote(near);
  if (!lanes) return;
  const int64_t width = job.gradient.columns;
  const T *own = job.side.x[i], scale = T(job.side.parameters[kSideScale]);
  const auto difference = [&](int lane, int64_t k) {
    return (own[k] - job.side.x[first + lane * spacing][k]) * scale;
  };
  if (width <= kWidestForOneLane) {
    for (int64_t k = 0; k < width; ++k) {
      const T sum = Warp::sum(near ? gradient_weight * difference(Warp::rank(), k) : T(0));
      if (Warp::rank() == k) job.gradient[i][k] += sum;
    }
    return;
  }
  for (int64_t start = 0; start < width; start += kWarpSize) {
    const int64_t k = lesser(start + Warp::rank(), width - 1);
    T sum = 0;
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
      const int lane = __ffs(rest) - 1;
      sum += Warp::from_lane(gradient_weight, lane) * difference(lane, k);
    }
    if (start + Warp::rank() < width) job.gradient[i][k] += sum;
  }
}

template <class T>
GCLFAST_DEVICE void add_near_row(const Panel& panel, const GradientSide<T>& job, int row) {
  static_assert(kLargestPanel <= kWarpSize * kTileColumns, "a lane reads the word of one tile");
  const int down = row / panel.tile_rows, step = row % panel.tile_rows / kStepRows<T>;
  const bool flagged =
      Warp::rank() < panel.tiles_across() && job.near_steps[down][Warp::rank()] >> step & 1;
  for (unsigned tiles = Warp::vote(flagged); tiles; tiles &= tiles - 1) {
    const int first = (__ffs(tiles) - 1) * kTileColumns, own = first + Warp::rank() * kLaneColumns;
    const unsigned mask = job.near_pairs[row / kStepRows<T>][own / kLaneColumns];
    for (int c = 0; c < kLaneColumns; ++c) {
      add_direct_gradient(job, panel.top + row, panel.left + first + c, kLaneColumns,
                          has_entry(mask, row % kStepRows<T>, c), job.products[row][own + c]);
    }
  }
}

// This also zeroes the near pairs' gradient weights in the panel, so it must run after
// add_near_row.
template <class T>
GCLFAST_DEVICE void add_near_column(const Panel& panel, const GradientSide<T>& job, int column) {
  for (int first = 0; first < panel.tiles_down(); first += kWarpSize) {
    const int own = first + Warp::rank();
    const unsigned word = own < panel.tiles_down() ? job.near_steps[own][column / kTileColumns] : 0;
    for (unsigned tiles = Warp::vote(word != 0); tiles; tiles &= tiles - 1) {
      const int tile = __ffs(tiles) - 1, top = (first + tile) * panel.tile_rows;
      const int row = top + Warp::rank();
      const bool near = Warp::from_lane(word, tile) >> Warp::rank() / kStepRows<T> & 1 &&
                        has_entry(job.near_pairs[row / kStepRows<T>][column / kLaneColumns],
                                  row % kStepRows<T>, column % kLaneColumns);
      const T gradient_weight = near ? taken(job.products[row][column]) : T(0);
      if (!panel.diagonal())
        add_direct_gradient(job, panel.left + column, panel.top + top, 1, near, gradient_weight);
    }
  }
}

}  // namespace gclfast
