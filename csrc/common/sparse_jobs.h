// These jobs work on sparse matrices.
#pragma once

#include "common/views.h"

namespace gclfast {

// This is CSR with a separate end for each row: row i holds the entries [starts[i], ends[i]).
// Dropping entries then moves only the ends, so it needs no prefix sum and no size read back from a
// GPU. With an `order`, the i-th stored row is the matrix's row order[i]. The CPU visits rows as
// they are stored, so an order that keeps neighbours together lets them find their operands in the
// cache. The caller vouches for the offsets, the column indices and the order.
template <class T>
struct Sparse {
  const int64_t *starts, *ends;
  const int32_t* columns;
  const T* values;
  const int32_t* order;
  int64_t rows, capacity;

  GCLFAST_INLINE int64_t row_of(int64_t stored) const { return order ? order[stored] : stored; }
};

// This receives a copy of a Sparse with some entries dropped, and shares its starts and its order.
template <class T>
struct Thinned {
  int64_t* ends;
  int32_t* columns;
  T* values;
};

// Computes out = left right, followed by one of these epilogues:
//   with `bias`:            out = relu(out + bias), and `active` receives out != 0
//   with `active` alone:    out = 0 wherever `active` is 0, which is that ReLU's backward pass
//   with `restart`:         out = (1 - teleport) out + teleport restart, a step of PageRank
// `active` has one bit for each value: bit j % 32 of word j / 32 for column j.
// `partials` is scratch for CUDA, with a row for every kSparseChunk entries of capacity.
constexpr int64_t kSparseChunk = 256;

template <class In, class Out = In>
struct SparseProduct {
  using T = Real<In>;

  Sparse<T> left;
  Matrix<const In> right;
  const T* bias;
  Matrix<int32_t> active;
  Matrix<T> partials;
  Matrix<Out> out;
  Matrix<const T> restart;
  T teleport;
};

// Computes out = left' right. The CPU alone has it: a GPU multiplies by a stored transpose, without
// atomics.
template <class S>
struct TransposedProduct {
  Sparse<Real<S>> left;
  Matrix<const S> right;
  Matrix<Real<S>> out;
};

// Drops each undirected edge of a symmetric adjacency with probability threshold / 2^53, keeps the
// self-loops, and normalises what remains to D^-1/2 A D^-1/2. `inverse_roots` receives D^-1/2.
template <class T>
struct DropEdges {
  Sparse<T> adjacency;
  uint64_t key, threshold;
  double* inverse_roots;
  Thinned<T> out;
};

// Marks in `keep` all columns but the `hidden` ones with the lowest draws.
struct ChooseColumns {
  uint64_t key;
  int64_t columns, hidden;
  uint8_t* keep;
};

// Keeps the entries whose column is marked in `keep`.
template <class T>
struct KeepColumns {
  Sparse<T> matrix;
  const uint8_t* keep;
  Thinned<T> out;
};

}  // namespace gclfast
