#include "base/cpu.h"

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
