// The Python module. _native.pyi documents it. Whatever may take long releases the GIL.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "checks.h"
#include "gil.h"
#include "ranking.h"
#include "rounding.h"
#include "threads.h"

namespace native {
namespace {

using namespace pybind11::literals;

py::array new_rows(Size count, Size width) { return py::array_t<float>({count, width}); }

void multiply_into(const Owning<Matrix>& matrix, const py::array& x, const py::array& out,
                   bool accumulate) {
  const Rows inputs = rows_of(x, matrix.view.inputs);
  const Rows outputs = writable_rows_of(out, inputs.count, matrix.view.outputs);
  const ReleasedGil released;
  linear(matrix.view, inputs, outputs, accumulate);
}

py::array multiply(const Owning<Matrix>& matrix, const py::array& x) {
  py::array out = new_rows(rows_of(x).count, matrix.view.outputs);
  multiply_into(matrix, x, out, false);
  return out;
}

py::array multiply_at(const Owning<Matrix>& matrix, const py::array& x,
                      const std::vector<Size>& outputs) {
  require_outputs(matrix.view, outputs);
  const Rows inputs = rows_of(x, matrix.view.inputs);
  py::array out = new_rows(inputs.count, outputs.size());
  const Rows rows = rows_of(out);
  {
    const ReleasedGil released;
    linear_at(matrix.view, inputs, outputs.data(), rows);
  }
  return out;
}

Owning<Matrix> watched(const Owning<Matrix>& matrix, const py::array& moments) {
  Matrix view = matrix.view;
  vector_of(moments, 3 * view.inputs);
  view.moments = writable_rows_of(moments, 3, view.inputs).data;
  return {view, py::make_tuple(matrix.owners, moments)};
}

// Zeros in an array of lines, which NumPy sees as [*shape, 64 bytes].
py::array_t<uint8_t> new_lines(std::vector<Size> shape) {
  auto lines = std::make_unique<std::vector<Line>>(
      std::accumulate(shape.begin(), shape.end(), Size{1}, std::multiplies<>()));
  const py::capsule owner(lines.get(),
                          [](void* own) { delete static_cast<std::vector<Line>*>(own); });
  shape.push_back(sizeof(Line));
  return py::array_t<uint8_t>(shape, reinterpret_cast<uint8_t*>(lines.release()->data()), owner);
}

py::tuple rounded_panels(Type type, const py::array& weights) {
  const Rows rows = rows_of(weights);
  require(is_rounded(type) && is_size(rows.count), "some weights, for int8 or int4");
  const Matrix shape{type, rows.count, rows.width};
  auto levels = new_lines({kStripes, shape.panel_count(), shape.chunks(), lines_in_stripe(type)});
  auto scales = new_lines({shape.panel_count(), shape.chunks()});
  Line* first_level = reinterpret_cast<Line*>(levels.mutable_data());
  Line* first_scale = reinterpret_cast<Line*>(scales.mutable_data());
  {
    const ReleasedGil released;
    round_weights(type, rows, first_level, first_scale);
  }
  return py::make_tuple(levels, scales);
}

py::tuple screened_best(const Owning<Screen>& screen, const py::array& states,
                        const TokensByRow& masked) {
  const Rows rows = rows_of(states, screen.view.exact.inputs);
  require(static_cast<Size>(masked.size()) == rows.count, "masked tokens for each row");
  for (const auto& own : masked) require_outputs(screen.view.exact, own);
  py::array_t<int64_t> tokens({rows.count, Size{1}});
  py::array_t<float> logits({rows.count, Size{1}});
  Size computed;
  {
    const ReleasedGil released;
    computed = find_best(screen.view, rows, masked, tokens.mutable_data(), logits.mutable_data());
  }
  return py::make_tuple(tokens, logits, computed);
}

py::tuple screened_likely(const Owning<Screen>& screen, const py::array& states, Size k) {
  const Rows rows = rows_of(states, screen.view.exact.inputs);
  require(0 < k && k <= screen.view.exact.outputs, "from 1 to as many tokens as there are");
  py::array_t<int64_t> tokens({rows.count, k});
  py::array_t<float> logits({rows.count, k});
  {
    const ReleasedGil released;
    find_likely(screen.view, rows, k, tokens.mutable_data(), logits.mutable_data());
  }
  return py::make_tuple(tokens, logits);
}

py::array screened_estimates(const Owning<Screen>& screen, const py::array& states) {
  const Rows rows = rows_of(states, screen.view.exact.inputs);
  py::array out = new_rows(rows.count, screen.view.exact.outputs);
  const Rows estimates = rows_of(out);
  {
    const ReleasedGil released;
    estimate_all(screen.view, rows, estimates);
  }
  return out;
}

py::array look_up(const Owning<Matrix>& matrix, const std::vector<Size>& outputs) {
  require_outputs(matrix.view, outputs);
  py::array out = new_rows(outputs.size(), matrix.view.inputs);
  const Rows rows = rows_of(out);
  for_each_row(rows.count, rows.width,
               [&](Size row) { read_output(matrix.view, outputs[row], rows[row]); });
  return out;
}

py::array normalized(const Owning<SizedNorm>& norm, const py::array& x) {
  const Rows inputs = rows_of(x, norm.view.width);
  py::array out = new_rows(inputs.count, inputs.width);
  normalize(norm.view.norm, inputs, rows_of(out));
  return out;
}

void run_layer(const Owning<Layer>& layer, const py::array& x, const Batch& batch,
               const std::optional<py::array>& observed) {
  const Rows rows = writable_rows_of(x, batch.rows, layer.view.self_attention.in.inputs);
  std::optional<Rows> weights;
  if (observed) weights = writable_rows_of(*observed, batch.rows, /*width=*/-1);
  const ReleasedGil released;
  run(layer.view, batch, rows, weights);
}

void store_in(const Batch& batch, Size depth, Size heads, const py::array& keys_values) {
  const Rows rows = rows_of(keys_values);
  require(rows.count == batch.rows && rows.width % 2 == 0, "a key and a value for each row");
  const Heads shape = heads_of(heads, rows.width / 2, depth);
  const ReleasedGil released;
  store(shape, depth, batch, rows);
}

Cache start_of(const Cache& cache, Size length, Size room) {
  require(0 <= length && 0 <= room && room <= kLargestSize, "a length, and room for it");
  return cache.start(length, room);
}

py::tuple best(const py::array& logits, Size k) {
  const Rows rows = rows_of(logits);
  require(0 < k && k <= rows.width, "from 1 to as many values as a row has");
  py::array_t<int64_t> places({rows.count, k});
  py::array_t<float> values({rows.count, k});
  int64_t* first_place = places.mutable_data();
  float* first_value = values.mutable_data();
  for_each_row(rows.count, rows.width, [&](Size row) {
    rank(rows[row], rows.width, k, first_place + row * k, first_value + row * k);
  });
  return py::make_tuple(places, values);
}

py::array log_sums(const py::array& logits) {
  const Rows rows = rows_of(logits);
  py::array_t<float> sums(rows.count);
  float* first = sums.mutable_data();
  for_each_row(rows.count, rows.width,
               [&](Size row) { first[row] = kernels().log_sum_exp(rows[row], rows.width); });
  return sums;
}

void log_softmax(const py::array& logits) {
  const Rows shape = rows_of(logits), rows = writable_rows_of(logits, shape.count, shape.width);
  for_each_row(rows.count, rows.width, [&](Size row) {
    const float log_sum = kernels().log_sum_exp(rows[row], rows.width);
    std::for_each(rows[row], rows[row] + rows.width, [&](float& logit) { logit -= log_sum; });
  });
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* each : supported_kernels()) names.emplace_back(each->name);
  return names;
}

void use_instruction_set(const std::string& name) {
  for (const Kernels* each : supported_kernels()) {
    if (name == each->name) return use_kernels(*each);
  }
  require(false, "an instruction set that this processor has");
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::enum_<Type>(module, "Type")
      .value("float32", Type::kFloat32)
      .value("bfloat16", Type::kBfloat16)
      .value("float16", Type::kFloat16)
      .value("int8", Type::kInt8)
      .value("int4", Type::kInt4);
  py::enum_<Layout>(module, "Layout")
      .value("striped", Layout::kStriped)
      .value("table", Layout::kTable)
      .value("by_input", Layout::kByInput);
  py::enum_<Activation>(module, "Activation")
      .value("linear", Activation::kLinear)
      .value("relu", Activation::kRelu)
      .value("relu_squared", Activation::kReluSquared)
      .value("gelu", Activation::kGelu)
      .value("gelu_accurate", Activation::kGeluTanh)
      .value("silu", Activation::kSilu)
      .value("tanh", Activation::kTanh);

  py::class_<Owning<Matrix>>(module, "Matrix")
      .def(py::init(&make_matrix), "type"_a, "outputs"_a, "inputs"_a, "packed"_a,
           "bias"_a = py::none(), "fit"_a = py::none(), "scales"_a = py::none(),
           "layout"_a = Layout::kStriped)
      .def("multiply", &multiply)
      .def("multiply_into", &multiply_into)
      .def("multiply_at", &multiply_at)
      .def("look_up", &look_up)
      .def("watched", &watched)
      .def_property_readonly("type", [](const Owning<Matrix>& own) { return own.view.type; })
      .def_property_readonly("layout", [](const Owning<Matrix>& own) { return own.view.layout; })
      .def_property_readonly("panels",
                             [](const Owning<Matrix>& own) { return own.view.panel_count(); })
      .def_property_readonly("outputs", [](const Owning<Matrix>& own) { return own.view.outputs; })
      .def_property_readonly("inputs", [](const Owning<Matrix>& own) { return own.view.inputs; });
  py::class_<Owning<Screen>>(module, "Screen")
      .def(py::init(&make_screen))
      .def_property_readonly("type",
                             [](const Owning<Screen>& own) { return own.view.rounded.type; })
      .def("best", &screened_best)
      .def("likely", &screened_likely)
      .def("estimate", &screened_estimates);
  py::class_<Owning<SizedNorm>>(module, "Norm")
      .def(py::init(&make_norm), "width"_a, "weight"_a = py::none(), "bias"_a = py::none(),
           "epsilon"_a = 1e-5f, "rms"_a = false)
      .def("apply", &normalized);
  py::class_<Cache, std::shared_ptr<Cache>>(module, "Cache")
      .def(py::init<>())
      .def("start", &start_of);
  py::class_<Batch>(module, "Batch")
      .def(py::init(&make_batch), "parts"_a, "causal"_a = true)
      .def("store", &store_in);
  py::class_<Owning<Layer>>(module, "Layer")
      .def(py::init(&make_layer), py::kw_only(), "width"_a, "depth"_a, "heads"_a, "scale"_a,
           "self_attention"_a, "cross_attention"_a, "feed_forward"_a, "activation"_a, "pre_norm"_a,
           "relative_bias"_a, "group"_a = 1, "rotary"_a = py::none(), "head_norms"_a = py::none(),
           "norms_after_rotation"_a = false, "window"_a = 0)
      .def("run", &run_layer, "x"_a, "batch"_a, "observed"_a = py::none());

  module.def("rounded_panels", &rounded_panels);
  module.def("best", &best);
  module.def("log_sums", &log_sums);
  module.def("log_softmax", &log_softmax);
  module.def("instruction_sets", &instruction_sets);
  module.def("instruction_set", [] { return kernels().name; });
  module.def("use_instruction_set", &use_instruction_set);
  module.def("threads", &threads);
  module.def("set_threads", [](int count) {
    require(0 < count && count <= kMostThreads, "from 1 to 256 threads");
    set_threads(count);
  });
  module.attr("MOST_THREADS") = kMostThreads;
}

}  // namespace native
