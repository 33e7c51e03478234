#include "sparse.h"

#include <algorithm>

#include "threads.h"

namespace native {
namespace {

constexpr Size kMostRows = 32;       // in a task
constexpr Size kLinesInRun = 16;     // Memory delivers shorter runs of one input's weights slowly.
constexpr Size kLinesAtOnce = 2048;  // These stay in the second-level cache for all a task's rows.

// One row's inputs that are not zero, and its sums so far.
struct SparseRow {
  std::vector<Nonzero> inputs;
  Size count = 0;
  Size done = 0;
  std::vector<float> sums;

  void start(const Matrix& matrix, const float* x, Size first, Size last) {
    thread_local std::vector<int32_t> room;
    int32_t* places = room_in(room, matrix.inputs);
    Size found = 0;
    for (Size k = 0, n = matrix.inputs; k < n; ++k) {
      places[found] = k;  // A branch here would often be mispredicted.
      found += x[k] != 0;
    }
    constexpr Size kSpare = kSparseGroup + kSparseAhead;
    Nonzero* listed = room_in(inputs, found + kSpare);
    const Size lines = matrix.input_lines();
    for (Size i = 0; i < found; ++i) listed[i] = {matrix.weights + places[i] * lines, x[places[i]]};
    if (found) std::fill_n(listed + found, kSpare, Nonzero{listed[found - 1].weights, 0});
    count = found;
    done = 0;

    float* zeroed = room_in(sums, round_up(last, kStrip));
    std::fill(zeroed + first, zeroed + round_up(last, kStrip), 0.f);
  }

  // Adds the next groups of inputs, as far as they start before the weights at `end`.
  void advance(Type type, const Line* end, Size first, Size last) {
    const Size from = done;
    while (done < count && inputs[done].weights < end) done += kSparseGroup;
    if (done > from)
      kernels().add_sparse(type, &inputs[from], done - from, first, last, sums.data());
  }
};

// Computes the outputs from `first`, a multiple of `kStrip`, to `last`. The rows go through the
// weights together, so that even without any zeros they fetch them from memory only once.
void multiply_rows(const Matrix& matrix, Rows x, Rows out, Size first, Size last, bool accumulate) {
  thread_local std::vector<SparseRow> room;
  SparseRow* rows = room_in(room, x.count);
  for (Size row = 0; row < x.count; ++row) rows[row].start(matrix, x[row], first, last);

  const Size run_lines = ceil_div((last - first) * lines_in_chunk(matrix.type), kLanes * kLanes);
  const Size step = ceil_div(kLinesAtOnce, run_lines);
  for (Size k = 0; k < matrix.inputs; k += step) {
    const Line* end = matrix.weights + std::min(k + step, matrix.inputs) * matrix.input_lines();
    for (Size row = 0; row < x.count; ++row) rows[row].advance(matrix.type, end, first, last);
  }

  const float* bias = matrix.bias;
  for (Size row = 0; row < x.count; ++row) {
    const float* sums = rows[row].sums.data();
    float* own = out[row];
    for (Size output = first; output < last; ++output) {
      const float result = bias ? sums[output] + bias[output] : sums[output];
      own[output] = accumulate ? result + own[output] : result;
    }
  }
}

}  // namespace

void sparse_linear(const Matrix& matrix, Rows x, Rows out, bool accumulate) {
  // A task is a part of the outputs for a group of rows. Parts keep their runs of weights long,
  // unless the rows are too few to give each thread a task.
  const Size strips = ceil_div(matrix.outputs, kStrip), sharing = threads();
  const Size long_runs = std::clamp<Size>(matrix.input_lines() / kLinesInRun, 1, sharing);
  const Size parts = std::min(std::max(long_runs, ceil_div(sharing, x.count)), strips);
  const Size groups =
      std::min(round_up(ceil_div(x.count, kMostRows), ceil_div(sharing, parts)), x.count);
  parallel_for(groups * parts, x.count * x.width * matrix.outputs / 8, [&](Size task) {
    const Size group = task % groups, part = task / groups;
    const Size row = group * x.count / groups, rows = (group + 1) * x.count / groups - row;
    const Size first = part * strips / parts * kStrip;
    const Size last = std::min((part + 1) * strips / parts * kStrip, matrix.outputs);
    multiply_rows(matrix, {x[row], rows, x.width, x.stride},
                  {out[row], rows, out.width, out.stride}, first, last, accumulate);
  });
}

}  // namespace native
