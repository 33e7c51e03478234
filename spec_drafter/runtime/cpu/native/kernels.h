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
// line holds one input in float32, or two in a 16-bit type. packing.py writes those.
enum class Type { kFloat32, kBfloat16, kFloat16, kInt8, kInt4 };

// Outputs are padded to whole strips, which the widest kernel computes at once.
constexpr Size kStrip = 2 * kLanes;

// Against rounded weights, inputs are rounded to bytes, and 64 of them fill a line: input i is byte
// i / 16 of lane i % 16. Each half of the lanes is a group, which has a scale of its own. With one
// scale for a whole row, a few huge inputs would take the precision of all the others.
constexpr bool is_rounded(Type type) { return type == Type::kInt8 || type == Type::kInt4; }
constexpr Size kRoundedChunk = 4 * kLanes;
constexpr int kGroups = 2, kGroupLanes = kLanes / kGroups;
constexpr int group_of(Size input) { return input % kLanes / kGroupLanes; }

// A rounded weight is (level - zero level) * its group's scale, with a level of 8 or 4 bits. Each
// line of a chunk has the levels for one lane of the inputs, or in int4 for two, in the low and the
// high halves of the same bytes. A line apart from those has each output's two scales, in bfloat16.
constexpr int zero_level(Type type) { return type == Type::kInt8 ? 128 : 8; }
struct LevelPlace {
  int line, shift;  // within a chunk, and within an output's lane
};
constexpr LevelPlace level_place(Type type, Size input) {
  const int lane = input % kLanes, shift = input % kRoundedChunk / kLanes * 8;
  if (type == Type::kInt8) return {lane, shift};
  return {lane / 2, shift + lane % 2 * 4};
}

// Without VNNI, the quickest way to multiply bytes keeps sums of 16 bits. Two limits on the scales
// make those exact. A pair of inputs, bytes 0 and 1 or 2 and 3 of a lane, sums to at most 128, so
// its product with levels of up to 255 never saturates. And half a group, which is one such pair of
// each lane, has a limited Euclidean length in inputs and in weights. By Cauchy-Schwarz, its whole
// sum then fits, however often it wraps around on the way. Weights in int4 are short anyway.
constexpr int kLongestInputs = 157, kLongestWeights = 208;
static_assert(kLongestInputs * kLongestWeights <= INT16_MAX);
constexpr float kLengthFromRounding = 2.01f;  // Each of 16 values can grow by a half.

// How a rounded matrix is fitted to its inputs. Each has a value for each input.
struct Fit {
  const float* centre = nullptr;        // c, the typical input
  const float* balance = nullptr;       // s, which is positive
  const float* mean_weights = nullptr;  // m, the mean over the outputs
};

// What goes with a line of rounded inputs.
struct RoundedGroups {
  float scales[kGroups];
  // Each sum starts at -zero level * the sum of its inputs, so that levels can stay unsigned.
  int32_t offsets[kGroups];
};

// A chunk is the inputs of one row that fill a line.
constexpr Size inputs_in_chunk(Type type) { return is_rounded(type) ? kRoundedChunk : kLanes; }
constexpr Size lines_in_chunk(Type type) {
  return type == Type::kFloat32 || type == Type::kInt8 ? kLanes : kLanes / 2;
}

// A processor fetches ahead only a little way in each stream of addresses that it sees, so a core
// reads four streams about 1.5 times as fast as one. A matrix is therefore stored in that many
// stripes, and each has a quarter of every chunk: [stripes, panels, chunks, lines].
constexpr int kStripes = 4;
constexpr Size lines_in_stripe(Type type) { return lines_in_chunk(type) / kStripes; }

// Where the lines of some panels are.
struct Panels {
  const Line* lines = nullptr;
  // The distances from one stripe, panel and chunk to the next.
  Size stripe_lines = 0, panel_lines = 0, chunk_lines = 0;
  const Line* scales = nullptr;  // [panels, chunks], for rounded weights
  Size panel_scales = 0;         // The distance from one panel's scales to the next's.

  // A quarter of one of the first panel's chunks.
  const Line* stripe(Size index, Size chunk) const {
    return lines + index * stripe_lines + chunk * chunk_lines;
  }

  // The panel `first`, and every `step`th after it.
  Panels from(Size first, Size step = 1) const {
    Panels later = *this;
    later.lines += first * panel_lines;
    later.scales += first * panel_scales;
    later.panel_lines *= step;
    later.panel_scales *= step;
    return later;
  }
};

// Panels that are never read as a long stream have the quarters of each chunk side by side.
constexpr Panels unstriped(Type type, const Line* lines, Size panel_lines) {
  return {lines, lines_in_stripe(type), panel_lines, lines_in_chunk(type)};
}

// out = inputs x weights, for the few rows whose sums fit in registers.
struct Tile {
  Type type = Type::kFloat32;
  Panels weights;
  const float* bias = nullptr;  // One for each output, or null.
  // With each line that it reads of a stripe, a tile asks memory for the one this many lines on.
  Size ahead[kStripes] = {};

  const Line* inputs = nullptr;  // [chunks, rows]
  Size chunks = 0;
  Size rows = 0;
  const RoundedGroups* groups = nullptr;  // [chunks, rows], against rounded weights
  const float* shared = nullptr;  // [rows], against rounded weights: what all outputs start from

  float* out = nullptr;
  Size out_stride = 0;
  Size panel_outputs = kLanes;  // The distance from one panel's outputs and biases to the next's.
  bool accumulate = false;      // Whether to add to what `out` holds.
};

// An input of a sparse product, with its weights for all the outputs.
struct Nonzero {
  const Line* weights;
  float value;
};

// A sparse product adds a group of inputs at once, and fetches the weights of those further ahead.
constexpr int kSparseGroup = 4, kSparseAhead = 8;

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
  Size rounded_tile_rows;
  Size tile_outputs;  // The fewest outputs that it computes: a panel, or a strip.

  // Computes the outputs from `first`, which is a multiple of `tile_outputs`, to `last`.
  void (*multiply)(const Tile& tile, Size first, Size last);
  // Adds the products of `count` inputs to `sums`, in whole strips from `first` to `last`. The list
  // goes on with zeros for `kSparseGroup + kSparseAhead` more. The weights are not rounded.
  void (*add_sparse)(Type type, const Nonzero* inputs, Size count, Size first, Size last,
                     float* sums);
  // Rounds (x - c) * s for weights of `type`, in chunks that are `stride` apart. Returns m . x.
  float (*quantize)(Type type, const Fit& fit, const float* x, Size n, Line* out,
                    RoundedGroups* groups, Size stride);
  void (*normalize)(const Norm& norm, const float* x, Size n, float* out);
  // x = activation(x) * factors, where `factors` may be null.
  void (*activate)(Activation activation, float* x, const float* factors, Size n);
  void (*softmax)(float* x, Size n);
  // Both are NaN if any value is.
  float (*maximum)(const float* x, Size n);
  float (*log_sum_exp)(const float* x, Size n);
  // x += a * as + b * bs
  void (*add_multiples)(float* x, Size n, float a, const float* as, float b, const float* bs);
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
