// Linear layers over packed weights.
#pragma once

#include "kernels.h"

namespace native {

// A view of float32 rows that someone else owns.
struct Rows {
  float* data = nullptr;
  Size count = 0;
  Size width = 0;
  Size stride = 0;

  float* operator[](Size row) const { return data + row * stride; }
  Rows columns(Size first, Size n) const { return {data + first, count, n, stride}; }
};

// Room that only grows, so that a thread's later calls allocate nothing.
template <class T>
T* room_in(std::vector<T>& buffer, Size count) {
  if (static_cast<Size>(buffer.size()) < count) buffer.resize(count);
  return buffer.data();
}

enum class Layout {
  kStriped,  // [stripes, panels, chunks, lines]
  kTable,    // [panels, chunks, lines], so that looking up an output touches few pages
  kByInput,  // [inputs, outputs], for sparse.h. It can only be multiplied as a whole.
};

// A view of packed weights. kernels.h describes the layout.
//
// For an output with weights W and bias b, a rounded matrix computes W . x + b as
//
//     m . x + B + Q . r,
//
// where B = (W - m) . c + b, Q = rounded((W - m) / s) and r = rounded((x - c) s).
// It stores Q as its weights and B as its bias. fitting.py chooses c, s and m.
struct Matrix {
  Type type = Type::kFloat32;
  Size outputs = 0;
  Size inputs = 0;
  const Line* weights = nullptr;
  const Line* scales = nullptr;  // [panels, chunks], only for rounded weights
  const float* bias = nullptr;   // [outputs], or null
  Fit fit = {};                  // only for rounded weights
  float* moments = nullptr;  // [3, inputs], or null: sums of the powers 0, 1 and 2 of its inputs
  Layout layout = Layout::kStriped;

  Size chunks() const { return ceil_div(inputs, inputs_in_chunk(type)); }
  Size panel_count() const { return round_up(outputs, kStrip) / kLanes; }
  Size input_lines() const { return panel_count() * lines_in_chunk(type) / kLanes; }
  Size lines() const {
    if (layout == Layout::kByInput) return inputs * input_lines();
    return panel_count() * chunks() * lines_in_chunk(type);
  }
  Panels panels() const {
    if (layout == Layout::kTable) return unstriped(type, weights, chunks() * lines_in_chunk(type));
    const Size chunk_lines = lines_in_stripe(type), panel_lines = chunks() * chunk_lines;
    return {weights, panel_count() * panel_lines, panel_lines, chunk_lines,
            scales,  scales ? chunks() : 0};
  }

  // Where one line of a panel's chunk is among striped `weights`.
  Size place(Size panel, Size chunk, int line) const {
    const Size lines = lines_in_stripe(type);
    return ((line / lines * panel_count() + panel) * chunks() + chunk) * lines + line % lines;
  }
};

// Copies the `n` values of a row to chunks that are `stride` lines apart, with zeros after them.
void pack_row(const float* x, Size n, Line* out, Size stride);

// out = x * matrix^T + bias, or with `accumulate`, out += that.
void linear(const Matrix& matrix, Rows x, Rows out, bool accumulate = false);

// The same for only `out.width` of the outputs, with the same bits.
void linear_at(const Matrix& matrix, Rows x, const Size* outputs, Rows out);

// The weights of one output, which is how a token's embedding is looked up.
void read_output(const Matrix& matrix, Size output, float* out);

// One row as the input of a matrix, for those who want only a few of its outputs.
class PackedRow {
 public:
  void pack(const Matrix& matrix, const float* x);
  // The outputs from `first`, a multiple of the kernels' `tile_outputs`, to `last`. They have the
  // bits that `linear` gives them.
  void multiply(Size first, Size last, float* out) const;
  // Against rounded weights, writes r.
  void read_rounded(float* out) const;

 private:
  Matrix matrix_;
  std::vector<Line> inputs_;
  std::vector<RoundedGroups> groups_;
  float shared_ = 0;
};

}  // namespace native
