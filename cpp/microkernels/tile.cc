#include "microkernels/tile.h"

#include <type_traits>

#include "microkernels/tile_finish.h"
#include "simd/dot.h"

namespace luci::LUCI_ISA {
namespace {

constexpr bool kHasQuads = !std::is_void_v<dot::Quads>;
using ByteProducts = std::conditional_t<kHasQuads, dot::Quads, dot::Pairs>;

template <class Products, bool kDepthwise, int kRows, int kVectors>
LUCI_INLINE void accumulate(const TileJob& job, const TileRow* rows,
                            typename Products::Sum (&sums)[kRows][kVectors]) {
  using V = typename Products::Sum;
  typename Products::Running running[kRows][kVectors];
  const std::byte* x[kRows];
  LUCI_UNROLL for (int r = 0; r < kRows; ++r) {
    x[r] = job.x + rows[r].x;
    // Or the compiler adds job.x again on every step.
    asm("" : "+r"(x[r]));
    LUCI_UNROLL for (int v = 0; v < kVectors; ++v) {
      running[r][v] = head_vector<V, kVectors>(job, kInitial, v);
    }
  }
  const std::byte* weights = job.weights;
  const int64_t* step = job.offsets;
  const int64_t* const end = step + job.steps;
  do {
    const int64_t offset = *step;
    V w[kVectors];
    LUCI_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = simd::load<V>(weights + v * kVectorBytes);
    weights += kVectors * kVectorBytes;
    LUCI_UNROLL for (int r = 0; r < kRows; ++r) {
      if constexpr (kDepthwise) {
        LUCI_UNROLL for (int v = 0; v < kVectors; ++v) {
          const V data = simd::load<V>(x[r] + offset + v * kVectorBytes);
          running[r][v] = Products::by_lane(running[r][v], data, w[v]);
        }
      } else {
        const auto data = Products::shared(x[r] + offset);
        LUCI_UNROLL for (int v = 0; v < kVectors; ++v) {
          running[r][v] = Products::by_row(running[r][v], data, w[v]);
        }
      }
    }
  } while (++step != end);
  LUCI_UNROLL for (int r = 0; r < kRows; ++r) {
    LUCI_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = running[r][v];
  }
}

template <class Products, bool kDepthwise, int kRows, int kVectors>
[[gnu::noinline]] void run_tiles(const TileJob& job, const TileRow* rows, int64_t tiles) {
  for (; tiles > 0; --tiles, rows += kRows) {
    typename Products::Sum sums[kRows][kVectors];
    accumulate<Products, kDepthwise>(job, rows, sums);
    if constexpr (std::is_same_v<Products, ByteProducts>) {
      if (job.finish != Finish::kSums) {
        finish_bytes(job, rows, sums);
        continue;
      }
    }
    store_sums(job, rows, sums);
  }
}

// Covers the rows with tiles of three heights. The last tile may repeat rows of the one before.
template <class Products, bool kDepthwise, int kVectors>
void run_block(const TileJob& job) {
  constexpr int kRegisters = sizeof(typename Products::Running) / kVectorBytes;
  constexpr int kTall = dot::kTallest[kVectors - 1] / kRegisters, kHalf = kTall / 2;
  constexpr auto tall = run_tiles<Products, kDepthwise, kTall, kVectors>;
  constexpr auto half = run_tiles<Products, kDepthwise, kHalf, kVectors>;
  const dot::RoundingDown mode(job.finish == Finish::kFloored || job.finish == Finish::kRectified);
  const int64_t count = job.row_count;
  const TileRow* const end = job.rows + count;
  int64_t left = count % kTall;
  if (count >= kTall) {
    tall(job, job.rows, count / kTall);
    if (left > kHalf + 1) return tall(job, end - kTall, 1);
  }
  if (left >= kHalf) {
    half(job, end - left, 1);
    left -= kHalf;
  }
  if (left > 1 && count >= kHalf) return half(job, end - kHalf, 1);
  if (left) run_tiles<Products, kDepthwise, 1, kVectors>(job, end - left, left);
}

template <class Products, int kVectors = dot::kWidest>
constexpr TileFunctions functions_of() {
  if constexpr (kVectors == 0 || std::is_void_v<Products>) {
    return {};
  } else {
    TileFunctions functions = functions_of<Products, kVectors - 1>();
    functions.by_vectors[0][kVectors - 1] = run_block<Products, false, kVectors>;
    functions.by_vectors[1][kVectors - 1] = run_block<Products, true, kVectors>;
    return functions;
  }
}

constexpr TileKernels kTable{
    .lanes = kLanes,
    .widest = dot::kWidest,
    .tallest = dot::kTallest,
    .byte_lane = kHasQuads ? Lane::kQuad : Lane::kPair,
    .signed_data = dot::kSignedData,
    .has_floored = dot::kHasFloored,
    .by_lane = {functions_of<dot::Floats>(), functions_of<dot::Pairs>(),
                functions_of<dot::Quads>()},
};

}  // namespace
}  // namespace luci::LUCI_ISA

template <>
const luci::TileKernels& luci::isa_table<luci::TileKernels, luci::LUCI_ISA::kIsa>() {
  return LUCI_ISA::kTable;
}
