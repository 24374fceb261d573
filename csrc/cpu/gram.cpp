// These kernels compute left' right for tall factors, which gives the Gram matrix and the gradient
// of a linear layer's weight.
#include "cpu/device.h"
#include "cpu/pack.h"

namespace gclfast::GCLFAST_ISA {
namespace {

constexpr int64_t kLargestChunk = 512;
constexpr int64_t kLargestBlock = 512;
constexpr int64_t kPartialsBudget = int64_t(64) << 20;

// Computes total += left' right for one panel of each. On the diagonal, whole vectors below it are
// skipped.
template <class S, class T>
void add_panel_product(Matrix<const T> left, Matrix<const T> right, bool diagonal, bool first,
                       Matrix<double> total, Lookahead& lookahead) {
  constexpr int64_t kWidth = kPanelWidth<T>;
  alignas(64) T tile[kWidth][kWidth];
  const int64_t band = diagonal ? greater(kLanes<T>, 8) : kWidth;
  for (int64_t top = 0; top < left.columns; top += band) {
    const int64_t height = lesser(band, left.columns - top), skipped = diagonal ? top : 0;
    const int64_t width = right.columns - skipped;
    multiply_panel<T, S>({left.data + top, 1, left.stride},
                         right.block(0, skipped, right.rows, width),
                         {tile[0], height, width, kWidth}, false, lookahead);
    for (int64_t i = 0; i < height; ++i) {
      double* sums = total[top + i] + skipped;
      GCLFAST_SIMD()
      for (int64_t j = 0; j < width; ++j) sums[j] = first ? tile[i][j] : sums[j] + tile[i][j];
    }
  }
}

template <class S>
void add_chunk_product(const Panels<S>& left, const Panels<S>& right, bool first,
                       Matrix<double> total) {
  using T = Real<S>;
  const bool symmetric = left.data == right.data;
  for (int64_t i = 0; i < left.columns; i += kPanelWidth<T>) {
    for (int64_t j = symmetric ? i : 0; j < right.columns; j += kPanelWidth<T>) {
      const Matrix<const T> a = left.panel(i), b = right.panel(j);
      const Matrix<double> target = total.block(i, j, a.columns, b.columns);
      Lookahead lookahead(target);
      add_panel_product<S>(a, b, symmetric && i == j, first, target, lookahead);
    }
  }
}

// `chunk_words` words of rows are summed before the result joins the total in double.
// A task is one block of the output over one group of rows. Groups come first, because they read
// the input only once. If both factors are the same object, only the upper triangle is defined.
template <class S>
void cross_product(const Context& context, const ScaledMatrix<S>& left,
                   const ScaledMatrix<S>& right, int64_t chunk_words, Matrix<double> out) {
  using T = Real<S>;
  const int64_t chunk_rows = chunk_words * kPerWord<S>;
  const bool symmetric = &left == &right;
  const int64_t rows = left.values.rows, chunks = ceil_div(rows, chunk_rows);
  const int64_t affordable = 1 + kPartialsBudget / (out.rows * out.columns * 8);
  const int64_t groups = lesser(
      lesser<int64_t>(context.threads, ceil_div(rows, kLargestChunk * kPerWord<S>)), affordable);
  int64_t edge = kLargestBlock;
  const auto blocks = [&] { return ceil_div(out.rows, edge) * ceil_div(out.columns, edge); };
  while (edge > kPanelWidth<T> && blocks() * groups < context.threads) edge /= 2;

  const int64_t across = ceil_div(out.columns, edge), tasks = blocks() * groups;
  const int64_t packed =
      Panels<S>::elements(lesser(rows, chunk_words), lesser(edge, greater(out.rows, out.columns)));
  const Scratch<T> storage(2 * worker_count(context, tasks), packed);
  const Scratch<double> partials(groups - 1, out.rows * out.columns);
  const auto total_of = [&](int64_t group) {
    return group ? Matrix<double>{partials[group - 1], out.rows, out.columns, out.columns} : out;
  };

  // Slabs of chunks keep a task short, so that an interrupt is noticed.
  const int64_t slab = 256 * groups;
  for (int64_t done = 0; done < chunks; done += slab) {
    const int64_t count = lesser(slab, chunks - done);
    parallel_for(context, tasks, [&](int64_t task, int worker) {
      const int64_t group = task % groups;
      const int64_t i = task / groups / across * edge, j = task / groups % across * edge;
      if (symmetric && j < i) return;
      const int64_t height = lesser(edge, out.rows - i), width = lesser(edge, out.columns - j);
      const bool shared = symmetric && i == j;
      const int64_t begin = done + count * group / groups;
      for (int64_t chunk = begin; chunk < done + count * (group + 1) / groups; ++chunk) {
        const int64_t row = chunk * chunk_rows, end = lesser(row + chunk_rows, rows);
        const int64_t depth = ceil_div(end - row, kPerWord<S>);
        const Panels<S> a = {storage[2 * worker], depth, height};
        const Panels<S> b = {storage[2 * worker + !shared], depth, width};
        a.fill(0, left, row, end, i);
        if (!shared) b.fill(0, right, row, end, j);
        add_chunk_product(a, b, done == 0 && chunk == begin,
                          total_of(group).block(i, j, height, width));
      }
    });
  }

  if (groups == 1) return;
  const int64_t batch = ceil_div(Cpu::kTaskElements, out.columns);
  parallel_for(context, ceil_div(out.rows, batch), [&](int64_t task, int) {
    for (int64_t i = task * batch; i < lesser(out.rows, (task + 1) * batch); ++i) {
      for (int64_t group = 1; group < groups; ++group) {
        const double* partial = total_of(group)[i];
        for (int64_t j = symmetric ? i : 0; j < out.columns; ++j) out[i][j] += partial[j];
      }
    }
  });
}

// Copies the entries above the diagonal, within the given rows and columns, to below it.
void mirror(const Context& context, Matrix<double> square, int64_t top, int64_t bottom,
            int64_t left, int64_t right) {
  constexpr int64_t kBand = 128, kLine = 8;
  parallel_for(context, ceil_div(right - left, kBand), [&](int64_t task, int) {
    const int64_t begin = left + task * kBand, end = lesser(right, begin + kBand);
    for (int64_t first = top; first < lesser(bottom, end); first += kLine) {
      for (int64_t j = greater(begin, first); j < end; ++j) {
        const int64_t last = lesser(lesser(first + kLine, bottom), j);
        for (int64_t i = first; i < last; ++i) square[j][i] = square[i][j];
      }
    }
  });
}

// Fills the diagonal of `square` with the columns' sums of squares.
template <class S>
void fill_diagonal(const ScaledMatrix<S>& x, Matrix<double> square) {
  using T = Real<S>;
  constexpr int64_t kRun = 32;
  for (int64_t j = 0; j < square.rows; ++j) square[j][j] = 0;
  for (int64_t top = 0; top < x.values.rows; top += kRun) {
    for (int64_t j = 0; j < square.rows; j += kLanes<T>) {
      Vector<T> sum{};
      for (int64_t i = top; i < lesser(top + kRun, x.values.rows); ++i) {
        const Vector<T> value = x[i].at(j);
        sum += value * value;
      }
      for (int64_t k = j; k < lesser<int64_t>(j + kLanes<T>, square.rows); ++k)
        square[k][k] += sum[k - j];
    }
  }
}

}  // namespace

template <class T>
void execute(Cpu, const Context& context, const Gram<T>& job) {
  const int64_t p = job.x.columns, q = job.y.columns;
  const ScaledMatrix<T> x(job.x, job.shift_scale, 0), y(job.y, job.shift_scale, p);
  // On data with few distinct values, rounding errors grow with the chunk instead of cancelling.
  // A statistic of wide data averages them over many entries; narrow data needs short chunks.
  const auto chunk_words = [](int64_t width) {
    return greater<int64_t>(32, lesser(width, kLargestChunk));
  };
  if (job.blocks.within) {
    cross_product(context, x, x, chunk_words(p), job.gram.block(0, 0, p, p));
    mirror(context, job.gram, 0, p, 0, p);
  }
  if (job.blocks.within && q > 0) {
    cross_product(context, y, y, chunk_words(q), job.gram.block(p, p, q, q));
    mirror(context, job.gram, p, p + q, p, p + q);
  }
  if (job.blocks.between && q > 0) {
    cross_product(context, x, y, chunk_words(lesser(p, q)), job.gram.block(0, p, p, q));
    mirror(context, job.gram, 0, p, p, p + q);
  }
  if (!job.diagonal) return;
  fill_diagonal(x, job.gram.block(0, 0, p, p));
  fill_diagonal(y, job.gram.block(p, p, q, q));
}

template <class T>
void execute(Cpu, const Context& context, const CrossProduct<T>& job) {
  const ScaledMatrix<T> left(job.left, {}, 0), right(job.right, {}, 0);
  cross_product(context, left, right, kLargestChunk, job.out);
}

template <class T>
void execute(Cpu, const Context&, const AddDiagonalProduct<T>& job) {
  const ScaledMatrix<T> x(job.x, job.shift_scale, 0);
  const int64_t width = job.x.columns;
  const Scratch<T> rows(2, width);
  T *factors = rows[0], *scaled = rows[1];
  for (int64_t j = 0; j < width; ++j) {
    factors[j] = T(job.coefficients[j][j] * job.shift_scale[kScale][j] * *job.upstream);
  }
  for (int64_t i = 0; i < job.x.rows; ++i) {
    x.copy_row(i, scaled);
    T* out = job.gradient[i];
    GCLFAST_SIMD()
    for (int64_t j = 0; j < width; ++j) out[j] += factors[j] * scaled[j];
  }
}

GCLFAST_KERNEL(AddDiagonalProduct);
GCLFAST_KERNEL(Gram);
GCLFAST_KERNEL(CrossProduct);
GCLFAST_BFLOAT16_KERNEL(Gram<Bfloat16>);
GCLFAST_BFLOAT16_KERNEL(CrossProduct<Bfloat16>);

}  // namespace gclfast::GCLFAST_ISA
