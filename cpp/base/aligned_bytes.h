// Owned, zeroed memory that starts on a cache line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace luci {

inline constexpr int64_t kCacheLine = 64;

class AlignedBytes {
 public:
  AlignedBytes() = default;
  // calloc leaves large blocks untouched, so pages that are never used cost nothing.
  explicit AlignedBytes(int64_t size)
      : block_(std::calloc(static_cast<size_t>(size) + kCacheLine, 1)), size_(size) {
    if (!block_) throw std::bad_alloc();
  }

  template <class T = std::byte>
  T* data() const {
    const auto address = reinterpret_cast<uintptr_t>(block_.get());
    return reinterpret_cast<T*>((address + kCacheLine - 1) & ~uintptr_t{kCacheLine - 1});
  }
  int64_t size() const { return size_; }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  int64_t size_ = 0;
};

}  // namespace luci
