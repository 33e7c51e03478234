// The routines that are built once for each instruction set, and the layouts that they read.
//
// Every sum runs in one fixed order, which depends on nothing but the row that it belongs to. So no
// bit of a result depends on the rows beside it, or on how the work is split between threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace native {

using Size = std::ptrdiff_t;

constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
constexpr Size round_up(Size a, Size b) { return ceil_div(a, b) * b; }

// One cache line, as 16 lanes of 32 bits. Weights, packed inputs and caches are arrays of lines.
constexpr Size kLanes = 16;
struct alignas(64) Line {
  float lanes[kLanes];
};

// Weights lie in panels of 16 outputs, one for each lane. A panel's lines run over the inputs: a
// line holds one input in float32, two in a 16-bit type, or four in int8. packing.py writes them.
enum class Type { kFloat32, kBfloat16, kFloat16, kInt8 };

// Outputs are padded to whole strips, which the widest kernel computes at once.
constexpr Size kStrip = 2 * kLanes;

// A chunk is the inputs of one row that fill a line: 16 floats, or 64 bytes against int8 weights.
constexpr Size inputs_in_chunk(Type type) { return type == Type::kInt8 ? 4 * kLanes : kLanes; }
constexpr Size lines_in_chunk(Type type) {
  return type == Type::kBfloat16 || type == Type::kFloat16 ? kLanes / 2 : kLanes;
}

// out = inputs x weights, for the few rows whose sums fit in registers.
struct Tile {
  Type type = Type::kFloat32;
  const Line* weights = nullptr;
  Size panel_lines = 0;           // The distance from one panel to the next.
  const float* scales = nullptr;  // In int8, one for each output.
  const float* bias = nullptr;    // One for each output, or null.
  // Tiles that share weights take turns to fetch those of the next task, so that memory is never
  // idle. This tile's part starts here, and has this many bytes for each line that it reads.
  const char* upcoming = nullptr;
  Size upcoming_bytes = 0;

  const Line* inputs = nullptr;  // [chunks, rows]
  Size chunks = 0;
  Size rows = 0;
  const float* row_scales = nullptr;  // In int8, one for each row.
  const int32_t* row_sums = nullptr;  // In int8, the sum of each row's rounded inputs.

  float* out = nullptr;
  Size out_stride = 0;
  bool accumulate = false;  // Whether to add to what `out` holds.
};

enum class Activation { kLinear, kRelu, kReluSquared, kGelu, kGeluTanh, kSilu, kTanh };

struct Norm {
  const float* weight = nullptr;  // Either may be null.
  const float* bias = nullptr;
  float epsilon = 0;
  bool rms = false;  // Whether to leave the mean in.
};

struct Kernels {
  const char* name;
  Size tile_rows;  // The most rows that a tile may have.

  // Computes the outputs from `first`, which starts a strip, to `last`.
  void (*multiply)(const Tile& tile, Size first, Size last);
  // Rounds x * balance to int8, in chunks that are `stride` lines apart. `balance` may be null.
  void (*quantize)(const float* x, const float* balance, Size n, Line* out, Size stride,
                   float* scale, int32_t* sum);
  void (*normalize)(const Norm& norm, const float* x, Size n, float* out);
  // x = activation(x) * factors, where `factors` may be null.
  void (*activate)(Activation activation, float* x, const float* factors, Size n);
  void (*softmax)(float* x, Size n);
  // Both are NaN if any value is.
  float (*maximum)(const float* x, Size n);
  float (*log_sum_exp)(const float* x, Size n);
};

extern const Kernels kPortable;
#if defined(__x86_64__)
extern const Kernels kAvx2;
extern const Kernels kAvx512Bw;
extern const Kernels kAvx512;
#endif

// Those that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

// The set in use, which is the fastest until `use_kernels` chooses another.
const Kernels& kernels();
void use_kernels(const Kernels& chosen);

}  // namespace native

// The functions between these two are compiled for an instruction set. Compiler flags would also
// reach the standard library's inline functions, which the linker shares with the other sets.
#define NATIVE_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define BEGIN_TARGET(set) \
  NATIVE_PRAGMA(clang attribute push(__attribute__((target(set))), apply_to = function))
#define END_TARGET NATIVE_PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(set) NATIVE_PRAGMA(GCC push_options) NATIVE_PRAGMA(GCC target(set))
#define END_TARGET NATIVE_PRAGMA(GCC pop_options)
#endif
