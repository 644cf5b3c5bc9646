// /etc/ld.so.cache, in the formats that ldconfig has written since glibc 2.2.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/binary/bytes.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

struct LdCacheEntry {
  std::string name;
  std::string path;
  // The last folders of `path`, if they restrict it to some processors: "glibc-hwcaps/x86-64-v3".
  std::string subfolder;
};

// The entries for `arch`, in the file's order. InvalidArgument if the file is damaged.
absl::StatusOr<std::vector<LdCacheEntry>> ParseLdCache(const Bytes& bytes, Arch arch);

}  // namespace gpucompat
