// "max_pool" and "average_pool": x[n, h, w, c] to y[n, oh, ow, c], dense and of one dtype among
// float32, int8, uint8 and int16. Positions outside the image do not count.
//
// Attributes: `size`, `stride` and `before` (leading padding), each for height and width, and the
// clamp `lowest` and `highest`. An integer average also takes those of sum_scaler.h.
#include <cmath>
#include <optional>

#include "kernels/step.h"
#include "kernels/sum_scaler.h"
#include "kernels/with_dtype.h"
#include "microkernels/fold.h"

namespace luci {
namespace {

// Where the windows lie along one axis.
struct Windows {
  struct Span {
    int64_t first, size;
  };

  Windows(StepSpec& spec, int axis)
      : extent(spec.input(0).shape[axis + 1]), count(spec.output(0).shape[axis + 1]) {
    const auto attribute = [&](const char* name, int64_t min) {
      const Dims values = spec.integers(name, min, INT32_MAX);
      require(values.size() == 2, "a value for the height and one for the width");
      return values[axis];
    };
    size = attribute("size", 1), stride = attribute("stride", 1), before = attribute("before", 0);
    require(count > 0 && extent > 0 && before < size &&
                checked_mul(count - 1, stride) - before < extent,
            "windows that reach into the image");
  }

  Span operator[](int64_t index) const {
    const int64_t start = index * stride - before, first = std::max<int64_t>(start, 0);
    return {first, std::min(start + size, extent) - first};
  }

  int64_t longest() const { return std::min(size, extent); }

  int64_t extent, count, size, stride, before;
};

// Each output row folds its input rows into one line, and then that line's windows. So the first
// pass fills whole vectors however few the channels are.
class Pool final : public Step {
 public:
  Pool(StepSpec& spec, Fold fold)
      : x_(spec.dense_input(0, 4)),
        y_(spec.dense_output(0, 4)),
        rows_(spec, 0),
        columns_(spec, 1),
        channels_(x_.shape[3]),
        kernels_(kernels_for<FoldKernels>(spec.isa())),
        averages_(fold == Fold::kSum) {
    require(x_.dtype == y_.dtype && x_.shape[0] == y_.shape[0] && channels_ == y_.shape[3] &&
                y_.size() > 0,
            "equal dtypes, batches and channels, and an output that is not empty");
    if (averages_ && x_.dtype != DType::kF32) {
      scaler_.emplace(spec);
    } else {
      read_clamp(spec);
    }
    const DType line_dtype = scaler_ ? DType::kI32 : x_.dtype;
    line_size_ = size_of(line_dtype);
    fold_rows_ = kernels_.find(fold, x_.dtype).columns;
    fold_line_ = kernels_.find(fold, line_dtype).columns;
    group_windows();

    line_bytes_ = round_up(checked_mul(columns_.extent, channels_, line_size_), 64);
    const int64_t sums_bytes = scaler_ ? checked_mul(columns_.count, channels_, 4) : 0;
    spec.reserve_scratch(checked_add(line_bytes_, sums_bytes));
    const double folded = static_cast<double>(rows_.longest()) * columns_.extent +
                          static_cast<double>(columns_.longest()) * columns_.count;
    threads_ = spec.threads_for(0.01 * folded * y_.shape[0] * rows_.count *
                                std::max<int64_t>(channels_ * line_size_, 32));
  }

  void run(const Context& context) const override {
    const int64_t rows = y_.shape[0] * rows_.count, share = ceil_div(rows, threads_);
    const int64_t pixel_bytes = channels_ * size_of(x_.dtype);
    context.parallel_for(threads_, ceil_div(rows, share), [&](int64_t task, int worker) {
      int64_t image = task * share / rows_.count, index = task * share % rows_.count;
      for (int64_t row = task * share; row < std::min(rows, (task + 1) * share); ++row) {
        const auto [first, height] = rows_[index];
        pool_row(context.data(x_) + (image * rows_.extent + first) * columns_.extent * pixel_bytes,
                 context.data(y_) + row * columns_.count * pixel_bytes, height,
                 context.scratch(worker));
        if (++index == rows_.count) index = 0, ++image;
      }
    });
  }

