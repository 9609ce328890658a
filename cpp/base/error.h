// The one exception that the core throws. The bindings turn it into a LuciError.
#pragma once

#include <stdexcept>
#include <string>

namespace luci {

class Error : public std::runtime_error {
 public:
  enum class Kind { kModel, kUnsupported, kInput };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// For what Python should have ruled out already: the core does not rely on that.
inline void require(bool condition, const char* expectation) {
  if (!condition) throw Error(Error::Kind::kModel, std::string("expected ") + expectation);
}

}  // namespace luci
