// The kernels for any processor, in 128-bit vectors. On 64-bit Arm, those are NEON's.
#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels.h"

namespace native {
namespace {

constexpr int kWidth = 4;
#include "vectors.inc"

inline Bits load_halves(const void* halves) {
  using Halves = uint16_t __attribute__((vector_size(2 * kWidth)));
  return __builtin_convertvector(load<Halves>(halves), Bits);
}

#if defined(__aarch64__)
constexpr int kTileRows = 5, kRoundedTileRows = 4;

inline Floats fused_multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

inline Floats load_float16(const void* halves) { return vcvt_f32_f16(load<float16x4_t>(halves)); }
#else
constexpr int kTileRows = 2, kRoundedTileRows = 2;

inline Floats fused_multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

// The product with 2^112 moves the exponent to float32's bias, and normalises subnormal numbers.
// packing.py stores no infinity or NaN in float16.
inline Floats load_float16(const void* halves) {
  const Bits bits = load_halves(halves);
  return (Floats)((bits & 0x7fff) << 13 | (bits & 0x8000) << 16) * 0x1p112f;
}
#endif

inline Floats square_root(Floats v) {
  for (int lane = 0; lane < kWidth; ++lane) v[lane] = std::sqrt(v[lane]);
  return v;
}

constexpr bool kNarrowSums = true;
inline Ints add_products(Ints sums, Ints weights, Ints inputs) {
  using Signed = int16_t __attribute__((vector_size(4 * kWidth)));
  using Pairs = uint16_t __attribute__((vector_size(4 * kWidth)));
  const Pairs low = (Pairs)((Signed)((Pairs)inputs << 8) >> 8), high = (Pairs)((Signed)inputs >> 8);
  return (Ints)((Pairs)sums + ((Pairs)weights & 0xff) * low + ((Pairs)weights >> 8) * high);
}
inline Ints widen_sums(Ints sums) {
#if defined(__aarch64__)
  return vpaddlq_s16((int16x8_t)sums);
#else
  return ((Ints)((Bits)sums << 16) >> 16) + (sums >> 16);
#endif
}

#include "multiply.inc"
#include "rows.inc"

}  // namespace

const Kernels kPortable = kernel_table("portable");

}  // namespace native
