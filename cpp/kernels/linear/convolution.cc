// "convolution": every convolution and matrix product. problem.h states its arguments.
#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "kernels/linear/method.h"
#include "kernels/linear/packing.h"
#include "kernels/linear/patches.h"
#include "kernels/linear/problem.h"
#include "kernels/linear/rescaling.h"
#include "kernels/step.h"
#include "kernels/weight_cache.h"
#include "microkernels/wide_sums.h"

namespace luci::linear {
namespace {

// Wide sums of this many pixels stay in the first-level cache.
constexpr int64_t kWidePixels = 30;

double estimate_nanoseconds(const Problem& p, const Method& m, Isa isa) {
  const double vectors = double(p.y.size()) / double(m.columns) * m.vectors_for(m.columns);
  const double weights = double(m.steps) * m.vectors_for(m.columns) * m.kernels.lanes * 4;
  const double per_step = isa == Isa::kScalar ? 1 : p.depthwise ? 0.25 : 0.15;
  return vectors * (double(m.steps) * per_step + 0.6) + weights * 0.005;
}

// Threads share out the larger of the data and the weights, so that each core caches a part of it.
bool splits_blocks(const Problem& p, const Method& m) {
  if (m.columns <= m.block_width) return false;
  const int64_t pixels = p.y.size() / p.filters;
  return p.depthwise
             ? p.y.size() / p.images < 16 * m.columns * p.columns.output / m.fold && pixels < 128
             : pixels < p.filters;
}

class Convolution final : public Step {
 public:
  explicit Convolution(StepSpec& spec)
      : p_(spec),
        m_(p_, kernels_for<TileKernels>(spec.isa())),
        wide_(kernels_for<WideKernels>(spec.isa())),
        threads_(spec.threads_for(estimate_nanoseconds(p_, m_, spec.isa()))),
        column_blocks_(block_count(m_) / m_.phases),
        parts_(threads_ > 1 && splits_blocks(p_, m_) ? std::min<int64_t>(column_blocks_, threads_)
                                                     : 1),
        patches_(p_, m_, spec.isa(), ceil_div(threads_, parts_ * p_.images)),
        range_(output_range(p_)) {
    x_bytes_ = size_of(p_.x.dtype);
    for (int axis = 0; axis < 4; ++axis) {
      x_bytes_ += (p_.x.shape[axis] - 1) * p_.x.strides[axis] * size_of(p_.x.dtype);
    }
    const int64_t wide_bytes = p_.is_float() ? 0 : kWidePixels * m_.block_width * 12;
    packing_at_ = checked_add(patches_.scratch_bytes(), round_up(wide_bytes, kCacheLine));
    spec.reserve_scratch(checked_add(packing_at_, p_.is_fixed() ? 0 : packing_scratch(p_, m_)));
    require(packing_at_ < int64_t{1} << 36, "a window that spans less than 64 GiB");
    patches_.make_tables();
    prepare_weights(spec);
  }

  void run(const Context& context) const override {
    const int64_t per_image = patches_.count();
    context.parallel_for(threads_, parts_ * p_.images * per_image, [&](int64_t task, int worker) {
      // Most small layers are one task, and divisions would show in their time.
      const int64_t index = task ? task / per_image : 0, part = index ? index / p_.images : 0;
      run_task(context, index - part * p_.images, patches_.at(task - index * per_image), part,
               context.scratch(worker));
    });
  }

  std::string variant() const override {
    const bool is_wide = !p_.is_float() && (!stored_ || std::ranges::any_of(*stored_, [](auto& s) {
      return s.block.finish == Finish::kSums;
    }));
    std::string result = (p_.depthwise ? "depthwise-" : "") + m_.name();
    if (stored_ && m_.kernels.has_floored) {
      int n = 0;
      for (auto& s : *stored_) n += s.block.finish == Finish::kFixed;
      if (n) result.append("-fixed").append(std::to_string(n));
      n = 0;
      for (auto& s : *stored_) n += s.repeats.size();
      if (n) result.append("+").append(std::to_string(n * 100 / (m_.steps * stored_->size())));
    }
    return is_wide ? result.append("-wide") : result;
  }

 private:
  void prepare_weights(StepSpec& spec) {
    const auto cache =
        spec.has("cache") ? spec.attachment<WeightCache>("cache") : std::make_shared<WeightCache>();
    const auto with_repeats = [&](const std::vector<int64_t>& repeats) {
      std::vector<int64_t> offsets;
      if (!repeats.empty()) offsets = patches_.offsets();
      for (int64_t step : repeats) offsets.push_back(offsets[step]);
      return offsets;
    };
    if (p_.is_fixed()) {
      stored_ = cache->get<std::vector<StoredBlock>>(layout(), [&] { return pack_blocks(p_, m_); });
      for (const StoredBlock& s : *stored_) block_offsets_.push_back(with_repeats(s.repeats));
    } else {
      std::vector<int64_t> all(has_high_bytes(p_) ? m_.steps : 0);
      for (size_t i = 0; i < all.size(); ++i) all[i] = int64_t(i);
      block_offsets_.push_back(with_repeats(all));
    }
  }

  // All that packed weights and their constants depend on, but for the values of the layer itself.
  std::string layout() const {
    std::string key = m_.name();
    for (int64_t part :
         {m_.steps, m_.columns, p_.rows.taps, p_.rows.stride, p_.columns.stride, p_.rows.w_stride,
          p_.columns.w_stride, p_.w.offset_bytes, int64_t{m_.block_width}, int64_t{m_.data_zero},
          int64_t(p_.y.dtype), int64_t(p_.depthwise)}) {
      key.append(" ").append(std::to_string(part));
    }
    return key;
  }

