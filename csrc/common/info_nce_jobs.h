// These are the jobs of InfoNCE, and of the sigmoid loss on the same logits.
//
// Row i of y is the partner of row i of x, and y may have further rows. Each view's unit rows are
// split into a common center c and offsets u, so that rows that all point nearly the same way keep
// their digits. Up to a constant, the logit of rows i and j is
//   scale u_x[i] . u_y[j] + term_x[i] + term_y[j],   term_x[i] = scale u_x[i] . c_y
// A softmax ignores that constant. For the sigmoid loss it is part of term_x, as is the bias.
// The sweeps leave out the pairs (i, i), and the partners' are handled in double.
#pragma once

#include "common/views.h"

namespace gclfast {

enum Contrast {
  kSoftmaxOfRows,  // Only the rows of x choose among those of y.
  kSoftmaxBothWays,
  kSigmoid,
  kContrasts
};

enum InfoNceRow {
  kInverseNorm,  // It is 0 for a row of zeros, whose cosine with any row is 0.
  kTerm,
  // This is subtracted from the negatives' logits, to keep their exponentials in range.
  // FinishInfoNce replaces it with the log of the softmax's denominator.
  kMaxLogit,
  // This is the running sum of exp(logit - max logit), or of the sigmoid's losses. FinishInfoNce
  // replaces it with minus the loss's derivative by the partner's logit.
  kExpSum,
  kRowLoss,
  kInfoNceRows
};

// These stay on the device, so that a learned temperature never waits for the host. The last is the
// part of every cosine that the logits leave out.
enum InfoNceParameter { kLogitScale, kLogitBias, kCenterProduct, kInfoNceParameters };

// This is lower than any logit, but safe to subtract from.
constexpr double kNoLogit = -0x1p100;

template <class T>
struct InfoNceView {
  Matrix<const T> x;
  Matrix<T> offsets;
  double* center;
  Matrix<double> rows;  // It is kInfoNceRows x n.
};

template <class T>
struct InfoNceViews {
  InfoNceView<T> x, y;
  double* parameters;
  Contrast contrast;

  GCLFAST_INLINE InfoNceViews swapped() const { return {y, x, parameters, contrast}; }
  GCLFAST_INLINE double scale() const { return parameters[kLogitScale]; }
  // A sweep may also pair a view with itself, to take its own rows as negatives.
  GCLFAST_INLINE bool within() const { return x.rows.data == y.rows.data; }
};

// A setting is a number, unless a tensor holds it.
template <class T>
struct Setting {
  double number;
  const T* stored;

  GCLFAST_INLINE double value() const { return stored ? *stored : number; }
};

// Fills the parameters and both views, and resets their maxima and sums. `sharpness` is the
// sigmoid's scale, or else the temperature. Sweeps within the views need `one_center`, so that all
// logits differ from the true ones by the same constant.
template <class T>
struct PrepareInfoNce {
  InfoNceViews<T> views;
  Setting<T> sharpness, bias;
  bool one_center;
};

// Adds all negative pairs to the rows kMaxLogit and kExpSum.
template <class T>
struct SumInfoNce {
  InfoNceViews<T> views;
};

// Fills `value` with the mean loss, or with `each` that of each row of x.
template <class T>
struct FinishInfoNce {
  InfoNceViews<T> views;
  T* value;
  bool each;
};

// These weigh the losses of the first rows. Without any, all have the weight 1.
template <class T>
struct RowWeights {
  const T* values;
  int64_t count;

  GCLFAST_INLINE T operator[](int64_t i) const { return i < count ? values[i] : T(1); }
};

// The gradient weights G are the losses' derivatives by the negatives' logits. This job adds G u_y
// to x's gradient and G' u_x to y's, and G's row and column sums to `x_sums` and `y_sums`. A
// gradient may be absent. Within a view, it adds only to x's. The sigmoid's G needs no earlier
// sweep, so this job also adds up its losses.
template <class T>
struct InfoNceGradients {
  InfoNceViews<T> views;
  RowWeights<T> weights;
  double *x_sums, *y_sums;
  Matrix<T> x_gradient, y_gradient;
};

// The first `count` rows of y have `labels`, which `order` sorts, and the rows of x have the same.
// This job makes all rows of a class its positives: before FinishInfoNce with `to_losses`, and else
// in what InfoNceGradients has left. Both views must have one center.
template <class T>
struct AddPositives {
  InfoNceViews<T> views;
  const int64_t *labels, *order;
  int64_t count;
  bool both, to_losses;
  RowWeights<T> weights;
  Matrix<T> x_gradient, y_gradient;
};

// Turns what InfoNceGradients left for x into the gradient. Swap the views for y. `upstream` is
// that of the mean loss, or null. Each row's derivatives by the bias and by the scale go
// to `sums` and `slopes`.
template <class T>
struct FinishInfoNceGradient {
  InfoNceViews<T> views;
  RowWeights<T> weights;
  const T* upstream;
  double *sums, *slopes;
  Matrix<T> gradient;
};

// Adds up `count` of those derivatives, in which each pair stands `repeats` times. Either result
// may be null.
template <class T>
struct SettingGradients {
  InfoNceViews<T> views;
  const double *sums, *slopes;
  int64_t count, repeats;
  T *of_sharpness, *of_bias;
};

}  // namespace gclfast
