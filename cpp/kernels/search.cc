// Steps whose output's size depends on the values of the dense x. It is an error if it is wrong.
//
// "nonzero": the coordinates of the elements other than `zero_point`, as int64 y[count, rank].
// "unique": the distinct values of x[n] in order of first occurrence, and an int32 or int64
//   output [n] that tells where each element is among them.
#include <bit>

#include "kernels/indices.h"
#include "kernels/step.h"
#include "kernels/with_dtype.h"

namespace luci {
namespace {

class Nonzero final : public Step {
 public:
  explicit Nonzero(StepSpec& spec)
      : x_(spec.dense_input(0)),
        y_(spec.dense_output(0, 2)),
        zero_point_(spec.integer("zero_point")) {
    require(y_.dtype == DType::kI64 && y_.shape[1] == x_.rank(), "int64 coordinates");
    with_number(x_.dtype, [](auto) {});
  }

  void run(const Context& context) const override {
    with_number(x_.dtype, [&]<class T>(T) {
      const T* x = context.data<T>(x_);
      int64_t* y = context.data<int64_t>(y_);
      int64_t left = y_.shape[0];
      for (int64_t i = 0, size = x_.size(); i < size; ++i) {
        if (x[i] == static_cast<T>(zero_point_)) continue;
        require(left-- > 0, "a row for each element that is not zero");
        for (int64_t axis = x_.rank(), rest = i; axis-- > 0; rest /= x_.shape[axis]) {
          y[axis] = rest % x_.shape[axis];
        }
        y += x_.rank();
      }
      require(left == 0, "an element that is not zero for each row");
    });
  }

 private:
  Operand x_, y_;
  int64_t zero_point_;
};

class Unique final : public Step {
 public:
  explicit Unique(StepSpec& spec)
      : x_(spec.dense_input(0, 1)),
        values_(spec.dense_output(0, 1)),
        places_(require_index(spec.dense_output(1, 1))) {
    require(x_.dtype == values_.dtype && x_.shape == places_.shape, "operands that match");
    with_number(x_.dtype, [](auto) {});
    bits_ = std::bit_width<uint64_t>(values_.shape[0]) + 1;
    spec.reserve_scratch(checked_mul(int64_t{1} << std::min(bits_, 62), sizeof(int64_t)));
  }

  void run(const Context& context) const override {
    with_number(x_.dtype, [&]<class T>(T) { find<T>(context); });
  }

 private:
  // An open hash table, at most half full, of places among the values.
  template <class T>
  void find(const Context& context) const {
    const uint64_t mask = (uint64_t{1} << bits_) - 1;
    int64_t* table = context.scratch<int64_t>();
    std::fill_n(table, mask + 1, -1);
    T* values = context.data<T>(values_);
    int64_t count = 0;
    for (int64_t i = 0; i < x_.shape[0]; ++i) {
      const T value = context.data<T>(x_)[i];
      uint64_t key;
      if constexpr (std::is_integral_v<T>) {
        key = value;
      } else {
        // The two zeros are one value, and each NaN is its own.
        key = value == value ? std::bit_cast<uint32_t>(value + 0.0f) : i;
      }
      uint64_t slot = key * 0x9e3779b97f4a7c15 >> (64 - bits_);
      while (table[slot] >= 0 && values[table[slot]] != value) slot = (slot + 1) & mask;
      if (table[slot] < 0) {
        require(count < values_.shape[0], "room for each distinct value");
        values[count] = value;
        table[slot] = count++;
      }
      if (places_.dtype == DType::kI32) {
        context.data<int32_t>(places_)[i] = static_cast<int32_t>(table[slot]);
      } else {
        context.data<int64_t>(places_)[i] = table[slot];
      }
    }
    require(count == values_.shape[0], "a distinct value for each place");
  }

  Operand x_, values_, places_;
  int bits_;
};

const Primitive kNonzero("nonzero", make_step<Nonzero>);
const Primitive kUnique("unique", make_step<Unique>);

}  // namespace
}  // namespace luci
