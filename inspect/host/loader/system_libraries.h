// What glibc's search takes from the system and its processor, rather than from a process.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/binary/ld_cache.h"
#include "inspect/host/system/host.h"

namespace gpucompat {

struct SystemLibraries {
  std::vector<LdCacheEntry> cache;  // Those for this processor, in the order of the search.
  absl::Status cache_status;        // OK also where there is no cache.
  std::vector<std::string> default_folders;
  // Those that are searched before each folder itself, in order: "glibc-hwcaps/x86-64-v3", "tls".
  std::vector<std::string> subfolders;
  std::string lib_token;       // What $LIB stands for.
  std::string platform_token;  // And $PLATFORM.
  std::optional<Version> glibc;
};

std::shared_ptr<const SystemLibraries> ReadSystemLibraries(
    const Host& host, const std::string& cache_file = "/etc/ld.so.cache");

}  // namespace gpucompat
