// Encoded replies, kept by their requests.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace gpucompat {

// Holds about `max_bytes` at most, and forgets first what has not been asked for lately. Safe to
// share between threads.
class ReplyCache {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  explicit ReplyCache(std::size_t max_bytes) : generation_bytes_(max_bytes / 2) {}

  Bytes Find(const std::string& key);  // Null if it is not held.
  Bytes Add(const std::string& key, std::string reply);

 private:
  void Keep(const std::string& key, const Bytes& reply);

  const std::size_t generation_bytes_;
  std::mutex mutex_;
  // When `young_` is full it replaces `old_`, from which whatever is asked for moves back.
  absl::flat_hash_map<std::string, Bytes> young_;
  absl::flat_hash_map<std::string, Bytes> old_;
  std::size_t young_bytes_ = 0;
};

}  // namespace gpucompat
