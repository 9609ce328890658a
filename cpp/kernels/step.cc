#include "kernels/step.h"

#include <cmath>
#include <utility>

namespace luci {
namespace {

// What it costs to hand work to a spinning thread and collect it, between distant cores.
constexpr double kHandOverNanoseconds = 2000;
// Each further thread adds about this. Steps smaller than a hand-over are still shared, because
// their data is already with the threads that made it.
constexpr double kNanosecondsPerThread = 250;

std::map<std::string, StepFactory>& factories() {
  static std::map<std::string, StepFactory> all;
  return all;
}

const Operand& require_dense(const Operand& operand, int rank) {
  require(operand.is_dense(), "a dense operand");
  require(rank < 0 || operand.rank() == rank, "an operand of another rank");
  return operand;
}

}  // namespace

int64_t Operand::size() const {
  int64_t count = 1;
  for (int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

bool Operand::is_dense() const {
  if (size() == 0) return true;
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

StepSpec::StepSpec(Isa isa, int threads, std::vector<Operand> inputs, std::vector<Operand> outputs,
                   Attributes attributes)
    : isa_(isa),
      threads_(threads),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      attributes_(std::move(attributes)) {}

const Operand& StepSpec::input(size_t index) const {
  require(index < inputs_.size(), "more inputs");
  return inputs_[index];
}

const Operand& StepSpec::output(size_t index) const {
  require(index < outputs_.size(), "more outputs");
  return outputs_[index];
}

const Operand& StepSpec::dense_input(size_t index, int rank) const {
  return require_dense(input(index), rank);
}

const Operand& StepSpec::dense_output(size_t index, int rank) const {
  return require_dense(output(index), rank);
}

void StepSpec::reject(const std::string& name, const std::string& expectation) {
  throw Error(Error::Kind::kModel, name + " must be " + expectation);
}

const Attribute& StepSpec::read(const std::string& name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) reject(name, "given");
  read_.insert(name);
  return found->second;
}

int64_t StepSpec::integer(const std::string& name, int64_t min, int64_t max) {
  const std::vector<int64_t> values = integers(name, min, max);
  if (values.size() != 1) reject(name, "one integer");
  return values[0];
}

double StepSpec::real(const std::string& name) {
  const std::vector<double> values = reals(name);
  if (values.size() != 1) reject(name, "one number");
  return values[0];
}

const std::string& StepSpec::text(const std::string& name) {
  const auto* value = std::get_if<std::string>(&read(name));
  if (!value) reject(name, "text");
  return *value;
}

std::vector<int64_t> StepSpec::integers(const std::string& name, int64_t min, int64_t max) {
  const Attribute& attribute = read(name);
  std::vector<int64_t> values;
  if (const auto* one = std::get_if<int64_t>(&attribute)) {
    values = {*one};
  } else if (const auto* many = std::get_if<std::vector<int64_t>>(&attribute)) {
    values = *many;
  } else {
    reject(name, "integers");
  }
  for (int64_t value : values) {
    if (value < min || value > max) {
      reject(name, "from " + std::to_string(min) + " to " + std::to_string(max) + ", not " +
                       std::to_string(value));
    }
  }
  return values;
}

std::vector<double> StepSpec::reals(const std::string& name) {
  const Attribute& attribute = read(name);
  if (const auto* one = std::get_if<double>(&attribute)) return {*one};
  if (const auto* many = std::get_if<std::vector<double>>(&attribute)) return *many;
  const std::vector<int64_t> whole = integers(name);
  return {whole.begin(), whole.end()};
}

std::shared_ptr<Attachment> StepSpec::any_attachment(const std::string& name) {
  const auto* value = std::get_if<std::shared_ptr<Attachment>>(&read(name));
  return value ? *value : nullptr;
}

int StepSpec::threads_for(double nanoseconds) {
  // This minimises nanoseconds / threads + threads * kNanosecondsPerThread.
  const double best = std::sqrt(nanoseconds / kNanosecondsPerThread);
  const int threads = static_cast<int>(std::clamp<double>(best, 1, threads_));
  nanoseconds_ += nanoseconds;
  if (threads > 1) saved_nanoseconds_ += nanoseconds - nanoseconds / threads - kHandOverNanoseconds;
  return threads;
}

void StepSpec::reserve_scratch(int64_t bytes_per_worker) {
  scratch_bytes_ = std::max(scratch_bytes_, bytes_per_worker);
}

Primitive::Primitive(const char* name, StepFactory factory) { factories()[name] = factory; }

StepFactory Primitive::find(const std::string& name) {
  const auto found = factories().find(name);
  if (found == factories().end()) throw Error(Error::Kind::kModel, "no primitive named " + name);
  return found->second;
}

}  // namespace luci
