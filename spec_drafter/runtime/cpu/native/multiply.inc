// The one product that linear layers and attention share. Each isa_*.cpp includes this after it has
// defined `kTileRows`, `fused_multiply_add`, `load_float16`, `load_halves`, and what rounded.inc
// asks for.

// A block of outputs is this many vectors wide: one panel, or two if a vector is a whole line.
constexpr int kTileVectors = kWidth == kLanes ? 2 : kLanes / kWidth;

// Asks for the line that is `ahead` of this one, in each of a block's panels.
template <int kVectors>
inline void prefetch(const Line* line, Size panel_lines, Size ahead) {
  constexpr int kSecondLevel = 2;  // of the caches, as `__builtin_prefetch` names it
  UNROLLED for (int panel = 0; panel < kVectors * kWidth / kLanes; ++panel) {
    __builtin_prefetch(line + panel * panel_lines + ahead, 0, kSecondLevel);
  }
}

// The weights for input `k` of a line and the outputs from `lane` on, widened to float32.
template <Type kType>
inline Floats widened(const Line* line, int k, int lane) {
  if constexpr (kType == Type::kFloat32) {
    return load(line->lanes + lane);
  } else if constexpr (kType == Type::kFloat16) {
    // The line's first half holds the even input, and its second half the odd one.
    return load_float16(reinterpret_cast<const uint16_t*>(line) + k * kLanes + lane);
  } else {
    // A bfloat16 is the high half of a float32. Each lane holds the odd input there.
    const Bits pair = load<Bits>(line->lanes + lane);
    return (Floats)(k ? pair & 0xffff0000 : pair << 16);
  }
}

// Adds to `sums` what a chunk's `line` contributes, which for the first panel is at `lines`.
// `inputs` has a line for each row.
template <Type kType, int kRows, int kVectors>
inline void accumulate_line(const Line* lines, Size panel_lines, Size line, const Line* inputs,
                            Floats (&sums)[kRows][kVectors]) {
  constexpr int kSteps = kLanes / lines_in_chunk(kType);
  UNROLLED for (int step = 0; step < kSteps; ++step) {
    asm("" : "+r"(lines));  // Each step loads the line again, as no register is free to keep it.
    Floats weights[kVectors];
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Line* own = lines + v * kWidth / kLanes * panel_lines;
      weights[v] = widened<kType>(own, step, v * kWidth % kLanes);
    }
    UNROLLED for (int row = 0; row < kRows; ++row) {
      const Floats input = broadcast(inputs[row].lanes[line * kSteps + step]);
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[row][v] = fused_multiply_add(weights[v], input, sums[row][v]);
      }
    }
  }
}

// Where a block's vector `v` goes among a row's outputs and the biases.
inline Size place_of(const Tile& tile, Size first, int v) {
  return (first / kLanes + v * kWidth / kLanes) * tile.panel_outputs + v * kWidth % kLanes;
}

// As `finish_block`, for a block that reaches past `last`. It has `vectors` sums in each row.
[[gnu::noinline]] void finish_last_block(const Tile& tile, Size first, Size last,
                                         const Floats* sums, int vectors) {
  for (Size row = 0; row < tile.rows; ++row) {
    for (int v = 0; v < vectors && first + v * kWidth < last; ++v) {
      const Size place = place_of(tile, first, v), left = last - first - v * kWidth;
      float* out = tile.out + row * tile.out_stride + place;
      Floats result = sums[row * vectors + v];
      if (tile.bias) result += load_some(tile.bias + place, left);
      if (tile.accumulate) result += load_some(out, left);
      store_some(out, left, result);
    }
  }
}

