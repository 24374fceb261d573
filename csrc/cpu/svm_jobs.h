// This job fits the support vector machines that score embeddings of whole graphs.
#pragma once

#include "common/views.h"

namespace gclfast {

// Fits a two-class SVM with the kernel exp(-gamma * squares) for each of the ascending `penalties`,
// to libsvm's tolerance. It learns from the `count` samples in `rows`, whose `signs` are 1 or -1.
// Row p of `decisions` receives the decision value of every sample under penalty p.
// The job uses one thread. The caller vouches for the indices, and that both signs occur.
struct SvmPath {
  Matrix<const float> squares;  // These are the squared distances between all the samples.
  double gamma;
  const int64_t* rows;
  const double* signs;
  int64_t count;
  const double* penalties;
  Matrix<double> decisions;
};

}  // namespace gclfast
