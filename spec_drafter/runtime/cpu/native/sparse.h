// The linear layer after a ReLU, whose inputs are mostly zero: in T5, 19 of 20.
//
// Its weights are stored by input, so a row reads only those of its inputs that are not zero. They
// are added in the order of a dense product, which gives the same sums if the weights are finite.
#pragma once

#include "linear.h"

namespace native {

// As `linear`, for a matrix in `Layout::kByInput`.
void sparse_linear(const Matrix& matrix, Rows x, Rows out, bool accumulate);

}  // namespace native
