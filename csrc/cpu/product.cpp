// out = frame([x y]) right, for a tall left factor.
#include "cpu/device.h"
#include "cpu/pack.h"

namespace gclfast::GCLFAST_ISA {

// A block of the left factor, the panel in use and the next panel share L2.
constexpr int64_t kBlockRows = 32 * kTileRows;
constexpr int64_t kDepthBytes = 2048;

template <class T>
void execute(Cpu, const Context& context, const Product<T>& job) {
  constexpr int64_t kDepth = kDepthBytes / sizeof(T), kWidth = kPanelWidth<T>;
  const int64_t rows = job.out.rows, columns = job.out.columns, depth = job.right.rows;
  const FramedMatrix<T> x(job.x, job.frame, 0), y(job.y, job.frame, job.x.columns);

  const Scratch<T> right_storage(1, Panels<T>::elements(depth, columns));
  const Panels<T> right = {right_storage[0], depth, columns};
  const FramedMatrix<T> unpacked(job.right, {}, 0);
  const int64_t pack_rows = ceil_div(Cpu::kTaskElements, columns);
  parallel_for(context, ceil_div(depth, pack_rows), [&](int64_t task, int) {
    right.fill(unpacked, 0, 0, task * pack_rows, lesser(depth, (task + 1) * pack_rows));
  });

  // Equal shares for the threads, even where there are few blocks.
  const int64_t shares = round_up(ceil_div(rows, kBlockRows), context.threads);
  const int64_t block_rows = round_up(ceil_div(rows, shares), kTileRows);
  const int64_t blocks = ceil_div(rows, block_rows);
  const int64_t stride = round_up(lesser(depth, kDepth), kLanes<T>) + 64 / sizeof(T);
  const Scratch<T> left_storage(worker_count(context, blocks), block_rows * stride);

  parallel_for(context, blocks, [&](int64_t block, int worker) {
    const int64_t first = block * block_rows, height = lesser(block_rows, rows - first);
    T* left = left_storage[worker];
    for (int64_t k = 0; k < depth;) {
      const bool in_x = k < job.x.columns;
      const FramedMatrix<T>& source = in_x ? x : y;
      const int64_t column = in_x ? k : k - job.x.columns;
      const int64_t span = lesser(kDepth, source.values.columns - column);
      for (int64_t i = 0; i < height; ++i) {
        source.copy_row(first + i, column, span, left + i * stride);
      }
      for (int64_t j = 0; j < columns; j += kWidth) {
        const int64_t width = lesser(kWidth, columns - j);
        const bool last = j + kWidth >= columns;
        const int64_t next_k = last ? (k + span) % depth : k;
        Lookahead next(Matrix<T>{right.row_of_panel(next_k, last ? 0 : j + kWidth),
                                 lesser(kDepth, depth - next_k), kWidth, kWidth});
        multiply_into<T>({left, stride, 1}, right.panel(j).block(k, 0, span, width),
                         job.out.block(first, j, height, width), k > 0, next);
      }
      k += span;
    }
  });
}

GCLFAST_KERNEL(Product);

}  // namespace gclfast::GCLFAST_ISA
