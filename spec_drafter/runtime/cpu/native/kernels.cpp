#include "kernels.h"

#include <atomic>

namespace native {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw")) {
    if (__builtin_cpu_supports("avx512vnni")) found.push_back(&kAvx512);
    found.push_back(&kAvx512Bw);
  }
  // Every processor with these two also has F16C, which not every compiler can ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&kAvx2);
#endif
  found.push_back(&kPortable);
  return found;
}

static std::atomic<const Kernels*> in_use{supported_kernels().front()};

const Kernels& kernels() { return *in_use.load(std::memory_order_relaxed); }

void use_kernels(const Kernels& chosen) { in_use = &chosen; }

}  // namespace native
