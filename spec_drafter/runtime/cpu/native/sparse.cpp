#include "sparse.h"

#include <algorithm>

#include "threads.h"

namespace native {
namespace {

// Computes the outputs of one row from `first`, a multiple of `kStrip`, to `last`.
void multiply_row(const Matrix& matrix, const float* x, Size first, Size last, float* out,
                  bool accumulate) {
  thread_local std::vector<int32_t> places_room;
  int32_t* places = room_in(places_room, matrix.inputs);
  Size count = 0;
  for (Size k = 0, n = matrix.inputs; k < n; ++k) {
    places[count] = k;  // A branch here would often be mispredicted.
    count += x[k] != 0;
  }

  thread_local std::vector<Nonzero> inputs_room;
  constexpr Size kSpare = kSparseGroup + kSparseAhead;
  Nonzero* inputs = room_in(inputs_room, count + kSpare);
  const Size lines = matrix.input_lines();
  for (Size i = 0; i < count; ++i) inputs[i] = {matrix.weights + places[i] * lines, x[places[i]]};
  if (count) std::fill_n(inputs + count, kSpare, Nonzero{inputs[count - 1].weights, 0});

  thread_local std::vector<float> sums_room;
  float* sums = room_in(sums_room, round_up(last, kStrip));
  std::fill(sums + first, sums + round_up(last, kStrip), 0.f);
  kernels().add_sparse(matrix.type, inputs, count, first, last, sums);
  for (Size output = first; output < last; ++output) {
    const float result = matrix.bias ? sums[output] + matrix.bias[output] : sums[output];
    out[output] = accumulate ? result + out[output] : result;
  }
}

}  // namespace

void sparse_linear(const Matrix& matrix, Rows x, Rows out, bool accumulate) {
  // Long runs of weights are read fastest, so a row is divided only to give each thread some work.
  const Size strips = ceil_div(matrix.outputs, kStrip);
  const Size parts = std::min(ceil_div(threads(), x.count), strips);
  parallel_for(x.count * parts, x.count * x.width * matrix.outputs / 8, [&](Size task) {
    const Size row = task / parts, part = task % parts;
    const Size first = part * strips / parts * kStrip;
    const Size last = std::min((part + 1) * strips / parts * kStrip, matrix.outputs);
    multiply_row(matrix, x[row], first, last, out[row], accumulate);
  });
}

}  // namespace native
