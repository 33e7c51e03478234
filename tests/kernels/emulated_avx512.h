// kernels.mk puts this before a source file, so that the AVX-512 kernels run on AVX2. The compiler
// splits their vectors by itself, and SIMDe stands in for their intrinsics.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "kernels.h"

#undef BEGIN_TARGET
#undef END_TARGET
#define BEGIN_TARGET(set)
#define END_TARGET
#define __builtin_cpu_supports(feature) true
#define asm(...)  // No register could hold its operand. Only isa_avx2.cpp computes with it.

// SIMDe 0.7 has a wrong alias for the first, and lacks the others. Their masks are always full.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_maskz_sqrt_ps
#define _mm512_maskz_sqrt_ps(all, floats) simde_mm512_sqrt_ps(floats)
#undef _mm512_maskz_cvtph_ps
#define _mm512_maskz_cvtph_ps(all, halves) widen_halves(halves)

inline __m512 widen_halves(__m256i halves) {
  const __m256 parts[] = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
  __m512 floats;
  std::memcpy(&floats, parts, sizeof floats);
  return floats;
}

#define _mm512_maskz_cvtepu16_epi32(all, halves) extend_halves(halves)
inline __m512i extend_halves(__m256i halves) {
  using Narrow = unsigned short __attribute__((vector_size(32)));
  using Wide = unsigned __attribute__((vector_size(64)));
  return (__m512i) __builtin_convertvector((Narrow)halves, Wide);
}
