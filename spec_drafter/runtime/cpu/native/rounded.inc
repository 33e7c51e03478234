// The product of rounded weights and rounded inputs, whose layout and limits kernels.h describes.
//
// Each isa_*.cpp defines `kRoundedTileRows`, and two functions over unsigned levels and signed
// inputs of a byte each. `add_products` adds the four products of each lane to its running sum, and
// `widen_sums` gives that sum in 32 bits. With `kNarrowSums`, a lane runs two sums of 16 bits: one
// for its first two bytes, and one for the others.

// The bits of magnitudes are in the same order as their values, with NaN after all the others.
inline Ints magnitude(Floats v) { return (Ints)absolute(v); }
inline Ints larger(Ints a, Ints b) { return a > b ? a : b; }

constexpr int kLineVectors = kLanes / kWidth;

// Combines the lanes of each group, and leaves the result in all of them.
template <class Vector, class Combine>
inline void across_groups(Vector (&line)[kLineVectors], Combine combine) {
  if constexpr (kWidth < kGroupLanes) {
    UNROLLED for (int v = 0; v < kLineVectors; v += 2) {
      line[v] = line[v + 1] = combine(line[v], line[v + 1]);
    }
  }
  UNROLLED for (Vector& v : line) {
    if constexpr (kWidth >= kGroupLanes) v = combine(v, swap_lanes<4>(v));
    v = combine(v, swap_lanes<2>(v));
    v = combine(v, swap_lanes<1>(v));
  }
}

struct Larger {
  Ints operator()(Ints a, Ints b) const { return larger(a, b); }
};
struct Sum {
  template <class Vector>
  Vector operator()(Vector a, Vector b) const {
    return a + b;
  }
};

// Rounds one chunk of a row, which is `x` [the 4 bytes of a lane, 16 lanes].
inline void quantize_chunk(Type type, const Floats (&x)[4][kLineVectors], Line* out,
                           RoundedGroups* groups) {
  Ints peaks[kLineVectors];
  UNROLLED for (int v = 0; v < kLineVectors; ++v) {
    peaks[v] = larger(magnitude(x[0][v] + x[1][v]), magnitude(x[2][v] + x[3][v]));
    peaks[v] = larger(peaks[v], magnitude(broadcast(1e-20f)));
    UNROLLED for (const auto& byte : x) peaks[v] = larger(peaks[v], magnitude(byte[v]));
  }
  across_groups(peaks, Larger{});
  Floats factors[kLineVectors];
  UNROLLED for (int v = 0; v < kLineVectors; ++v) factors[v] = 127 / (Floats)peaks[v];

  if (type == Type::kInt8) {
    Floats squares[2][kLineVectors];
    UNROLLED for (int half = 0; half < 2; ++half) {
      UNROLLED for (int v = 0; v < kLineVectors; ++v) {
        const Floats a = x[2 * half][v] * factors[v], b = x[2 * half + 1][v] * factors[v];
        squares[half][v] = a * a + b * b;
      }
      across_groups(squares[half], Sum{});
    }
    UNROLLED for (int v = 0; v < kLineVectors; ++v) {
      const Floats longest = square_root((Floats)larger((Ints)squares[0][v], (Ints)squares[1][v]));
      constexpr float kLimit = kLongestInputs - kLengthFromRounding;
      factors[v] = longest > kLimit ? factors[v] * (kLimit / longest) : factors[v];
    }
  }

  Bits sums[2][kLineVectors] = {};
  UNROLLED for (int v = 0; v < kLineVectors; ++v) {
    Bits bytes{};
    UNROLLED for (int byte = 0; byte < 4; ++byte) {
      const Bits whole = (Bits)(x[byte][v] * factors[v] + kRounder) - (Bits)broadcast(kRounder);
      bytes |= (whole & 0xff) << 8 * byte;
      sums[byte / 2][v] += whole;
    }
    std::memcpy(out->lanes + v * kWidth, &bytes, sizeof bytes);
  }
  UNROLLED for (auto& half : sums) across_groups(half, Sum{});
  UNROLLED for (int group = 0; group < kGroups; ++group) {
    const int v = group * kGroupLanes / kWidth, lane = group * kGroupLanes % kWidth;
    const uint32_t low = sums[0][v][lane] * -zero_level(type);
    const uint32_t high = sums[1][v][lane] * -zero_level(type);
    groups->offsets[group] = kNarrowSums ? (low & 0xffff) | high << 16 : low + high;
    groups->scales[group] = 1 / factors[v][lane];
  }
}

