// Follows a Dockerfile's stages to what the final image would hold.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/project/setup.h"

namespace gpucompat {

struct BuildOptions {
  std::map<std::string, std::string> arguments;  // As with `docker build --build-arg`.
  std::string stage;                             // As with `--target`; empty for the last.
  std::vector<std::string> contexts;  // The folders that may be the build context, best first.
  Platform platform;
  const Overlay* overlay = nullptr;              // Must be set.
  std::map<std::string, Place> argument_places;  // Where a file gives them.
  // What the container is started with, in place of the image's own.
  std::map<std::string, Mention> variables;
  std::optional<SourceText> script;
};

// InvalidArgument for a file without FROM, or a stage that it lacks.
absl::StatusOr<Setup> ReadDockerfile(const SourceText& source, const BuildOptions& options);

struct Instruction {
  std::string keyword;                // In upper case.
  std::vector<std::string> flags;     // "--from=builder"
  SourceText rest;                    // With kSoftBreak where a line was continued.
  std::vector<SourceText> documents;  // Its here-documents.
  std::string document_lines;         // The same as written, with the lines that end them.
  bool is_trigger = false;            // It stands after ONBUILD.

  std::string Flag(const std::string& name) const;  // Empty if it is not given.
  // The words of the JSON form; nothing for the shell form.
  std::optional<std::vector<std::string>> JsonWords() const;
};
std::vector<Instruction> ParseDockerfile(const SourceText& source);

// ReadDockerfile, for a `file` of another format that amounts to these instructions, and obeys no
// .dockerignore.
absl::StatusOr<Setup> BuildImage(const std::string& file,
                                 const std::vector<Instruction>& instructions,
                                 const BuildOptions& options);

}  // namespace gpucompat
