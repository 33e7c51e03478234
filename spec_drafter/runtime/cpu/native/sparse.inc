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
void add_sparse_products(const Nonzero* inputs, Size count, Size first, Size last, float* sums) {
  constexpr Size kOutputsInLine = kLanes * kLanes / lines_in_chunk(kType);
  for (Size index = 0; index < count; index += kSparseGroup) {
    Nonzero group[kSparseGroup];  // A store to `sums` could not change this copy.
    std::copy_n(inputs + index, kSparseGroup, group);
    for (Size line = first / kOutputsInLine; line * kOutputsInLine < last; ++line) {
      // The processor cannot guess where the next inputs' weights are.
      UNROLLED for (int own = 0; own < kSparseGroup; ++own) {
        __builtin_prefetch(inputs[index + kSparseAhead + own].weights + line);
      }
      UNROLLED for (int lane = 0; lane < kOutputsInLine; lane += kWidth) {
        const Size output = line * kOutputsInLine + lane;
        Floats sum = load(sums + output);
        UNROLLED for (const auto [weights, value] : group) {
          sum = fused_multiply_add(widened_outputs<kType>(weights, output), broadcast(value), sum);
        }
        store_some(sums + output, kWidth, sum);
      }
    }
  }
}

void add_sparse(Type type, const Nonzero* inputs, Size count, Size first, Size last, float* sums) {
  switch (type) {
    case Type::kBfloat16:
      return add_sparse_products<Type::kBfloat16>(inputs, count, first, last, sums);
    case Type::kFloat16:
      return add_sparse_products<Type::kFloat16>(inputs, count, first, last, sums);
    default:
      return add_sparse_products<Type::kFloat32>(inputs, count, first, last, sums);
  }
}
