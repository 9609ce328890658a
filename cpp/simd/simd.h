// The vector layer, for the ISA that this file is being compiled for.
//
// Vectors are the compiler's own, so arithmetic, shifts, comparisons and ?: work on them directly.
// portable.h defines every other operation, and an ISA's header hides those that it does better.
// That relies on qualified lookup: always write `simd::name`.
//
// Code built with ISA flags must not use an inline function or template from outside its ISA's
// namespace (std::min, base/fixed_point.h ...): the linker could give that copy to every caller.
#pragma once

#if defined(LUCI_ISA_SCALAR)
#include "simd/scalar.h"
#elif defined(LUCI_ISA_AVX2)
#include "simd/avx2.h"
#elif defined(LUCI_ISA_AVX512VNNI)
#include "simd/avx512.h"
#elif defined(LUCI_ISA_NEON) || defined(LUCI_ISA_NEONDOT)
#include "simd/neon.h"
#else
#error "only files in cpp/microkernels may include the vector layer"
#endif
