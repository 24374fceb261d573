// A SideTile computes one input's squared distances within a tile, and their gradient. Both are
// accurate also for near rows.
#pragma once

#include "common/side.h"
#include "cpu/device.h"
#include "cpu/pair_tile.h"

namespace gclfast::GCLFAST_ISA {

// Inputs up to this width take direct differences; wider ones take inner products.
constexpr int64_t kNarrowWidth = 8;
// This many pairs tell whether a tile lies within a cluster.
constexpr int64_t kProbes = 4;

// Without `OfDistance`, the measure of a pair is its inner product.
template <class T, bool OfDistance>
class SideTile {
 public:
  SideTile(T* scratch, int64_t edge, const Tile& tile, const Side<T>& side)
      : side_(side),
        tile_(tile),
        scale_(T(side.parameters[kSideScale])),
        narrow_(OfDistance && side.x.columns <= kNarrowWidth),
        center_(OfDistance && !narrow_ ? local_center() : side.center),
        pairs_(scratch, edge, tile, seen_rows(), seen_rows()),
        norms_(tile, side.rows[kNorm]),
        column_sums_(tile) {
    for (int64_t j = 0; j < tile.width && center_ != side.center; ++j) {
      norms_.values[j] = near_square(side.x[tile.left + j], center_);
    }
    if (narrow_) {
      pairs_.transpose_left(0, side.x.columns);
      memset(narrow_gradient_, 0, side.x.columns * sizeof(narrow_gradient_[0]));
    } else {
      pairs_.multiply();
    }
  }

  // Returns the measures of row i, in whole vectors. Call it once for each row.
  GCLFAST_INLINE T* measures(int64_t i) {
    near_count_ = 0;
    if (narrow_) return direct_row(i);
    if constexpr (OfDistance) expand_row(i);
    return pairs_[i];
  }

  // Takes the gradient weights that the caller has written over the latest `measures`, with 0 for
  // lanes that are no pairs. Like the tile product, this gives minus the gradient.
  GCLFAST_INLINE void take_weights(int64_t i, T* gradient_weights, Matrix<T> gradient) {
    if (narrow_) return add_direct_gradient(i, gradient_weights, gradient[tile_.top + i]);
    for (int k = 0; k < near_count_; ++k) {
      add_near_pair(tile_.top + i, tile_.left + near_[k], gradient_weights[near_[k]], gradient);
      gradient_weights[near_[k]] = 0;
    }
    Vector<T> sum{};
    for (int64_t j = 0, width = tile_.width; j < width; j += kLanes<T>) {
      sum += load(gradient_weights + j);
      column_sums_.add(j, load(gradient_weights + j));
    }
    row_sums_[i] = sum_lanes(sum);
  }

  // A tile on the diagonal holds both orders of each pair, so it adds only to its top rows.
  void finish_gradient(Matrix<T> gradient) {
    if (!narrow_) {
      const Matrix<T> left = tile_.diagonal() ? Matrix<T>{} : gradient;
      return pairs_.add_gradients(gradient, row_sums_, left, column_sums_.values);
    }
    for (int64_t j = 0; j < tile_.width && !tile_.diagonal(); ++j) {
      T* row = gradient[tile_.left + j];
      for (int64_t k = 0; k < gradient.columns; ++k) row[k] += narrow_gradient_[k][j];
    }
  }

 private:
  // Within a tight cluster every pair would be near. Measured from one of its rows, hardly any is.
  const T* local_center() const {
    const int64_t i = tile_.top + tile_.height / 2;
    int near = 0;
    for (int64_t k = 0; k < kProbes; ++k) {
      const int64_t j = tile_.left + (2 * k + 1) * tile_.width / (2 * kProbes);
      const T norms = T(side_.rows[kNorm][i] + side_.rows[kNorm][j]);
      near += shortfall(norms, near_square(side_.x[i], side_.x[j]) / 2) > 0;
    }
    return near >= kProbes - 1 ? side_.x[i] : side_.center;
  }

  Rows<T> seen_rows() const {
    return narrow_ ? Rows<T>{side_.x, nullptr, 1} : Rows<T>{side_.x, center_, scale_};
  }

  GCLFAST_INLINE T* direct_row(int64_t i) {
    const T *row = side_.x[tile_.top + i], scale = scale_;
    T* out = pairs_[0];
    for (int64_t k = 0, width = tile_.width; k < side_.x.columns; ++k) {
      const T *column = pairs_.left_column(k), own = row[k];
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const Vector<T> difference = (own - load(column + j)) * scale;
        store(out + j, difference * difference + (k ? load(out + j) : Vector<T>{}));
      }
    }
    return out;
  }

