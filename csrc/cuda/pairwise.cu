// This file builds the shared steps of the pairwise statistics and of InfoNCE for CUDA. The sweeps
// are in other files.
#include "common/centering.h"
#include "common/info_nce.h"
#include "common/side.h"
#include "cuda/device.cuh"

namespace gclfast {

GCLFAST_KERNEL(PrepareSide);
GCLFAST_KERNEL(CalibrateSide);
GCLFAST_KERNEL(FinishPairs);
GCLFAST_KERNEL(ScaleGradient);
GCLFAST_KERNEL(PrepareInfoNce);
GCLFAST_KERNEL(FinishInfoNce);
GCLFAST_KERNEL(FinishInfoNceGradient);
GCLFAST_KERNEL(SettingGradients);
GCLFAST_KERNEL(AddPositives);

}  // namespace gclfast
