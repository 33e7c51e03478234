// One row's product with weights that are stored by input. sparse.h explains it.

// The weights of one input for a vector of outputs, widened to float32.
template <Type kType>
inline Floats widened_outputs(const Line* weights, Size output) {
  const uint16_t* halves = reinterpret_cast<const uint16_t*>(weights) + output;
  if constexpr (kType == Type::kFloat16) return load_float16(halves);
  if constexpr (kType == Type::kBfloat16) return (Floats)(load_halves(halves) << 16);
  return load(reinterpret_cast<const float*>(weights) + output);
}

template <Type kType>
void multiply_sparse_blocks(const Tile& tile, const std::vector<Nonzero>& inputs, Size first,
                            Size last) {
  constexpr int kVectors = 8;
  static_assert(kSparseBlock % (kVectors * kWidth) == 0);
  for (; first < last; first += kVectors * kWidth) {
    Floats sums[1][kVectors] = {};
    for (const auto [weights, value] : inputs) {
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Floats own = widened_outputs<kType>(weights, first + v * kWidth);
        sums[0][v] = fused_multiply_add(own, broadcast(value), sums[0][v]);
      }
    }
    finish_block(tile, first, last, sums);
  }
}

void multiply_sparse(const Tile& tile, const std::vector<Nonzero>& inputs, Size first, Size last) {
  switch (tile.type) {
    case Type::kBfloat16:
      return multiply_sparse_blocks<Type::kBfloat16>(tile, inputs, first, last);
    case Type::kFloat16:
      return multiply_sparse_blocks<Type::kFloat16>(tile, inputs, first, last);
    default:
      return multiply_sparse_blocks<Type::kFloat32>(tile, inputs, first, last);
  }
}