  void run_task(const Context& context, int64_t image, const Patch& patch, int64_t part,
                std::byte* scratch) const {
    const int64_t y_element = size_of(p_.y.dtype);
    const std::byte* const x = context.data(p_.x);
    const std::byte* const pixels = x + image * p_.x.strides[0] * size_of(p_.x.dtype);
    std::byte* const y =
        context.data(p_.y) + y_element * (image * p_.y.strides[0] + patch.row * p_.rows.y_stride +
                                          patch.column * p_.columns.y_stride);
    int64_t counts[4];
    for (int phase = 0; phase < m_.phases; ++phase) {
      const int64_t rows = std::max<int64_t>(patch.rows - phase, 0);
      counts[phase] = (m_.phases == 1 ? rows : ceil_div(rows, m_.phases)) * patch.pixels_per_band;
    }
    const int64_t first = parts_ == 1 ? 0 : column_blocks_ * part / parts_;
    const int64_t end = parts_ == 1 ? column_blocks_ : column_blocks_ * (part + 1) / parts_;
    const bool restages = patches_.stages_blocks();
    const std::byte* data =
        restages ? nullptr : patches_.data(patch, pixels, x + x_bytes_, 0, scratch);
    for (int64_t i = first; i < end; ++i) {
      const int64_t column = i * m_.block_width;
      if (restages) data = patches_.data(patch, pixels, x + x_bytes_, column, scratch);
      for (int phase = 0; phase < m_.phases && counts[phase]; ++phase) {
        const int64_t index = i * m_.phases + phase;
        const Block block =
            stored_ ? (*stored_)[index].block : pack(context, image, index, scratch);
        const std::vector<int64_t>& own = block_offsets_[stored_ ? index : 0];
        const std::vector<int64_t>& offsets = own.empty() ? patches_.offsets() : own;
        const TileJob job{
            .x = data + (p_.depthwise && !restages ? 4 * column : 0),
            .y = y + (phase * p_.rows.y_stride + column) * y_element,
            .rows = patches_.pixels().data(),
            .row_count = counts[phase],
            .offsets = offsets.data(),
            .steps = int64_t(offsets.size()),
            .head = block.head,
            .weights = block.weights,
            .next_weights = stored_ && i + 1 < end ? intptr_t((*stored_)[index + 1].block.weights) -
                                                         intptr_t(block.weights)
                                                   : 0,
            .columns = block.columns,
            .is_contiguous = patches_.is_contiguous(),
            .finish = block.finish,
            .range = range_,
        };
        const TileFunction tile = m_.tile(block.vectors, p_.depthwise);
        if (block.wide_constants) {
          run_wide(tile, job, block, scratch + patches_.scratch_bytes());
        } else {
          tile(job);
        }
      }
    }
  }

  Block pack(const Context& context, int64_t image, int64_t index, std::byte* scratch) const {
    const int64_t skip = p_.w.shape[0] > 1 ? image * p_.w.strides[0] * size_of(p_.w.dtype) : 0;
    return pack_block(p_, m_, index, context.data(p_.w) + skip,
                      p_.bias ? context.data(*p_.bias) : nullptr, scratch + packing_at_);
  }

  void run_wide(TileFunction tile, const TileJob& whole, const Block& block,
                std::byte* scratch) const {
    // No weight in a lane passes 256 in size, so this many steps cannot overflow 32 bits.
    const int64_t pass_steps = INT32_MAX / (m_.group * 256 * (m_.data_highest + 1));
    const int width = block.width;
    const int64_t* const constants = block.wide_constants;
    auto* const sums = reinterpret_cast<int64_t*>(scratch);
    auto* const partial = reinterpret_cast<int32_t*>(sums + kWidePixels * width);
    TileRow rows[kWidePixels];
    TileJob job = whole;
    job.y = reinterpret_cast<std::byte*>(partial);
    job.rows = rows;
    for (int64_t done = 0; done < whole.row_count; done += kWidePixels) {
      const int64_t count = job.row_count = std::min(kWidePixels, whole.row_count - done);
      for (int64_t i = 0; i < count; ++i) rows[i] = {whole.rows[done + i].x, i * width * 4};
      for (int64_t step = 0; step < whole.steps; step += job.steps) {
        const bool is_repeat = step >= m_.steps;
        job.steps = std::min(pass_steps, (is_repeat ? whole.steps : m_.steps) - step);
        job.offsets = whole.offsets + step;
        job.weights = whole.weights + step * width * 4;
        tile(job);
        wide_.add(partial, is_repeat && m_.lane == Lane::kPair ? 8 : 0, step ? nullptr : constants,
                  sums, count, width);
      }
      if (block.has_wide_form) {
        const auto row = [&](int index) { return constants + index * width; };
        wide_.rescale(sums, count, width, {row(1), row(2), row(3), row(4), row(5)});
      } else {
        rescale_plainly(p_, block.first_column, block.columns, sums, count, width);
      }
      wide_.store(sums, width, whole.y, size_of(p_.y.dtype), whole.rows + done, count,
                  block.columns, p_.y_zero, int64_t(p_.lowest), int64_t(p_.highest));
    }
  }

  const Problem p_;
  const Method m_;
  const WideKernels& wide_;
  const int threads_;
  const int64_t column_blocks_, parts_;
  Patches patches_;
  const OutputRange range_;
  int64_t x_bytes_, packing_at_;
  std::shared_ptr<const std::vector<StoredBlock>> stored_;
  std::vector<std::vector<int64_t>> block_offsets_;  // Empty for a block that repeats no step.
};

const Primitive kConvolution("convolution", make_step<Convolution>);

}  // namespace
}  // namespace luci::linear
