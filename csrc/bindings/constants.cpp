// Python reads these enums and sizes as `gclfast.ops.native.constants`, under the same names.
#include "bindings/call.h"
#include "common/info_nce_jobs.h"
#include "common/moments_jobs.h"
#include "common/pairwise_jobs.h"
#include "common/wave_jobs.h"

#define GCLFAST_EXPORT(name) constants[#name] = int64_t(name)

namespace gclfast {

void bind_constants(py::module_& module) {
  py::dict constants;
  GCLFAST_EXPORT(kEuclidean);
  GCLFAST_EXPORT(kPower);
  GCLFAST_EXPORT(kGaussian);
  GCLFAST_EXPORT(kLinear);
  GCLFAST_EXPORT(kSideScale);
  GCLFAST_EXPORT(kRootUnit);
  GCLFAST_EXPORT(kPilotShift);
  GCLFAST_EXPORT(kRemainder);
  GCLFAST_EXPORT(kSideRows);
  GCLFAST_EXPORT(kSideParameters);
  GCLFAST_EXPORT(kPilotRows);
  GCLFAST_EXPORT(kPairSums);
  GCLFAST_EXPORT(kPairWeights);

  GCLFAST_EXPORT(kSoftmaxOfRows);
  GCLFAST_EXPORT(kSoftmaxBothWays);
  GCLFAST_EXPORT(kSigmoid);
  GCLFAST_EXPORT(kInfoNceParameters);
  GCLFAST_EXPORT(kMaxLogit);
  GCLFAST_EXPORT(kExpSum);
  GCLFAST_EXPORT(kInfoNceRows);

  GCLFAST_EXPORT(kWaveGroup);
  GCLFAST_EXPORT(kWaveRows);

  GCLFAST_EXPORT(kBarlowTwins);
  GCLFAST_EXPORT(kVicreg);
  GCLFAST_EXPORT(kCcaSsg);
  GCLFAST_EXPORT(kShift);
  GCLFAST_EXPORT(kScale);
  GCLFAST_EXPORT(kResidual);
  GCLFAST_EXPORT(kUnit);
  GCLFAST_EXPORT(kShiftScaleRows);
  GCLFAST_EXPORT(kColumnPartials);
  GCLFAST_EXPORT(kTermScratchRows);
  GCLFAST_EXPORT(kPenalty);
  GCLFAST_EXPORT(kTermTotals);
  GCLFAST_EXPORT(kCorrelationSums);
  module.attr("constants") = constants;
}

}  // namespace gclfast
