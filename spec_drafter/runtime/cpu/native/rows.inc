// The kernels that work on one row at a time. Each isa_*.cpp includes this after multiply.inc.

// e^x = 2^n * e^r, with |r| <= ln(2) / 2 and a Taylor series for e^r. Results below 1e-30 are zero,
// because subnormal numbers would slow the products that follow.
inline Floats exponential(Floats x) {
  constexpr float kLog2High = 0.693359375f;  // So short that its product with n is exact.
  constexpr float kLog2Low = static_cast<float>(M_LN2 - 0.693359375);
  x = x > 88.f ? broadcast(88.f) : x;
  const Floats rounded = x * static_cast<float>(M_LOG2E) + kRounder;
  const Floats n = rounded - kRounder;
  const Floats r = (x - n * kLog2High) - n * kLog2Low;
  Floats series = broadcast(1.f / 5040);
  UNROLLED for (const float term : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) {
    series = fused_multiply_add(series, r, broadcast(term));
  }
  const Floats power = (Floats)(((Bits)rounded + 127) << 23);
  return x < -69.f ? Floats{} : series * power;
}

inline Floats sigmoid(Floats x) { return 1.f / (1.f + exponential(-x)); }

// The normal distribution function, by Abramowitz and Stegun's formula 7.1.26 for erfc.
inline Floats normal_cdf(Floats x) {
  const Floats z = absolute(x) * static_cast<float>(M_SQRT1_2);
  const Floats t = 1.f / (1.f + 0.3275911f * z);
  Floats series = broadcast(1.061405429f);
  UNROLLED for (const float term : {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f}) {
    series = fused_multiply_add(series, t, broadcast(term));
  }
  const Floats tail = 0.5f * series * t * exponential(-z * z);
  return x < 0.f ? tail : 1.f - tail;
}

inline Floats activated(Activation activation, Floats x) {
  constexpr float kRootOfEightOverPi = static_cast<float>(M_2_SQRTPI * M_SQRT2);
  switch (activation) {
    case Activation::kRelu:
      return x < 0.f ? Floats{} : x;
    case Activation::kReluSquared:
      return x < 0.f ? Floats{} : x * x;
    case Activation::kGelu:
      return x * normal_cdf(x);
    case Activation::kGeluTanh:
      return x * sigmoid(kRootOfEightOverPi * (x + 0.044715f * x * x * x));
    case Activation::kSilu:
      return x * sigmoid(x);
    case Activation::kTanh:
      return 2.f * sigmoid(2.f * x) - 1.f;
    case Activation::kLinear:
      break;
  }
  return x;
}

void activate(Activation activation, float* x, const float* factors, Size n) {
  for (Size i = 0; i < n; i += kWidth) {
    Floats v = activated(activation, load_some(x + i, n - i));
    if (factors) v *= load_some(factors + i, n - i);
    store_some(x + i, n - i, v);
  }
}

void normalize(const Norm& norm, const float* x, Size n, float* out) {
  float mean = 0;
  if (!norm.rms) {
    Floats sums{};
    for (Size i = 0; i < n; i += kWidth) sums += load_some(x + i, n - i);
    mean = sum_of_lanes(sums) / static_cast<float>(n);
  }
  Floats squares{};
  for (Size i = 0; i < n; i += kWidth) {
    const Floats centred = load_some(x + i, n - i, mean) - mean;
    squares = fused_multiply_add(centred, centred, squares);
  }
  const float scale = 1 / std::sqrt(sum_of_lanes(squares) / static_cast<float>(n) + norm.epsilon);
  for (Size i = 0; i < n; i += kWidth) {
    Floats v = (load_some(x + i, n - i) - mean) * scale;
    if (norm.weight) v *= load_some(norm.weight + i, n - i);
    if (norm.bias) v += load_some(norm.bias + i, n - i);
    store_some(out + i, n - i, v);
  }
}

float maximum(const float* x, Size n) {
  Maximum running{broadcast(-INFINITY), Ints{}};
  for (Size i = 0; i < n; i += kWidth) running.add(load_some(x + i, n - i, -INFINITY));
  return running.value();
}

void softmax(float* x, Size n) {
  const float largest = maximum(x, n);
  Floats sums{};
  for (Size i = 0; i < n; i += kWidth) {
    const Floats weights = exponential(load_some(x + i, n - i, -INFINITY) - largest);
    store_some(x + i, n - i, weights);
    sums += weights;
  }
  const float scale = 1 / sum_of_lanes(sums);
  for (Size i = 0; i < n; i += kWidth) store_some(x + i, n - i, load_some(x + i, n - i) * scale);
}

float log_sum_exp(const float* x, Size n) {
  const float largest = maximum(x, n);
  if (!std::isfinite(largest)) return largest;
  Floats sums{};
  for (Size i = 0; i < n; i += kWidth) {
    sums += exponential(load_some(x + i, n - i, -INFINITY) - largest);
  }
  return largest + std::log(sum_of_lanes(sums));
}

void add_multiples(float* x, Size n, float a, const float* as, float b, const float* bs) {
  for (Size i = 0; i < n; i += kWidth) {
    const Floats added = a * load_some(as + i, n - i) + b * load_some(bs + i, n - i);
    store_some(x + i, n - i, load_some(x + i, n - i) + added);
  }
}

constexpr Kernels kernel_table(const char* name) {
  return {name,         kTileRows,  kRoundedTileRows, kTileVectors * kWidth,
          multiply,     add_sparse, quantize,         normalize,
          activate,     softmax,    maximum,          log_sum_exp,
          add_multiples};
}
