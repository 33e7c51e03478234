#include "sparse.h"

#include <algorithm>

#include "threads.h"

namespace native {
namespace {

void list_nonzero(const Matrix& matrix, const float* x, std::vector<Nonzero>& inputs) {
  thread_local std::vector<int32_t> room;
  int32_t* places = room_in(room, matrix.inputs);
  Size count = 0;
  for (Size k = 0; k < matrix.inputs; ++k) {
    places[count] = k;  // A branch here would often be mispredicted.
    count += x[k] != 0;
  }
  const Size lines = matrix.input_lines();
  inputs.resize(count);
  for (Size i = 0; i < count; ++i) inputs[i] = {matrix.weights + places[i] * lines, x[places[i]]};
}

}  // namespace

void sparse_linear(const Matrix& matrix, Rows x, Rows out, bool accumulate) {
  thread_local std::vector<std::vector<Nonzero>> room;
  std::vector<Nonzero>* inputs = room_in(room, x.count);
  parallel_for(x.count, 8 * x.count * x.width,
               [&](Size row) { list_nonzero(matrix, x[row], inputs[row]); });

  // A thread takes all the rows of a block in turn, since they share many of their inputs.
  const Size blocks = ceil_div(matrix.outputs, kSparseBlock);
  parallel_for(blocks * x.count, x.count * x.width * matrix.outputs / 4, [&](Size task) {
    const Size row = task % x.count, first = task / x.count * kSparseBlock;
    Tile tile;
    tile.type = matrix.type;
    tile.bias = matrix.bias;
    tile.rows = 1;
    tile.out = out[row];
    tile.accumulate = accumulate;
    const Size last = std::min(first + kSparseBlock, matrix.outputs);
    kernels().multiply_sparse(tile, inputs[row], first, last);
  });
}

}  // namespace native