 private:
  // Neighbouring windows that have one width and the full stride between them.
  struct Group {
    int64_t count, first, width;
  };

  void read_clamp(StepSpec& spec) {
    lowest_ = spec.real("lowest"), highest_ = spec.real("highest");
    with_dtype<float, int8_t, uint8_t, int16_t>(x_.dtype, [&]<class T>(T) {
      const float min = std::numeric_limits<T>::lowest(), max = std::numeric_limits<T>::max();
      require(
          lowest_ <= highest_ && (!std::is_integral_v<T> || (min <= lowest_ && highest_ <= max)),
          "a clamp within the dtype's range");
      clamps_ = lowest_ > min || highest_ < max;
    });
  }

  void group_windows() {
    for (int64_t index = 0; index < columns_.count; ++index) {
      const auto [first, width] = columns_[index];
      Group* last = groups_.empty() ? nullptr : &groups_.back();
      if (last && last->width == width && last->first + last->count * columns_.stride == first) {
        ++last->count;
      } else {
        groups_.push_back({1, first, width});
      }
    }
  }

  void pool_row(const std::byte* x, std::byte* y, int64_t height, std::byte* scratch) const {
    if (scaler_ && !scaler_->fits_int32(height * columns_.longest())) {
      return with_quantized(x_.dtype, [&]<class T>(T) {
        average_wide(reinterpret_cast<const T*>(x), reinterpret_cast<T*>(y), height);
      });
    }
    const int64_t length = columns_.extent * channels_;
    const std::byte* line = x;
    if (height > 1 || scaler_) {
      fold_rows_(x, scratch, {1, 0, height, length, length});
      line = scratch;
    }
    auto* sums = reinterpret_cast<int32_t*>(scratch + line_bytes_);
    for (const auto [pixels, first, width] : groups_) {
      const int64_t count = pixels * channels_;
      const Matrices windows = columns_.stride == 1 ? Matrices{1, 0, width, channels_, count}
                                                    : Matrices{pixels, columns_.stride * channels_,
                                                               width, channels_, channels_};
      fold_line_(line + first * channels_ * line_size_, scaler_ ? static_cast<void*>(sums) : y,
                 windows);
      if (scaler_) {
        scaler_->apply(sums, y, count, height * width);
      } else if (averages_) {
        kernels_.divide(reinterpret_cast<float*>(y), count, static_cast<float>(height * width));
      }
      if (clamps_) kernels_.clamp(y, count, y_.dtype, lowest_, highest_);
      y += count * size_of(y_.dtype);
    }
  }

  // For windows so large that their sums need 64 bits.
  template <class T>
  void average_wide(const T* x, T* y, int64_t height) const {
    for (int64_t index = 0; index < columns_.count; ++index) {
      const auto [first, width] = columns_[index];
      for (int64_t channel = 0; channel < channels_; ++channel) {
        int64_t sum = 0;
        for (int64_t row = 0; row < height; ++row) {
          const T* start = x + (row * columns_.extent + first) * channels_ + channel;
          for (int64_t i = 0; i < width; ++i) sum += start[i * channels_];
        }
        *y++ = scaler_->apply(sum, height * width);
      }
    }
  }

  Operand x_, y_;
  Windows rows_, columns_;
  int64_t channels_, line_size_, line_bytes_;
  const FoldKernels& kernels_;
  decltype(FoldLoops::columns) fold_rows_, fold_line_;
  std::vector<Group> groups_;
  std::optional<SumScaler> scaler_;
  bool averages_, clamps_ = false;
  float lowest_ = 0, highest_ = 0;
  int threads_;
};

template <Fold kFold>
std::unique_ptr<Step> make_pool(StepSpec& spec) {
  return std::make_unique<Pool>(spec, kFold);
}

const Primitive kMaxPool("max_pool", make_pool<Fold::kMax>);
const Primitive kAveragePool("average_pool", make_pool<Fold::kSum>);

}  // namespace
}  // namespace luci