// Adds the bias to a block's sums, and writes as much of them as lies before `last`.
template <int kRows, int kVectors>
[[gnu::always_inline]] inline void finish_block(const Tile& tile, Size first, Size last,
                                                const Floats (&sums)[kRows][kVectors]) {
  if (first + kVectors * kWidth > last) {
    Floats results[kRows * kVectors];  // Without this copy, `sums` could not stay in registers.
    UNROLLED for (int row = 0; row < kRows; ++row) {
      UNROLLED for (int v = 0; v < kVectors; ++v) results[row * kVectors + v] = sums[row][v];
    }
    return finish_last_block(tile, first, last, results, kVectors);
  }
  const Tile own = tile;  // The compiler cannot know that no store below changes `tile`.
  UNROLLED for (int v = 0; v < kVectors; ++v) {
    const Size place = place_of(own, first, v);
    UNROLLED for (int row = 0; row < kRows; ++row) {
      float* out = own.out + row * own.out_stride + place;
      Floats result = sums[row][v];
      if (own.bias) result += load(own.bias + place);
      if (own.accumulate) result += load(out);
      store_some(out, kWidth, result);
    }
  }
}

// Computes `kVectors` vectors of outputs from `first` on, with every sum in a register.
template <Type kType, int kRows, int kVectors>
[[gnu::noinline]] void multiply_block(const Tile& tile, Size first, Size last) {
  constexpr int kLines = lines_in_stripe(kType);
  const Panels panels = tile.weights.from(first / kLanes);

  Floats sums[kRows][kVectors] = {};
  for (Size chunk = 0; chunk < tile.chunks; ++chunk) {
    UNROLLED for (Size stripe = 0; stripe < kStripes; ++stripe) {
      const Line* lines = panels.stripe(stripe, chunk);
      UNROLLED for (Size line = 0; line < kLines; ++line) {
        prefetch<kVectors>(lines + line, panels.panel_lines, tile.ahead[stripe]);
        accumulate_line<kType>(lines + line, panels.panel_lines, stripe * kLines + line,
                               tile.inputs + chunk * kRows, sums);
      }
    }
  }
  finish_block(tile, first, last, sums);
}

#include "rounded.inc"
#include "sparse.inc"

constexpr int most_rows(Type type) { return is_rounded(type) ? kRoundedTileRows : kTileRows; }

// A few rows have too few sums to hide a multiplication's latency, so they take more outputs.
// Whole numbers are added without such a delay.
constexpr int widest_block(Type type, int rows) {
  if (is_rounded(type) || 3 * rows > kTileRows) return kTileVectors;
  return rows == 1 ? std::min(4 * kTileVectors, 8) : 2 * kTileVectors;
}

// Takes blocks of `kVectors` while there are panels for them, and then narrower ones.
template <Type kType, int kRows, int kVectors>
void multiply_blocks(const Tile& tile, Size first, Size last) {
  for (; first + (kVectors - kTileVectors) * kWidth < last; first += kVectors * kWidth) {
    if constexpr (is_rounded(kType)) {
      multiply_rounded_block<kType, kRows, kVectors>(tile, first, last);
    } else {
      multiply_block<kType, kRows, kVectors>(tile, first, last);
    }
  }
  if constexpr (kVectors > kTileVectors) {
    multiply_blocks<kType, kRows, kVectors / 2>(tile, first, last);
  }
}

template <Type kType, int kRows = most_rows(kType)>
void multiply_rows(const Tile& tile, Size first, Size last) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows) return multiply_rows<kType, kRows - 1>(tile, first, last);
  }
  multiply_blocks<kType, kRows, widest_block(kType, kRows)>(tile, first, last);
}

void multiply(const Tile& tile, Size first, Size last) {
  switch (tile.type) {
    case Type::kFloat32:
      return multiply_rows<Type::kFloat32>(tile, first, last);
    case Type::kBfloat16:
      return multiply_rows<Type::kBfloat16>(tile, first, last);
    case Type::kFloat16:
      return multiply_rows<Type::kFloat16>(tile, first, last);
    case Type::kInt8:
      return multiply_rows<Type::kInt8>(tile, first, last);
    case Type::kInt4:
      return multiply_rows<Type::kInt4>(tile, first, last);
  }
}
