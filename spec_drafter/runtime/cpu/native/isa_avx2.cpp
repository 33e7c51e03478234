// The kernels for AVX2: Intel since Haswell, and every AMD Zen.
#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels.h"

BEGIN_TARGET("avx2,fma,f16c")
namespace native {
namespace {

constexpr int kWidth = 8;
constexpr int kTileRows = 6, kRoundedTileRows = 6;
#include "vectors.inc"

// A full tile needs all 16 registers. Given the intrinsic, GCC moves sums between them and spills
// some, which costs a quarter of the speed.
inline Floats fused_multiply_add(Floats a, Floats b, Floats c) {
  asm("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

inline Floats square_root(Floats v) { return _mm256_sqrt_ps(v); }

inline Bits load_halves(const void* halves) {
  return (Bits)_mm256_cvtepu16_epi32(load<__m128i>(halves));
}

inline Floats load_float16(const void* halves) { return _mm256_cvtph_ps(load<__m128i>(halves)); }

constexpr bool kNarrowSums = true;
inline Ints add_products(Ints sums, Ints weights, Ints inputs) {
  const __m256i pairs = _mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs);
  return (Ints)_mm256_add_epi16((__m256i)sums, pairs);
}
inline Ints widen_sums(Ints sums) {
  return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}

#include "multiply.inc"
#include "rows.inc"

}  // namespace

const Kernels kAvx2 = kernel_table("avx2");

}  // namespace native
END_TARGET
#endif
