// A .dockerignore file, which says what of a build context no instruction can copy.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/project/formats/source_text.h"

namespace gpucompat {

class IgnoreFile {
 public:
  // `context` is the folder that its patterns start from. InvalidArgument past the limit of size.
  static absl::StatusOr<IgnoreFile> Parse(const SourceText& source, std::string context);

  // `path` is a file in the context, spelled like it.
  bool Excludes(const std::string& path) const;
  std::size_t size() const { return patterns_.size(); }

 private:
  struct Pattern {
    std::vector<std::string> parts;  // Each a shell pattern for one name, or "**" for any number.
    bool is_exception = false;
  };

  std::string context_;
  std::vector<Pattern> patterns_;
};

using IgnoreFiles = std::map<std::string, std::shared_ptr<const IgnoreFile>>;  // By context.

// The file that holds in each context which has one. A Dockerfile's own outranks the context's.
absl::StatusOr<IgnoreFiles> ReadIgnoreFiles(const std::string& dockerfile,
                                            const std::vector<std::string>& contexts,
                                            const Overlay& overlay);

}  // namespace gpucompat
