// The contract between a Program and its primitives.
//
// A primitive is a Step subclass. Its constructor takes a StepSpec, checks all that its loops rely
// on, and prepares constants. The Program has already checked that each operand lies inside its
// buffer, is aligned, and is writable if it is an output. `run` allocates nothing, touches nothing
// outside its operands and scratch, and checks any index that is data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/checked.h"
#include "base/cpu.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace luci {

using Dims = std::vector<int64_t>;

// A strided window onto one of the Program's buffers.
struct Operand {
  int buffer = 0;
  int64_t offset_bytes = 0;
  DType dtype = DType::kF32;
  Dims shape;
  Dims strides;  // In elements; may be zero or negative.
  // The first element, if the values are fixed. Set by the Program.
  const std::byte* constant = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const;
  bool is_dense() const;
};

// What a running step may use.
class Context {
 public:
  Context(std::byte* const* buffers, std::byte* scratch, int64_t scratch_stride, int threads,
          Watcher* watcher = nullptr)
      : buffers_(buffers),
        scratch_(scratch),
        scratch_stride_(scratch_stride),
        threads_(threads),
        watcher_(watcher) {}

  template <class T = std::byte>
  T* data(const Operand& operand) const {
    return reinterpret_cast<T*>(buffers_[operand.buffer] + operand.offset_bytes);
  }

  // The bytes that the step reserved, aligned to a cache line and holding anything.
  template <class T = std::byte>
  T* scratch(int worker = 0) const {
    return reinterpret_cast<T*>(scratch_ + worker * scratch_stride_);
  }

  // Calls body(task, worker), which must not throw. `threads` comes from StepSpec::threads_for.
  // Ctrl-C ends a long step between two tasks, so such a step should have many, on one thread too.
  template <class Body>
  void parallel_for(int threads, int64_t tasks, const Body& body) const {
    luci::parallel_for(std::min(threads, threads_), tasks, body, watcher_);
  }

 private:
  std::byte* const* buffers_;
  std::byte* scratch_;
  int64_t scratch_stride_;
  int threads_;
  Watcher* watcher_;
};

// An object that is passed as an attribute, such as a nested Program.
class Attachment {
 public:
  virtual ~Attachment() = default;
};

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::shared_ptr<Attachment>>;
using Attributes = std::map<std::string, Attribute>;

// The arguments of one step. Accessors throw for what is missing or of the wrong kind, and the
// Program refuses a step that leaves an attribute unread.
class StepSpec {
 public:
  StepSpec(Isa isa, int threads, std::vector<Operand> inputs, std::vector<Operand> outputs,
           Attributes attributes);

  Isa isa() const { return isa_; }
  const std::vector<Operand>& inputs() const { return inputs_; }
  const std::vector<Operand>& outputs() const { return outputs_; }
  const Operand& input(size_t index) const;
  const Operand& output(size_t index) const;
  // These also require a dense layout, and the rank if one is given.
  const Operand& dense_input(size_t index, int rank = -1) const;
  const Operand& dense_output(size_t index, int rank = -1) const;

  bool has(const std::string& name) const { return attributes_.contains(name); }
  int64_t integer(const std::string& name, int64_t min = INT64_MIN, int64_t max = INT64_MAX);
  bool flag(const std::string& name) { return has(name) && integer(name, 0, 1); }
  double real(const std::string& name);
  const std::string& text(const std::string& name);
  // A single number counts as a list of one.
  std::vector<int64_t> integers(const std::string& name, int64_t min = INT64_MIN,
                                int64_t max = INT64_MAX);
  std::vector<double> reals(const std::string& name);
  template <class T>
  std::shared_ptr<T> attachment(const std::string& name) {
    auto result = std::dynamic_pointer_cast<T>(any_attachment(name));
    if (!result) reject(name, "another kind of object");
    return result;
  }

  // How many threads are worth using for work that takes one thread about this long.
  int threads_for(double nanoseconds);
  void reserve_scratch(int64_t bytes_per_worker);
  // Lets an output be the very same view as an input. Any other overlap is always refused.
  void allow_in_place() { in_place_ = true; }

 private:
  friend class Program;

  const Attribute& read(const std::string& name);
  std::shared_ptr<Attachment> any_attachment(const std::string& name);
  [[noreturn]] static void reject(const std::string& name, const std::string& expectation);

  Isa isa_;
  int threads_;
  std::vector<Operand> inputs_, outputs_;
  Attributes attributes_;
  std::set<std::string> read_;
  double nanoseconds_ = 0, saved_nanoseconds_ = 0;
  int64_t scratch_bytes_ = 0;
  bool in_place_ = false;
};

class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Context& context) const = 0;
  // The code path that was chosen, for profiles. Empty if the primitive has only one.
  virtual std::string variant() const { return {}; }
};

using StepFactory = std::unique_ptr<Step> (*)(StepSpec&);

// Names a primitive: `const Primitive kCopy("copy", make_step<Copy>);` at namespace scope.
struct Primitive {
  Primitive(const char* name, StepFactory factory);
  static StepFactory find(const std::string& name);
};

template <class T>
std::unique_ptr<Step> make_step(StepSpec& spec) {
  return std::make_unique<T>(spec);
}

}  // namespace luci
