// A list of steps over a fixed set of buffers: one model at one set of input shapes.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/aligned_bytes.h"
#include "kernels/step.h"

namespace luci {

class Program final : public Attachment {
 public:
  // An input or output: a dense array that the caller supplies on each run.
  struct Port {
    int buffer;
    DType dtype;
    Dims shape;
    int64_t bytes;
  };

  Program(Isa isa, int threads);

  // Each of these returns the number of a new buffer.
  int add_input(DType dtype, Dims shape);
  int add_output(DType dtype, Dims shape);
  int add_arena(int64_t bytes);
  // `owner` keeps `data` alive. Only state may be written.
  int add_constant(const void* data, int64_t bytes, std::shared_ptr<void> owner);
  int add_state(void* data, int64_t bytes, std::shared_ptr<void> owner);

  // Checks the operands and prepares the step. `label` starts its error messages.
  void add_step(const std::string& primitive, std::vector<Operand> inputs,
                std::vector<Operand> outputs, Attributes attributes, std::string label);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  std::vector<std::string> kernel_names() const;

  // Takes one aligned address for each port. Calls from several threads take turns.
  // If `seconds` is given, it receives the time of each step.
  void run(const void* const* inputs, void* const* outputs, std::vector<double>* seconds = nullptr);

 private:
  enum class Access { kConstant, kRead, kWrite };

  struct Buffer {
    int64_t bytes;
    Access access;
    std::shared_ptr<void> owner;
  };

  struct Entry {
    std::unique_ptr<Step> step;
    std::string primitive, label;
  };

  int add_buffer(const void* data, Buffer buffer);
  int add_port(std::vector<Port>& ports, Access access, DType dtype, Dims shape);
  void bind(Operand& operand, bool written) const;
  void prepare(Entry& entry, StepSpec& spec);

  Isa isa_;
  int threads_;
  std::vector<Buffer> buffers_;
  std::vector<Port> inputs_, outputs_;
  std::vector<Entry> steps_;
  double parallel_nanoseconds_ = 0;
  int64_t scratch_stride_ = 0;

  std::mutex mutex_;  // Guards what a run changes: the members below, arenas and state.
  std::vector<std::byte*> addresses_;
  AlignedBytes scratch_;
};

}  // namespace luci
