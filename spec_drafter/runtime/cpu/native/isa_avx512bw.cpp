// The kernels for AVX-512 without VNNI: Intel's Skylake Xeons.
#if defined(__x86_64__)
#include <immintrin.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels.h"

BEGIN_TARGET("avx512f,avx512bw,fma")
namespace native {
namespace {

#include "avx512.inc"

// As in AVX2, the weights' signs move to the inputs. Here a mask has to do that.
constexpr int kWeightOffset = 0;
inline Ints dot_int8(Ints sums, Ints weights, Ints inputs) {
  const __m512i w = (__m512i)weights, x = (__m512i)inputs;
  const __m512i signed_x = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(w), __m512i{}, x);
  const __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8(w), signed_x);
  return sums + (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

#include "multiply.inc"
#include "rows.inc"

}  // namespace

const Kernels kAvx512Bw = kernel_table("avx512bw");

}  // namespace native
END_TARGET
#endif
