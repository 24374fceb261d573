// The bindings of every device read a sparse matrix through this header.
#pragma once

#include "bindings/call.h"
#include "common/sparse_jobs.h"

namespace gclfast {

// `arrays` is (starts, ends, columns, values, width, order).
template <class T>
Sparse<T> sparse_view(Call& call, const py::sequence& arrays) {
  const int64_t rows = call.length("starts", arrays[0]);
  const int64_t capacity = call.length("columns", arrays[2]);
  call.require(rows > 0, "the sparse matrix has no rows");
  return {call.vector<const int64_t>("starts", arrays[0], rows),
          call.vector<const int64_t>("ends", arrays[1], rows),
          call.vector<const int32_t>("columns", arrays[2], capacity),
          call.vector<const T>("values", arrays[3], capacity),
          call.optional_vector<const int32_t>("order", arrays[5], rows),
          rows,
          capacity};
}

inline int64_t sparse_width(const py::sequence& arrays) { return arrays[4].cast<int64_t>(); }

}  // namespace gclfast
