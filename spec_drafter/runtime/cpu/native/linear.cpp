#include "linear.h"

#include <algorithm>
#include <cstring>

#include "sparse.h"
#include "threads.h"

namespace native {
namespace {

// A task multiplies a group of tiles by a few panels. The group stays in the second-level cache
// while the weights pass by it.
constexpr Size kGroupBytes = 256 * 1024;
constexpr Size kFewestTilesInGroup = 4;
// With few tiles, short tasks keep memory evenly busy. With many, longer ones reuse their inputs.
constexpr Size panels_in_task(Size tiles) { return tiles <= 8 ? 2 : 4; }
constexpr Size kNearLines = 8;  // How far ahead a tile asks for the weights that it reads itself.

float from_bits(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// A tile that lacks only its inputs and outputs. It starts at the panel `first`, and a wide block
// takes the one `step` after that with it.
inline Tile tile_over(const Matrix& matrix, Size first, Size step = 1) {
  Tile tile;
  tile.type = matrix.type;
  tile.weights = matrix.panels().from(first, step);
  tile.bias = matrix.bias ? matrix.bias + first * kLanes : nullptr;
  tile.panel_outputs = step * kLanes;
  tile.chunks = matrix.chunks();
  for (Size& ahead : tile.ahead) ahead = kNearLines;
  return tile;
}

// Only the first of several tiles would find a panel missing from the caches, and memory would be
// idle during the others. So they share out the fetching of the next task's panels, by stripes.
void share_fetching(Tile& tile, Size index, Size tiles, Size next_task) {
  for (Size stripe = 0; stripe < kStripes; ++stripe) {
    tile.ahead[stripe] = stripe * tiles / kStripes == index ? next_task : 0;
  }
}

// Returns what all of the row's outputs share.
float pack_input(const Matrix& matrix, const float* x, Line* out, RoundedGroups* groups,
                 Size stride) {
  if (is_rounded(matrix.type)) {
    return kernels().quantize(matrix.type, matrix.fit, x, matrix.inputs, out, groups, stride);
  }
  pack_row(x, matrix.inputs, out, stride);
  return 0;
}

void add_moments(Rows x, float* moments) {
  for (Size row = 0; row < x.count; ++row) {
    for (Size k = 0; k < x.width; ++k) {
      moments[k] += 1;
      moments[x.width + k] += x[row][k];
      moments[2 * x.width + k] += x[row][k] * x[row][k];
    }
  }
}

uint32_t bits_of(const Line& line, Size lane) {
  uint32_t bits;
  std::memcpy(&bits, line.lanes + lane, sizeof bits);
  return bits;
}

// One output's weights for a chunk of the inputs.
template <Type kType>
void read_chunk(const Panels& panel, Size chunk, Size lane, float* out) {
  constexpr int kLines = lines_in_stripe(kType);
  const auto line_at = [&](int line) -> const Line& {
    return panel.stripe(line / kLines, chunk)[line % kLines];
  };
  for (int k = 0; k < inputs_in_chunk(kType); ++k) {
    if constexpr (kType == Type::kFloat32) {
      out[k] = line_at(k).lanes[lane];
    } else if constexpr (kType == Type::kBfloat16) {
      out[k] = from_bits(bits_of(line_at(k / 2), lane) >> k % 2 * 16 << 16);
    } else if constexpr (kType == Type::kFloat16) {
      const uint32_t bits = bits_of(line_at(k / 2), (k % 2 * kLanes + lane) / 2) >> lane % 2 * 16;
      // The product with 2^112 moves a float16's exponent to float32's bias.
      out[k] = from_bits((bits & 0x7fff) << 13 | (bits & 0x8000) << 16) * 0x1p112f;
    } else {
      const auto [line, shift] = level_place(kType, k);
      const int level = bits_of(line_at(line), lane) >> shift & (2 * zero_level(kType) - 1);
      // A scale has 8 significant bits and a level no more, so their product is exact.
      const float scale = from_bits(bits_of(panel.scales[chunk], lane) >> 16 * group_of(k) << 16);
      out[k] = scale * (level - zero_level(kType));
    }
  }
}

template <Type kType>
void read_chunks(const Matrix& matrix, Size output, float* out) {
  const Panels panel = matrix.panels().from(output / kLanes);
  float weights[inputs_in_chunk(kType)];
  for (Size chunk = 0; chunk < matrix.chunks(); ++chunk) {
    read_chunk<kType>(panel, chunk, output % kLanes, weights);
    const Size first = chunk * inputs_in_chunk(kType);
    for (Size k = first; k < std::min(first + inputs_in_chunk(kType), matrix.inputs); ++k) {
      out[k] = weights[k - first];
      if (is_rounded(kType)) out[k] = out[k] * matrix.fit.balance[k] + matrix.fit.mean_weights[k];
    }
  }
}

}  // namespace

void pack_row(const float* x, Size n, Line* out, Size stride) {
  const Size whole = n / kLanes;
  for (Size chunk = 0; chunk < whole; ++chunk) {
    std::memcpy(out[chunk * stride].lanes, x + chunk * kLanes, sizeof(Line));
  }
  if (n % kLanes) {
    out[whole * stride] = Line{};
    std::copy(x + whole * kLanes, x + n, out[whole * stride].lanes);
  }
}

void linear(const Matrix& matrix, Rows x, Rows out, bool accumulate) {
  if (x.count == 0) return;
  if (matrix.moments) add_moments(x, matrix.moments);
  if (matrix.layout == Layout::kByInput) return sparse_linear(matrix, x, out, accumulate);
  const Kernels& kernel = kernels();
  const Size chunks = matrix.chunks();
  // Tiles are as even as can be: 13 rows become 6 and 7, as a tile of one row is slow.
  const Size tile_rows = is_rounded(matrix.type) ? kernel.rounded_tile_rows : kernel.tile_rows;
  const Size tiles = ceil_div(x.count, tile_rows);
  thread_local std::vector<Size> first_rows_room;
  Size* first_rows = room_in(first_rows_room, tiles + 1);
  for (Size tile = 0; tile <= tiles; ++tile) first_rows[tile] = tile * x.count / tiles;

  thread_local std::vector<Line> packed_room;
  thread_local std::vector<RoundedGroups> rounded_room;
  thread_local std::vector<float> shared_room;
  float* shared = room_in(shared_room, x.count);
  Line* packed = room_in(packed_room, x.count * chunks);
  RoundedGroups* rounded = room_in(rounded_room, x.count * chunks);
  parallel_for(tiles, 4 * x.count * x.width, [&](Size tile) {
    const Size first = first_rows[tile], rows = first_rows[tile + 1] - first;
    for (Size row = first; row < first + rows; ++row) {
      const Size place = first * chunks + (row - first);
      shared[row] = pack_input(matrix, x[row], packed + place, rounded + place, rows);
    }
  });

  const Size tile_bytes = tile_rows * chunks * sizeof(Line);
  const Size groups = ceil_div(tiles, std::max(kGroupBytes / tile_bytes, kFewestTilesInGroup));
  // Some tiles read two panels at once: on AVX-512 all do, and elsewhere a single row of floats,
  // whose few sums would wait for each other. Those panels come from two bands, the halves of the
  // matrix, so that a thread that takes consecutive tasks still reads long streams.
  const bool is_latency_bound = x.count == 1 && !is_rounded(matrix.type);
  const Size bands = is_latency_bound || kernel.tile_outputs == kStrip ? 2 : 1;
  const Size band = matrix.panel_count() / bands, in_task = panels_in_task(tiles) / bands;
  const Size parts = ceil_div(band, in_task);
  const Panels panels = matrix.panels();
  // This is 0 past the matrix, where the second panel of a single band would be. A panel has
  // outputs only if all before it are full, so the counts of two panels can be added.
  const auto outputs_in = [&](Size panel) {
    return std::clamp<Size>(matrix.outputs - panel * kLanes, 0, kLanes);
  };
  parallel_for(groups * parts, x.count * matrix.inputs * matrix.outputs, [&](Size task) {
    const Size group = task / parts, first_tile = group * tiles / groups;
    const Size sharing = (group + 1) * tiles / groups - first_tile, first = task % parts * in_task;
    Tile tile = tile_over(matrix, first, band);
    tile.out_stride = out.stride;
    tile.accumulate = accumulate;
    for (Size index = 0; index < sharing; ++index) {
      const Size row = first_rows[first_tile + index];
      tile.rows = first_rows[first_tile + index + 1] - row;
      tile.inputs = packed + row * chunks;
      tile.groups = rounded + row * chunks;
      tile.shared = shared + row;
      if (sharing > 1) share_fetching(tile, index, sharing, in_task * panels.panel_lines);
      for (Size panel = first; panel < std::min(first + in_task, band); ++panel) {
        tile.weights = panels.from(panel, band);
        if (matrix.bias) tile.bias = matrix.bias + panel * kLanes;
        tile.out = out[row] + panel * kLanes;
        kernel.multiply(tile, 0, outputs_in(panel) + outputs_in(panel + band));
      }
    }
  });
}

void linear_at(const Matrix& matrix, Rows x, const Size* outputs, Rows out) {
  parallel_for(out.width, out.width * x.count * kStrip * x.width, [&](Size column) {
    const Size first = outputs[column] / kStrip * kStrip;
    thread_local PackedRow packed;
    for (Size row = 0; row < x.count; ++row) {
      float strip[kStrip];
      packed.pack(matrix, x[row]);
      packed.multiply(first, std::min(first + kStrip, matrix.outputs), strip);
      out[row][column] = strip[outputs[column] - first];
    }
  });
}

void read_output(const Matrix& matrix, Size output, float* out) {
  switch (matrix.type) {
    case Type::kFloat32:
      return read_chunks<Type::kFloat32>(matrix, output, out);
    case Type::kBfloat16:
      return read_chunks<Type::kBfloat16>(matrix, output, out);
    case Type::kFloat16:
      return read_chunks<Type::kFloat16>(matrix, output, out);
    case Type::kInt8:
      return read_chunks<Type::kInt8>(matrix, output, out);
    case Type::kInt4:
      return read_chunks<Type::kInt4>(matrix, output, out);
  }
}

void PackedRow::pack(const Matrix& matrix, const float* x) {
  matrix_ = matrix;
  shared_ = pack_input(matrix, x, room_in(inputs_, matrix.chunks()),
                       room_in(groups_, matrix.chunks()), 1);
}

void PackedRow::multiply(Size first, Size last, float* out) const {
  Tile tile = tile_over(matrix_, first / kLanes);
  tile.inputs = inputs_.data();
  tile.groups = groups_.data();
  tile.shared = &shared_;
  tile.rows = 1;
  tile.out = out;
  kernels().multiply(tile, 0, last - first);
}

void PackedRow::read_rounded(float* out) const {
  for (Size k = 0; k < matrix_.inputs; ++k) {
    const Size chunk = k / kRoundedChunk, byte = k % kRoundedChunk / kLanes;
    const int8_t whole = bits_of(inputs_[chunk], k % kLanes) >> 8 * byte;
    out[k] = whole * groups_[chunk].scales[group_of(k)];
  }
}

}  // namespace native
