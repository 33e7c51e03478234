// What both sets of kernels for AVX-512 share. They differ only in their products of bytes.

constexpr int kWidth = 16;
constexpr int kTileRows = 12, kRoundedTileRows = 6;
#include "vectors.inc"

inline Floats fused_multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

inline Floats square_root(Floats v) { return _mm512_maskz_sqrt_ps(0xffff, v); }

inline Bits load_halves(const void* halves) {
  return (Bits)_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(halves));
}

inline Floats load_float16(const void* halves) {
  return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(halves));
}
