#include "kernels/linear/packing.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "kernels/linear/rescaling.h"

namespace luci::linear {
namespace {

constexpr int kMaxWidth = 64;

// Writes matrix[place][column], with zeros where no weight belongs. Integers lose their zero point,
// and are scaled if the matrix holds floats.
template <class Value, class Stored>
void gather_as(const Problem& p, const Method& m, const Block& block, const Stored* weights,
               Value* matrix) {
  std::fill_n(matrix, m.steps * m.group * block.width, Value{});
  int32_t zeros[kMaxWidth];
  float scales[kMaxWidth];
  const int64_t filter_stride = p.w.strides[1], channel_stride = p.w.strides[4];
  for (int done = 0, count; done < block.columns; done += count) {
    const int pixel = int((block.first_column + done) / p.filters);
    const int64_t first = (block.first_column + done) % p.filters;
    count = int(std::min<int64_t>(block.columns - done, p.filters - first));
    for (int i = 0; i < count; ++i) {
      zeros[i] = int32_t(p.weight_zero(first + i));
      scales[i] = float(p.scale(first + i));
    }
    for (int64_t row = 0; row < p.rows.taps; ++row) {
      for (int64_t column = 0; column < p.columns.taps; ++column) {
        const Stored* source =
            weights + first * filter_stride + row * p.rows.w_stride + column * p.columns.w_stride;
        Value* target =
            matrix + m.place(p, row, column, 0, pixel, block.phase) * block.width + done;
        for (int64_t channel = 0; channel < p.w.shape[4]; ++channel, target += block.width) {
          for (int i = 0; i < count; ++i) {
            const Stored stored = source[i * filter_stride + channel * channel_stride];
            if constexpr (std::is_same_v<Stored, float>) {
              target[i] = Value(stored);
            } else if constexpr (std::is_same_v<Value, float>) {
              target[i] = scales[i] * float(stored - zeros[i]);
            } else {
              target[i] = Value(stored - zeros[i]);
            }
          }
        }
      }
    }
  }
}

template <class Value>
void gather(const Problem& p, const Method& m, const Block& block, const std::byte* weights,
            Value* matrix) {
  const auto as = [&]<class T>(T) {
    gather_as(p, m, block, reinterpret_cast<const T*>(weights), matrix);
  };
  switch (p.w.dtype) {
    case DType::kI8: return as(int8_t{});
    case DType::kU8: return as(uint8_t{});
    case DType::kI16: return as(int16_t{});
    default: return as(float{});
  }
}

int64_t float_block_bytes(const Method& m, int width) {
  return m.keeps_bytes ? checked_mul(m.steps + 8, width) : checked_mul(m.steps + 1, 4, width);
}

void pack_floats(const Problem& p, const Method& m, Block& block, const std::byte* weights,
                 const std::byte* bias, std::byte* memory) {
  float* const head = reinterpret_cast<float*>(memory);
  float* const body = head + (m.keeps_bytes ? 2 : 1) * block.width;
  std::fill(head, body, 0.0f);
  for (int i = 0; i < block.columns; ++i) {
    const int64_t filter = (block.first_column + i) % p.filters;
    if (bias) head[i] = reinterpret_cast<const float*>(bias)[filter];
    if (m.keeps_bytes) head[kScale * block.width + i] = float(p.scale(filter));
  }
  if (m.keeps_bytes) {
    gather_as(p, m, block, reinterpret_cast<const int8_t*>(weights),
              reinterpret_cast<int8_t*>(body));
  } else {
    gather(p, m, block, weights, body);
  }
  block.head = memory;
  block.weights = reinterpret_cast<std::byte*>(body);
}

void bound_sums(const Problem& p, const Method& m, const Block& block, const int32_t* matrix,
                const std::byte* bias, ColumnSums* columns) {
  int64_t totals[kMaxWidth] = {}, gains[kMaxWidth] = {};
  // 2^14 weights of 17 bits fit 32-bit sums, which vectorise twice as wide.
  for (int64_t left = m.steps * m.group; left > 0; left -= 1 << 14) {
    int32_t total[kMaxWidth] = {}, gain[kMaxWidth] = {};
    for (int64_t n = std::min<int64_t>(left, 1 << 14); n > 0; --n, matrix += block.width) {
      for (int i = 0; i < block.width; ++i) {
        total[i] += matrix[i];
        gain[i] += matrix[i] & ~(matrix[i] >> 31);
      }
    }
    for (int i = 0; i < block.width; ++i) totals[i] += total[i], gains[i] += gain[i];
  }
  for (int i = 0; i < block.columns; ++i) {
    const int64_t filter = (block.first_column + i) % p.filters;
    int64_t start = 0;
    if (bias && p.bias->dtype == DType::kI32) {
      start = reinterpret_cast<const int32_t*>(bias)[filter];
    }
    if (bias && p.bias->dtype == DType::kI64) {
      start = reinterpret_cast<const int64_t*>(bias)[filter];
    }
    // Products add less than 2^60, and 2^60 saturates at any scale.
    start = std::clamp(start, -(int64_t{1} << 61), int64_t{1} << 61) - m.data_zero * totals[i];
    const int64_t losses = totals[i] - gains[i];
    columns[i] = {filter, start, start + gains[i] * m.data_lowest + losses * m.data_highest,
                  start + gains[i] * m.data_highest + losses * m.data_lowest};
  }
}

// Each of these moves what fits of one step's weights into `lanes`, and leaves the rest.
// It returns whether there is a rest.
bool take_quads(int32_t* __restrict step, int width, uint32_t* __restrict lanes) {
  int32_t outside = 0;
  for (int i = 0; i < 4 * width; ++i) outside |= step[i] + 128;
  const auto pack = [&](const int32_t* parts) {
    for (int i = 0; i < width; ++i) {
      lanes[i] = (parts[i] & 255) | (parts[width + i] & 255) << 8 |
                 (parts[2 * width + i] & 255) << 16 | uint32_t(parts[3 * width + i]) << 24;
    }
  };
  if (!(outside >> 8)) return pack(step), false;
  int32_t parts[4 * kMaxWidth];
  for (int i = 0; i < 4 * width; ++i) step[i] -= parts[i] = std::clamp(step[i], -128, 127);
  return pack(parts), true;
}

bool take_pairs(int32_t* __restrict step, int width, uint32_t* __restrict lanes, bool low_bytes) {
  for (int i = 0; i < width; ++i) {
    const int32_t a = step[i], b = step[width + i];
    lanes[i] = low_bytes ? uint16_t(int8_t(a)) | uint32_t(int8_t(b)) << 16
                         : uint16_t(a) | uint32_t(b) << 16;
  }
  for (int i = 0; low_bytes && i < 2 * width; ++i) step[i] = (step[i] + 128) >> 8;
  return low_bytes;
}

// Calls repeat(step) before it writes each repeated step. Returns the number of all steps.
template <class Repeat>
int64_t interleave(const Problem& p, const Method& m, int width, int32_t* matrix, uint32_t* lanes,
                   const Repeat& repeat) {
  int64_t count = m.steps;
  for (int64_t step = 0; step < m.steps; ++step) {
    uint32_t* target = lanes + step * width;
    for (bool first = true;; first = false, target = lanes + count++ * width) {
      int32_t* const values = matrix + step * m.group * width;
      if (m.lane == Lane::kQuad ? !take_quads(values, width, target)
                                : !take_pairs(values, width, target, first && has_high_bytes(p))) {
        break;
      }
      repeat(step);
    }
  }
  return count;
}

// As interleave, for weights that stay int8. Those always fit, so no step repeats.
int64_t interleave_bytes(const Method& m, int width, const int32_t* matrix, int8_t* bytes) {
  for (int64_t step = 0; step < m.steps; ++step, matrix += 2 * width) {
    for (int i = 0; i < width; ++i, bytes += 2) {
      bytes[0] = int8_t(matrix[i]);
      bytes[1] = int8_t(matrix[width + i]);
    }
  }
  return m.steps;
}

// Scratch for integers: the wide constants, the head, the lanes, and then the matrix.
struct Sizes {
  Sizes(const Method& m, int width)
      : wide(kWideRows * 8 * width),
        head(kHeadRows * 4 * width),
        step(4 * width),
        // Three int8 reach any difference of two bytes.
        lanes(checked_mul(m.lane == Lane::kQuad ? 3 : 2, m.steps, step)),
        matrix(checked_mul(m.group, m.steps, step)) {}
  int64_t wide, head, step, lanes, matrix;
};

template <class Repeat>
int64_t pack_integers(const Problem& p, const Method& m, Block& block, const std::byte* weights,
                      const std::byte* bias, std::byte* scratch, const Repeat& repeat) {
  const Sizes sizes(m, block.width);
  std::byte *const head = scratch + sizes.wide, *const lanes = head + sizes.head;
  auto* const matrix = reinterpret_cast<int32_t*>(lanes + sizes.lanes);
  gather(p, m, block, weights, matrix);
  ColumnSums all[kMaxWidth];
  bound_sums(p, m, block, matrix, bias, all);
  const std::span<const ColumnSums> columns(all, block.columns);
  if (has_high_bytes(p)) {
    std::fill_n(head, sizes.head, std::byte{});
  } else {
    block.finish = write_head(p, m, columns, block.width, head);
  }
  if (block.finish == Finish::kSums) {
    auto* const constants = reinterpret_cast<int64_t*>(scratch);
    block.has_wide_form = write_wide_constants(p, columns, block.width, constants);
    block.wide_constants = constants;
  }
  block.head = head;
  block.weights = lanes;
  if (m.keeps_bytes)
    return interleave_bytes(m, block.width, matrix, reinterpret_cast<int8_t*>(lanes));
  return interleave(p, m, block.width, matrix, reinterpret_cast<uint32_t*>(lanes), repeat);
}

StoredBlock store_block(const Problem& p, const Method& m, int64_t index, std::byte* scratch) {
  StoredBlock stored{block_at(p, m, index), {}, {}};
  Block& block = stored.block;
  const std::byte* const bias = p.bias ? p.bias->constant : nullptr;
  if (p.is_float()) {
    stored.memory = AlignedBytes(float_block_bytes(m, block.width));
    pack_floats(p, m, block, p.w.constant, bias, stored.memory.data());
    return stored;
  }
  const int64_t steps = pack_integers(p, m, block, p.w.constant, bias, scratch,
                                      [&](int64_t step) { stored.repeats.push_back(step); });
  const std::byte* const first = block.wide_constants ? scratch : block.head;
  stored.memory = AlignedBytes(block.weights + steps * m.weight_bytes() * block.width - first);
  std::byte* const memory = stored.memory.data();
  std::memcpy(memory, first, stored.memory.size());
  block.head = memory + (block.head - first);
  block.weights = memory + (block.weights - first);
  if (block.wide_constants) block.wide_constants = stored.memory.data<int64_t>();
  return stored;
}

}  // namespace

int64_t block_count(const Method& m) { return ceil_div(m.columns, m.block_width) * m.phases; }

Block block_at(const Problem& p, const Method& m, int64_t index) {
  const int64_t first = index / m.phases * m.block_width;
  const int columns = int(std::min<int64_t>(m.block_width, m.columns - first));
  const int vectors = m.vectors_for(columns);
  return {first, columns, vectors * m.kernels.lanes, int(index % m.phases),
          m.tile(vectors, p.depthwise)};
}

std::vector<StoredBlock> pack_blocks(const Problem& p, const Method& m) {
  const AlignedBytes scratch(p.is_float() ? 0 : packing_scratch(p, m));
  std::vector<StoredBlock> blocks;
  blocks.reserve(block_count(m));
  for (int64_t i = 0; i < block_count(m); ++i) {
    blocks.push_back(store_block(p, m, i, scratch.data()));
  }
  return blocks;
}

bool has_high_bytes(const Problem& p) { return !p.is_float() && p.w.dtype == DType::kI16; }

int64_t packing_scratch(const Problem& p, const Method& m) {
  const int width = block_at(p, m, 0).width;
  if (p.is_float()) return float_block_bytes(m, width);
  const Sizes sizes(m, width);
  return checked_add(sizes.wide + sizes.head, checked_add(sizes.lanes, sizes.matrix));
}

Block pack_block(const Problem& p, const Method& m, int64_t index, const std::byte* weights,
                 const std::byte* bias, std::byte* scratch) {
  Block block = block_at(p, m, index);
  if (p.is_float()) {
    pack_floats(p, m, block, weights, bias, scratch);
  } else {
    pack_integers(p, m, block, weights, bias, scratch, [](int64_t) {});
  }
  return block;
}

}  // namespace luci::linear
