#include "rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "threads.h"

namespace native {
namespace {

constexpr int kWidth = 4;
#include "vectors.inc"

constexpr int kScalesTried = 8;

// One group's weights, with an output in each lane: [lanes of the group, bytes of a lane].
using Group = Floats[kGroupLanes][4];

// The nearest multiples of a scale, counted from the level that stands for zero.
Floats steps(Floats weights, Floats inverse_scale, float zero) {
  Floats v = weights * inverse_scale;
  v = v > -zero ? v : broadcast(-zero);
  v = v < zero - 1 ? v : broadcast(zero - 1);
  return v + kRounder - kRounder;
}

// The length of the group's longer half, in units of `peak`.
Floats longest_half(const Group& group, Floats peak) {
  Floats squares[2] = {};
  for (const auto& lane : group) {
    for (int byte = 0; byte < 4; ++byte)
      squares[byte / 2] += (lane[byte] / peak) * (lane[byte] / peak);
  }
  Floats length = squares[0] > squares[1] ? squares[0] : squares[1];
  for (int lane = 0; lane < kWidth; ++lane) length[lane] = std::sqrt(length[lane]);
  return length;
}

// There is one more level below zero than above it, so the largest weight goes to that side. Of a
// few scales that are nearly the finest allowed, the one with the least squared error wins.
Floats best_scale(const Group& group, float zero) {
  Floats peak = broadcast(1e-20f), poison{};
  for (const auto& lane : group) {
    for (const Floats weights : lane) {
      peak = absolute(weights) > absolute(peak) ? weights : peak;
      poison += weights * 0.f;
    }
  }
  // `most` is the steps from zero to the peak. With few levels, it can pay to cut the peak short.
  Floats most = broadcast(zero + 0.75f);
  float apart = 0.25f;
  if (zero == zero_level(Type::kInt8)) {
    // The margin covers the rounding of the scale itself.
    most = 0.995f * (kLongestWeights - kLengthFromRounding) / longest_half(group, peak);
    most = most < zero ? most : broadcast(zero);
    apart = 0.75f;
  }
  const Floats unit = 1 / peak;  // Errors are relative, so that their squares stay in range.
  Floats best{}, least = broadcast(INFINITY);
  for (int attempt = 0; attempt < kScalesTried; ++attempt) {
    const Floats wanted = peak / (attempt * apart - most);
    const Floats scale = (Floats)(((Bits)wanted + 0x8000) & 0xffff0000), inverse = 1 / scale;
    Floats error{};
    for (const auto& lane : group) {
      for (const Floats weights : lane) {
        const Floats off = (weights - steps(weights, inverse, zero) * scale) * unit;
        error += off * off;
      }
    }
    best = error < least ? scale : best;
    least = error < least ? error : least;
  }
  return poison == 0 ? best : broadcast(NAN);
}

void add_bits(float* lanes, Bits bits) {
  bits |= load<Bits>(lanes);
  std::memcpy(lanes, &bits, sizeof bits);
}

// Rounds one group of a chunk, for the vector of outputs from `first` on.
void round_group(const Matrix& shape, Rows weights, Size first, Size chunk, int index, Line* levels,
                 Line* scales) {
  const Type type = shape.type;
  const Size panel = first / kLanes;
  Group group = {};
  for (Size output = first; output < std::min(first + kWidth, weights.count); ++output) {
    for (int lane = 0; lane < kGroupLanes; ++lane) {
      for (int byte = 0; byte < 4; ++byte) {
        const Size input = chunk * kRoundedChunk + byte * kLanes + index * kGroupLanes + lane;
        if (input < weights.width) group[lane][byte][output - first] = weights[output][input];
      }
    }
  }
  const float zero = zero_level(type);
  const Floats scale = best_scale(group, zero), inverse = 1 / scale;
  add_bits(scales[panel * shape.chunks() + chunk].lanes + first % kLanes,
           (Bits)scale >> 16 << 16 * index);
  for (int lane = 0; lane < kGroupLanes; ++lane) {
    for (int byte = 0; byte < 4; ++byte) {
      const Ints level =
          __builtin_convertvector(steps(group[lane][byte], inverse, zero) + zero, Ints);
      const LevelPlace place = level_place(type, byte * kLanes + index * kGroupLanes + lane);
      add_bits(levels[shape.place(panel, chunk, place.line)].lanes + first % kLanes,
               (Bits)level << place.shift);
    }
  }
}

}  // namespace

void round_weights(Type type, Rows weights, Line* levels, Line* scales) {
  const Matrix shape{type, weights.count, weights.width};
  const Size cost = kScalesTried * weights.count * weights.width;
  parallel_for(ceil_div(weights.count, kLanes), cost, [&](Size panel) {
    for (Size chunk = 0; chunk < shape.chunks(); ++chunk) {
      for (Size first = panel * kLanes; first < (panel + 1) * kLanes; first += kWidth) {
        for (int group = 0; group < kGroups; ++group) {
          round_group(shape, weights, first, chunk, group, levels, scales);
        }
      }
    }
  });
}

}  // namespace native