// A row has scales of its own. With one for a whole call, a token would depend on its neighbours.
float quantize(Type type, const Fit& fit, const float* x, Size n, Line* out, RoundedGroups* groups,
               Size stride) {
  Floats shared{};
  for (Size chunk = 0; chunk * kRoundedChunk < n; ++chunk) {
    Floats values[4][kLineVectors], products{};
    UNROLLED for (int v = 0; v < 4 * kLineVectors; ++v) {
      const Size i = std::min(chunk * kRoundedChunk + v * kWidth, n), left = n - i;
      const Floats own = load_some(x + i, left);
      products = fused_multiply_add(own, load_some(fit.mean_weights + i, left), products);
      values[v / kLineVectors][v % kLineVectors] =
          (own - load_some(fit.centre + i, left)) * load_some(fit.balance + i, left);
    }
    shared += products;
    quantize_chunk(type, values, out + chunk * stride, groups + chunk * stride);
  }
  return sum_of_lanes(shared);
}

// As `accumulate_line`.
template <Type kType, int kRows, int kVectors>
inline void dot_line(const Line* lines, Size panel_lines, int line, const Line* inputs,
                     Ints (&dots)[kRows][kVectors]) {
  constexpr int kSteps = kType == Type::kInt4 ? 2 : 1;
  UNROLLED for (int step = 0; step < kSteps; ++step) {
    Ints levels[kVectors];
    UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Line* own = lines + v * kWidth / kLanes * panel_lines;
      const Bits bytes = load<Bits>(own->lanes + v * kWidth % kLanes);
      levels[v] = (Ints)(kType == Type::kInt4 ? bytes >> 4 * step & 0x0f0f0f0f : bytes);
    }
    UNROLLED for (int row = 0; row < kRows; ++row) {
      const Ints four = Ints{} + load<int32_t>(inputs[row].lanes + line * kSteps + step);
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        dots[row][v] = add_products(dots[row][v], levels[v], four);
        settle(dots[row][v]);
      }
    }
  }
}

// As `multiply_block`. The sums within a group are exact, and the groups are added in float32.
template <Type kType, int kRows, int kVectors>
[[gnu::noinline]] void multiply_rounded_block(const Tile& tile, Size first, Size last) {
  constexpr int kLines = lines_in_stripe(kType), kGroupLines = lines_in_chunk(kType) / kGroups;
  const Panels panels = tile.weights.from(first / kLanes);

  Floats sums[kRows][kVectors];
  UNROLLED for (int row = 0; row < kRows; ++row) {
    UNROLLED for (Floats& sum : sums[row]) sum = broadcast(tile.shared[row]);
  }
  for (Size chunk = 0; chunk < tile.chunks; ++chunk) {
    const Line* scales = panels.scales + chunk;
    const RoundedGroups* groups = tile.groups + chunk * kRows;
    prefetch<kVectors>(scales, panels.panel_scales, tile.chunks);
    UNROLLED for (int group = 0; group < kGroups; ++group) {
      Ints dots[kRows][kVectors];
      UNROLLED for (int row = 0; row < kRows; ++row) {
        UNROLLED for (Ints& dot : dots[row]) dot = Ints{} + groups[row].offsets[group];
      }
      UNROLLED for (int line = group * kGroupLines; line < (group + 1) * kGroupLines; ++line) {
        const Line* lines = panels.stripe(line / kLines, chunk) + line % kLines;
        prefetch<kVectors>(lines, panels.panel_lines, tile.ahead[line / kLines]);
        dot_line<kType>(lines, panels.panel_lines, line, tile.inputs + chunk * kRows, dots);
      }
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Line* own = scales + v * kWidth / kLanes * panels.panel_scales;
        const Floats scale = widened<Type::kBfloat16>(own, group, v * kWidth % kLanes);
        UNROLLED for (int row = 0; row < kRows; ++row) {
          const Floats dot = __builtin_convertvector(widen_sums(dots[row][v]), Floats);
          sums[row][v] = fused_multiply_add(dot, scale * groups[row].scales[group], sums[row][v]);
        }
      }
    }
  }
  finish_block(tile, first, last, sums);
}
