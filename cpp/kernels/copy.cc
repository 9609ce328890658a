// "copy": one input to one output of the same shape and dtype. Both may have any strides.
#include <cstring>

#include "kernels/step.h"
#include "kernels/strided_loop.h"

namespace luci {
namespace {

template <class T>
class Copy final : public Step {
 public:
  explicit Copy(StepSpec& spec)
      : source_(spec.input(0)),
        target_(spec.output(0)),
        loop_({&source_, &target_}),
        threads_(spec.threads_for(0.05 * sizeof(T) * static_cast<double>(loop_.size()))) {
    require(source_.dtype == target_.dtype, "equal dtypes");
  }

  void run(const Context& context) const override {
    const T* source = context.data<T>(source_);
    T* target = context.data<T>(target_);
    const auto [from, to] = loop_.row().strides;
    loop_.run(context, threads_, [&, from = from, to = to](const auto& at, int64_t count) {
      if (from == 1 && to == 1) {
        std::memcpy(target + at[1], source + at[0], count * sizeof(T));
      } else {
        for (int64_t i = 0; i < count; ++i) target[at[1] + i * to] = source[at[0] + i * from];
      }
    });
  }

 private:
  Operand source_, target_;
  StridedLoop<2> loop_;
  int threads_;
};

std::unique_ptr<Step> make_copy(StepSpec& spec) {
  switch (size_of(spec.input(0).dtype)) {
    case 1: return make_step<Copy<uint8_t>>(spec);
    case 2: return make_step<Copy<uint16_t>>(spec);
    case 4: return make_step<Copy<uint32_t>>(spec);
    default: return make_step<Copy<uint64_t>>(spec);
  }
}

const Primitive kCopy("copy", make_copy);

}  // namespace
}  // namespace luci
