// From Python's arguments to the views that the kernels take. The kernels trust their arguments, so
// every size and index is checked here first.
#pragma once

#include <pybind11/numpy.h>

#include <optional>
#include <set>
#include <stdexcept>

#include "layer.h"
#include "screen.h"

namespace native {

namespace py = pybind11;

// These bound every product of sizes far below 2^63.
constexpr Size kLargestSize = 1 << 24;
constexpr Size kDeepest = 1 << 10;

inline void require(bool condition, const char* expected) {
  if (!condition) throw std::invalid_argument(std::string("expected ") + expected);
}

inline bool is_size(Size n) { return 0 < n && n <= kLargestSize; }

inline bool is_float32(const py::array& array) {
  return py::isinstance<py::array_t<float>>(array) &&
         reinterpret_cast<uintptr_t>(array.data()) % sizeof(float) == 0;
}

// A width of -1 allows any.
inline Rows rows_of(const py::array& array, Size width = -1) {
  constexpr Size kBytes = sizeof(float);
  require(is_float32(array) && array.ndim() == 2, "a matrix of float32");
  const Rows rows{static_cast<float*>(const_cast<void*>(array.data())), array.shape(0),
                  array.shape(1), array.strides(0) / kBytes};
  require(is_size(rows.width) && (width < 0 || rows.width == width), "rows of another width");
  require(rows.count == 0 || rows.width == 1 || array.strides(1) == kBytes, "contiguous rows");
  require(rows.count <= 1 || (array.strides(0) % kBytes == 0 && rows.stride >= rows.width),
          "rows that follow each other");
  return rows;
}

inline Rows writable_rows_of(const py::array& array, Size count, Size width) {
  const Rows rows = rows_of(array, width);
  require(array.writeable() && rows.count == count, "a writable row for each input row");
  return rows;
}

inline const float* vector_of(const std::optional<py::array>& array, Size length) {
  if (!array) return nullptr;
  require(is_float32(*array) && array->size() == length && (array->flags() & py::array::c_style),
          "a contiguous float32 array of another size");
  return static_cast<const float*>(array->data());
}

inline const Line* lines_of(const py::array& array, Size count) {
  require(array.nbytes() == count * static_cast<Size>(sizeof(Line)) &&
              (array.flags() & py::array::c_style) &&
              reinterpret_cast<uintptr_t>(array.data()) % alignof(Line) == 0,
          "packed weights of these sizes, aligned to 64 bytes");
  return static_cast<const Line*>(array.data());
}

// A view, together with the Python objects that own its memory.
template <class View>
struct Owning {
  View view;
  py::object owners;
};

struct SizedNorm {
  Norm norm;
  Size width;
};

inline Owning<SizedNorm> make_norm(Size width, const std::optional<py::array>& weight,
                                   const std::optional<py::array>& bias, float epsilon, bool rms) {
  require(is_size(width), "a positive width");
  const Norm norm{vector_of(weight, width), vector_of(bias, width), epsilon, rms};
  return {{norm, width}, py::make_tuple(weight, bias)};
}

inline Owning<Matrix> make_matrix(Type type, Size outputs, Size inputs, const py::array& packed,
                                  const std::optional<py::array>& bias,
                                  const std::optional<py::array>& fit,
                                  const std::optional<py::array>& scales, Layout layout) {
  require(Type::kFloat32 <= type && type <= Type::kInt4, "a known type");
  require(is_size(outputs) && is_size(inputs), "positive sizes");
  require(is_rounded(type) == fit.has_value() && is_rounded(type) == scales.has_value(),
          "a fit and scales for rounded weights, and for no others");
  require(layout == Layout::kStriped ||
              (!is_rounded(type) && (layout == Layout::kTable || layout == Layout::kByInput)),
          "a known layout, and stripes for rounded weights");
  Matrix matrix{type, outputs, inputs};
  matrix.layout = layout;
  matrix.weights = lines_of(packed, matrix.lines());
  if (scales) matrix.scales = lines_of(*scales, matrix.panel_count() * matrix.chunks());
  matrix.bias = vector_of(bias, outputs);
  if (const float* rows = vector_of(fit, 3 * inputs))
    matrix.fit = {rows, rows + inputs, rows + 2 * inputs};
  return {matrix, py::make_tuple(packed, bias, fit, scales)};
}

inline void require_panels(const Matrix& matrix) {
  require(matrix.layout != Layout::kByInput, "a matrix whose outputs can be read one by one");
}

inline Owning<Screen> make_screen(const Owning<Matrix>& exact, const Owning<Matrix>& rounded,
                                  const py::array& bounds, const py::array& reach) {
  const Size outputs = exact.view.outputs;
  require_panels(exact.view);
  require(!is_rounded(exact.view.type) && is_rounded(rounded.view.type) &&
              rounded.view.inputs == exact.view.inputs && rounded.view.outputs == outputs,
          "an exact matrix, and a rounded copy of the same shape");
  const float* errors = vector_of(bounds, 2 * outputs);
  const Screen screen{exact.view, rounded.view, errors, errors + outputs, vector_of(reach, 3)};
  return {screen, py::make_tuple(exact.owners, rounded.owners, bounds, reach)};
}

template <class Index>
void require_outputs(const Matrix& matrix, const std::vector<Index>& outputs) {
  require_panels(matrix);
  for (const Size output : outputs) {
    require(0 <= output && output < matrix.outputs, "a row that the matrix has");
  }
}

// `parts` is a norm, a matrix in and a matrix out, and perhaps a norm for the output.
inline Branch branch_of(const py::tuple& parts, Size width) {
  require(parts.size() == 3 || parts.size() == 4, "a norm, two matrices and at most one more norm");
  const SizedNorm& norm = parts[0].cast<const Owning<SizedNorm>&>().view;
  Branch branch{norm.norm, parts[1].cast<const Owning<Matrix>&>().view,
                parts[2].cast<const Owning<Matrix>&>().view};
  require(norm.width == width && branch.in.inputs == width && branch.out.outputs == width,
          "a branch as wide as its layer");
  if (parts.size() == 4) {
    const SizedNorm& output_norm = parts[3].cast<const Owning<SizedNorm>&>().view;
    require(output_norm.width == width, "a norm as wide as its branch's output");
    branch.output_norm = output_norm.norm;
  }
  return branch;
}

inline Heads heads_of(Size count, Size inner_width, Size depth) {
  require(0 <= depth && depth < kDeepest, "a depth from 0 to 1,023");
  require(is_size(count) && inner_width >= count && inner_width % count == 0, "equal heads");
  return {count, inner_width / count};
}

inline std::pair<Norm, Norm> head_norms_of(const py::tuple& norms, Heads heads) {
  require(norms.size() == 2, "a norm for queries and one for keys");
  const SizedNorm& queries = norms[0].cast<const Owning<SizedNorm>&>().view;
  const SizedNorm& keys = norms[1].cast<const Owning<SizedNorm>&>().view;
  require(queries.width == heads.width && keys.width == heads.width, "norms as wide as a head");
  return {queries.norm, keys.norm};
}

inline Owning<Layer> make_layer(Size width, Size depth, Size heads, float scale,
                                const py::tuple& self_attention,
                                const std::optional<py::tuple>& cross_attention,
                                const py::tuple& feed_forward, Activation activation, bool pre_norm,
                                const std::optional<py::array>& relative_bias, Size group,
                                const std::optional<py::array>& rotary,
                                const std::optional<py::tuple>& head_norms,
                                bool norms_after_rotation, Size window) {
  Layer layer;
  layer.self_attention = branch_of(self_attention, width);
  const Size inner_width = layer.self_attention.out.inputs;
  Attention& attention = layer.attention;
  attention.heads = heads_of(heads, inner_width, depth);
  require(group > 0 && heads % group == 0, "equal groups of heads");
  attention.heads.count /= group;
  attention.group = group;
  attention.depth = depth;
  attention.scale = scale;
  require(layer.self_attention.in.outputs == inner_width + 2 * attention.heads.inner_width(),
          "queries, keys and values");
  if (cross_attention) {
    const Branch& branch = layer.cross_attention.emplace(branch_of(*cross_attention, width));
    require(group == 1 && branch.in.outputs == inner_width && branch.out.inputs == inner_width,
            "the same heads in both attentions");
  }
  layer.feed_forward = branch_of(feed_forward, width);
  const Size projected = layer.feed_forward.in.outputs, hidden = layer.feed_forward.out.inputs;
  require(projected == hidden || projected == 2 * hidden, "a plain or a gated feed-forward branch");
  require(Activation::kLinear <= activation && activation <= Activation::kTanh,
          "a known activation");
  layer.activation = activation;
  layer.pre_norm = pre_norm;
  if (relative_bias) {
    const Size distances = rows_of(*relative_bias).width;
    require(distances % 2 == 1, "as many distances before a query as after it");
    attention.relative = {vector_of(relative_bias, heads * distances), distances / 2};
  }
  require(rotary || !head_norms, "norms for the heads only with rotary positions");
  require(!rotary || attention.heads.width % 2 == 0, "heads of an even width");
  attention.frequencies = vector_of(rotary, attention.heads.width / 2);
  attention.norms_after_rotation = norms_after_rotation;
  require(window >= 0, "a window from 0");
  attention.window = window;
  if (head_norms) attention.head_norms = head_norms_of(*head_norms, attention.heads);
  return {layer, py::make_tuple(self_attention, cross_attention, feed_forward, relative_bias,
                                rotary, head_norms)};
}

using Paths = std::vector<std::vector<int32_t>>;
// A sequence's cache, its first place there, its number of rows, its source and its paths.
using Part =
    std::tuple<std::shared_ptr<Cache>, Size, Size, std::shared_ptr<Cache>, std::optional<Paths>>;

inline void require_paths(const Paths& paths, Size start, Size rows) {
  require(static_cast<Size>(paths.size()) == rows, "a path for each row");
  for (Size row = 0; row < rows; ++row) {
    Size previous = -1;
    for (const int32_t place : paths[row]) {
      require(place > previous, "a path of rising places");
      previous = place;
    }
    require(previous == start + row, "a path that ends at its row's own place");
  }
}

inline Batch make_batch(std::vector<Part> parts, bool causal) {
  Batch batch;
  batch.causal = causal;
  std::set<const Cache*> written;
  for (auto& [cache, start, rows, source, paths] : parts) {
    require(cache && written.insert(cache.get()).second, "a cache of its own for each sequence");
    require(is_size(rows) && 0 <= start && start < kLargestSize, "rows, and a place for them");
    require(causal || !paths, "paths only under causal attention");
    if (paths) require_paths(*paths, start, rows);
    batch.sequences.push_back(
        {batch.rows, rows, start, cache, source, paths ? std::move(*paths) : Paths{}});
    batch.rows += rows;
  }
  return batch;
}

}  // namespace native