  GCLFAST_INLINE void add_direct_gradient(int64_t i, const T* gradient_weights, T* gradient) {
    const T *row = side_.x[tile_.top + i], scale = scale_;
    const int64_t width = tile_.width;
    for (int64_t k = 0; k < side_.x.columns; ++k) {
      T *column = pairs_.left_column(k), *others = narrow_gradient_[k];
      const T own = row[k];
      // Padding repeats the row itself: a difference from 0 could overflow once it is scaled.
      for (int64_t j = width; j % kLanes<T>; ++j) column[j] = own;
      Vector<T> sum{};
      for (int64_t j = 0; j < width; j += kLanes<T>) {
        const Vector<T> gradient_weight =
            load(gradient_weights + j) * ((own - load(column + j)) * scale);
        sum += gradient_weight;
        store(others + j, load(others + j) + gradient_weight);
      }
      gradient[k] -= sum_lanes(sum);
    }
  }

  GCLFAST_INLINE void expand_row(int64_t i) {
    T* row = pairs_[i];
    const T norm = center_ == side_.center ? T(side_.rows[kNorm][tile_.top + i])
                                           : near_square(side_.x[tile_.top + i], center_);
    const int64_t width = tile_.width;
    // A row's distance to itself would otherwise send the whole row down the slow path.
    if (tile_.diagonal()) row[i] = 0;
    Vector<T> worst{};
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      const Vector<T> norms = norm + norms_.at(j), square = expanded_square(norms, load(row + j));
      worst = greater(worst, shortfall(norms, square));
      store(row + j, square);
    }
    if (nonzero_lanes<T>(worst)) repair_row(i, row, norm);
    if (tile_.diagonal()) row[i] = 0;
  }

  void repair_row(int64_t i, T* row, T norm) {
    const int64_t id = side_.ids[tile_.top + i], *ids = side_.ids + tile_.left, width = tile_.width;
    alignas(64) uint8_t near[kLargestTile];
    int count = 0;
    GCLFAST_SIMD(reduction(+ : count))
    for (int64_t j = 0; j < width; ++j) {
      const bool close = shortfall(norm + norms_.values[j], row[j]) > 0, equal = ids[j] == id;
      row[j] = (close & equal) ? 0 : row[j];
      count += near[j] = close & !equal;
    }
    for (int j = 0; near_count_ < count; ++j) {
      near_[near_count_] = j;
      near_count_ += near[j];
    }
    const T* own = side_.x[tile_.top + i];
    for (int k = 0; k < count; ++k)
      row[near_[k]] = near_square(own, side_.x[tile_.left + near_[k]]);
  }

  GCLFAST_INLINE T near_square(const T* a, const T* b) const {
    const int64_t width = side_.x.columns;
    Vector<T> even{}, odd{};
    const auto squared = [&](Vector<T> u, Vector<T> v) {
      const Vector<T> difference = (u - v) * scale_;
      return difference * difference;
    };
    int64_t k = 0;
    for (; k + 2 * kLanes<T> <= width; k += 2 * kLanes<T>) {
      even += squared(load(a + k), load(b + k));
      odd += squared(load(a + k + kLanes<T>), load(b + k + kLanes<T>));
    }
    for (; k < width; k += kLanes<T>) {
      const int count = int(lesser<int64_t>(kLanes<T>, width - k));
      even += squared(load_first(a + k, count), load_first(b + k, count));
    }
    return sum_lanes(even + odd);
  }

  GCLFAST_INLINE void add_near_pair(int64_t i, int64_t j, T gradient_weight,
                                    Matrix<T> gradient) const {
    const T *a = side_.x[i], *b = side_.x[j], scale = scale_, back = tile_.diagonal() ? 0 : 1;
    T *own = gradient[i], *other = gradient[j];
    GCLFAST_SIMD()
    for (int64_t k = 0; k < gradient.columns; ++k) {
      const T step = gradient_weight * ((a[k] - b[k]) * scale);
      own[k] -= step;
      other[k] += back * step;
    }
  }

  const Side<T> side_;
  const Tile tile_;
  const T scale_;
  const bool narrow_;
  const T* const center_;
  PairTile<T> pairs_;
  ColumnValues<T> norms_, column_sums_;
  T row_sums_[kLargestTile];
  int near_[kLargestTile], near_count_ = 0;
  alignas(64) T narrow_gradient_[kNarrowWidth][kLargestTile];
};

}  // namespace gclfast::GCLFAST_ISA
