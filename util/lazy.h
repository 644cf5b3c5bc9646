// A value that is worked out on first use.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

namespace gpucompat {

// Safe to share between threads. `make` runs once, and must not ask for the same value.
template <typename T>
class Lazy {
 public:
  template <typename Make>
  const T& Get(Make make) const {
    if (!made_.load(std::memory_order_acquire)) {
      // Not std::call_once, which makes a system call for every value.
      const std::lock_guard lock(mutex_);
      if (!value_) value_.emplace(make());
      made_.store(true, std::memory_order_release);
    }
    return *value_;
  }

 private:
  mutable std::atomic<bool> made_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace gpucompat
