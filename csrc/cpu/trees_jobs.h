// This job takes rows down the decision trees that predict labels.
#pragma once

#include "common/views.h"
#include "cpu/isa.h"

namespace gclfast {

// Sets leaves[i][t] to the node at which row i of x ends in the tree that starts at roots[t]. The
// other arrays have an entry for each node, as `Trees` in gclfast/answers/trees.py describes them.
struct FindLeaves {
  Matrix<const float> x;
  const int64_t* column;
  const double* threshold;
  Matrix<const int64_t> children;
  const int64_t *missing_child, *roots;
  Matrix<int64_t> leaves;
};

template <>
void run(const Context& context, const FindLeaves& job);

}  // namespace gclfast
