// The part of the vector layer that tiles are made of. dot_portable.h defines every operation, and
// an ISA's header hides those that it does better: always write `dot::name`.
#pragma once

#include "simd/dot_portable.h"

#if defined(LUCI_ISA_AVX2)
#include "simd/dot_avx2.h"
#elif defined(LUCI_ISA_SCALAR) && defined(__SSE2__)
#include "simd/dot_sse2.h"
#elif defined(LUCI_ISA_AVX512VNNI)
#include "simd/dot_avx512.h"
#elif defined(LUCI_ISA_NEON) || defined(LUCI_ISA_NEONDOT)
#include "simd/dot_neon.h"
#endif
