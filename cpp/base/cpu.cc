#include "base/cpu.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "base/error.h"

namespace luci {
namespace {

// Each test covers every flag that CMakeLists.txt gives that ISA.
std::vector<Isa> detect_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    isas.push_back(Isa::kAvx512Vnni);
  }
  if (avx2) isas.push_back(Isa::kAvx2);
#elif defined(__aarch64__)
#if defined(__linux__)
  constexpr unsigned long kNeeded = HWCAP_ASIMDDP | HWCAP_ASIMDRDM | HWCAP_ATOMICS | HWCAP_CRC32;
  if ((getauxval(AT_HWCAP) & kNeeded) == kNeeded) isas.push_back(Isa::kNeonDot);
#elif defined(__ARM_FEATURE_DOTPROD)
  isas.push_back(Isa::kNeonDot);
#endif
  isas.push_back(Isa::kNeon);
#endif
  isas.push_back(Isa::kScalar);
  return isas;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

const char* name_of(Isa isa) {
  constexpr const char* kNames[] = {"scalar", "avx2", "avx512vnni", "neon", "neondot"};
  return kNames[static_cast<int>(isa)];
}

Isa find_isa(const std::string& name) {
  std::string names;
  for (Isa isa : available_isas()) {
    if (name == name_of(isa)) return isa;
    names += (names.empty() ? "" : ", ") + std::string(name_of(isa));
  }
  throw Error(Error::Kind::kUnsupported,
              "isa '" + name + "' is not available on this CPU, which has " + names);
}

}  // namespace luci
