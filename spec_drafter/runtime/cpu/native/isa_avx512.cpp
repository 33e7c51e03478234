// The kernels for AVX-512 with VNNI: Intel since Cascade Lake, and AMD since Zen 4.
#if defined(__x86_64__)
#include <immintrin.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels.h"

BEGIN_TARGET("avx512f,avx512bw,avx512vnni,fma")
namespace native {
namespace {

#include "avx512.inc"

// The instruction wants one side unsigned, so each weight gains 128, which is taken out at the end.
constexpr int kWeightOffset = 128;
inline Ints dot_int8(Ints sums, Ints weights, Ints inputs) {
  const __m512i shifted = _mm512_xor_si512((__m512i)weights, _mm512_set1_epi8(-128));
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, shifted, (__m512i)inputs);
}

#include "multiply.inc"
#include "rows.inc"

}  // namespace

const Kernels kAvx512 = kernel_table("avx512");

}  // namespace native
END_TARGET
#endif
