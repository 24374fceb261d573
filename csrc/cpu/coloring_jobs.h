// These jobs do the colour refinement of a minibatch of graphs. The caller vouches for all indices.
#pragma once

#include "common/views.h"

namespace gclfast {

// A pattern is CSR without values: row i has the columns from offsets[i] up to offsets[i + 1].
struct Pattern {
  const int64_t* offsets;
  const int32_t* columns;
  int64_t rows;
};

// A colouring is a partition of the nodes. Each array has an entry for every node. A colour's
// example is its last node, and colours are numbered in the order of their examples, so that a
// sparse product reads rows that are near each other.
struct Coloring {
  int64_t* examples;
  int32_t* colors;
  int64_t *counts, *color_count;
};

// Nodes get one colour if their rows hold the same entries. Here and below, a multiset is known by
// the sum of its members' 64-bit hashes, so two are confused with a chance of 1e-19.
struct ColorRows {
  Pattern matrix;
  const float* values;
  Coloring out;
};

// Nodes get one colour if their rows of `graph` hold the same multiset of old colours.
// `offsets` and `columns`, which are as long as the graph's, receive each new colour's multiset.
struct RefineColors {
  Pattern graph;
  const int32_t* old_colors;
  Coloring out;
  int64_t* offsets;
  int32_t* columns;
};

// The same refinement, for colours that mean the same in every batch: a node's new colour is a hash
// of its old one and of the multiset of its neighbours'.
struct RefineHashes {
  Pattern graph;
  const int64_t* old_hashes;
  int64_t* out;
};

template <>
void run(const Context& context, const RefineHashes& job);
template <>
void run(const Context& context, const ColorRows& job);
template <>
void run(const Context& context, const RefineColors& job);

}  // namespace gclfast
