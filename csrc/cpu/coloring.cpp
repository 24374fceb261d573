// Nothing here vectorises, so it is compiled once, for the oldest processor.
#include <algorithm>
#include <vector>

#include "cpu/coloring_jobs.h"

namespace gclfast {
namespace {

// Returns the sum of the hashes of each row's entries.
template <class Hash>
std::vector<uint64_t> row_keys(const Pattern& matrix, Hash hash_of_entry) {
  std::vector<uint64_t> keys(matrix.rows);
  for (int64_t node = 0; node < matrix.rows; ++node) {
    uint64_t sum = 0;
    for (int64_t entry = matrix.offsets[node]; entry < matrix.offsets[node + 1]; ++entry) {
      sum += hash_of_entry(entry);
    }
    keys[node] = sum;
  }
  return keys;
}

// Returns a key of the multiset of colours in each row of `graph`.
template <class Color>
std::vector<uint64_t> neighborhood_keys(const Pattern& graph, const Color* colors) {
  std::vector<uint64_t> hashes(graph.rows);
  for (int64_t node = 0; node < graph.rows; ++node) hashes[node] = summable_hash(colors[node]);
  return row_keys(graph, [&](int64_t entry) { return hashes[graph.columns[entry]]; });
}

// Gives one colour to the nodes that have the same key.
void color_by_keys(const std::vector<uint64_t>& keys, const Coloring& out) {
  const int64_t nodes = keys.size();
  // The table uses open addressing, and is at most half full. A slot holds the last node that has
  // its key.
  uint64_t size = 2;
  while (size < 2 * uint64_t(nodes)) size *= 2;
  std::vector<int32_t> slots(size, -1), last(nodes);
  for (int64_t node = nodes - 1; node >= 0; --node) {
    uint64_t slot = keys[node] & (size - 1);
    while (slots[slot] >= 0 && keys[slots[slot]] != keys[node]) slot = (slot + 1) & (size - 1);
    if (slots[slot] < 0) slots[slot] = int32_t(node);
    last[node] = slots[slot];
  }
  int32_t count = 0;
  for (int64_t node = 0; node < nodes; ++node) {
    out.examples[count] = node;
    out.colors[node] = count;
    count += last[node] == node;
  }
  std::fill_n(out.counts, count, 0);
  for (int64_t node = 0; node < nodes; ++node) {
    ++out.counts[out.colors[node] = out.colors[last[node]]];
  }
  *out.color_count = count;
}

}  // namespace

template <>
void run(const Context&, const ColorRows& job) {
  const auto hash_of_entry = [&](int64_t entry) {
    uint32_t bits;
    memcpy(&bits, job.values + entry, sizeof(bits));
    return summable_hash(uint64_t(job.matrix.columns[entry]) << 32 | bits);
  };
  color_by_keys(row_keys(job.matrix, hash_of_entry), job.out);
}

template <>
void run(const Context&, const RefineHashes& job) {
  const std::vector<uint64_t> keys = neighborhood_keys(job.graph, job.old_hashes);
  for (int64_t node = 0; node < job.graph.rows; ++node) {
    job.out[node] = int64_t(draw(keys[node], job.old_hashes[node]));
  }
}

template <>
void run(const Context&, const RefineColors& job) {
  const Pattern& graph = job.graph;
  color_by_keys(neighborhood_keys(graph, job.old_colors), job.out);
  int64_t next = job.offsets[0] = 0;
  for (int64_t color = 0; color < *job.out.color_count; ++color) {
    const int64_t node = job.out.examples[color];
    for (int64_t entry = graph.offsets[node]; entry < graph.offsets[node + 1]; ++entry) {
      job.columns[next++] = job.old_colors[graph.columns[entry]];
    }
    job.offsets[color + 1] = next;
  }
}

}  // namespace gclfast
