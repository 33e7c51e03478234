// Rounding weights to int8 or int4, in the layout that kernels.h describes.
#pragma once

#include "linear.h"

namespace native {

// Fills a matrix's `levels` and `scales`, which hold zeros, from `weights` [outputs, inputs]. The
// result is the same on every processor. A weight that is not finite makes its output NaN.
void round_weights(Type type, Rows weights, Line* levels, Line* scales);

}  // namespace native
