// These jobs pick entries out of dense rows. A GPU has torch's operations for them.
#pragma once

#include "common/sparse_jobs.h"

namespace gclfast {

// Lists the entries of x that are not 0, as a Sparse. Each block of rows fills its own part of the
// arrays, which has `per_row` places for each of its rows, and the last a whole row more. If one
// runs out, `overflow` becomes 1.
template <class T>
struct Compress {
  Matrix<const T> x;
  int64_t per_row;
  int64_t* starts;
  Thinned<T> out;
  int64_t* overflow;
};

// Merges line i of `scores` into row rows[i] of `best`, which descends. A line is a row, or a
// column `by_columns`. `others` names the entries of `best`, as `names` does those of a line. With
// `distinct`, a row takes neither its own number nor a name twice. No row may be listed twice.
struct KeepBest {
  bool by_columns, distinct;
  Matrix<const float> scores;
  const int64_t *rows, *names;
  Matrix<float> best;
  Matrix<int64_t> others;
};

// Computes out[i][k] = x[rows[i]] . x[others[i][k]], or -infinity where that index is negative.
struct PairProducts {
  Matrix<const float> x;
  const int64_t* rows;
  Matrix<const int64_t> others;
  Matrix<float> out;
};

}  // namespace gclfast
