#include "tests/fuzz/driver.h"

#include <archive.h>
#include <archive_entry.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "util/files.h"
#include "util/scratch_folder.h"

namespace gpucompat::fuzz {
namespace {

Targets::mapped_type chosen = nullptr;

la_ssize_t Append(archive* /*writer*/, void* packed, const void* bytes, std::size_t size) {
  static_cast<std::string*>(packed)->append(static_cast<const char*>(bytes), size);
  return static_cast<la_ssize_t>(size);
}

// Without a target, lists them and ends the program.
void Choose(int count, char** arguments) {
  const Targets targets = AllTargets();
  for (int i = 1; i < count; ++i) {
    absl::string_view name = arguments[i];
    if (!absl::ConsumePrefix(&name, "--target=")) continue;
    Require(targets.contains(std::string(name)), "the target exists");
    chosen = targets.at(std::string(name));
    return;
  }
  for (const auto& [name, target] : targets) std::puts(name.c_str());
  std::exit(0);
}

}  // namespace

void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

std::pair<std::string, std::string> SplitFirstLine(const std::string& input) {
  return absl::StrSplit(input, absl::MaxSplits('\n', 1));
}

std::vector<Member> SplitMembers(const std::string& input, const std::string& first_name) {
  const std::vector<std::string> parts = absl::StrSplit("\n" + input, "\n--- ");
  std::vector<Member> members;
  if (!parts[0].empty()) members.push_back({first_name, parts[0].substr(1)});
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const auto [heading, content] = SplitFirstLine(parts[i]);
    const std::pair<std::string, std::string> names = absl::StrSplit(heading, " -> ");
    members.push_back({names.first, content, names.second});
  }
  return members;
}

std::string AsArchive(const std::string& input, Format format) {
  if (!absl::StartsWith(input, "--- ")) return input;
  std::string packed;
  archive* writer = archive_write_new();
  archive_write_set_format(writer,
                           format == Format::kZip ? ARCHIVE_FORMAT_ZIP : ARCHIVE_FORMAT_TAR_GNUTAR);
  archive_write_set_bytes_per_block(writer, 0);
  archive_write_open(writer, &packed, nullptr, Append, nullptr);
  for (const auto& [name, content, link_target] : SplitMembers(input)) {
    if (name.c_str()[0] == '\0') continue;
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, (link_target.empty() ? AE_IFREG : AE_IFLNK) | 0755U);
    if (!link_target.empty()) archive_entry_set_symlink(entry, link_target.c_str());
    archive_entry_set_size(entry, link_target.empty() ? std::ssize(content) : 0);
    if (archive_write_header(writer, entry) >= ARCHIVE_WARN && link_target.empty()) {
      archive_write_data(writer, content.data(), content.size());
    }
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return packed;
}

std::filesystem::path WriteScratch(const std::string& name, absl::string_view content) {
  static const ScratchFolder kFolder;
  Require(kFolder.status().ok(), "a scratch folder can be made");
  std::filesystem::path path = kFolder.path() / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // Truncating a file makes ext4 write it to disk.
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

}  // namespace gpucompat::fuzz

#ifdef GPUCOMPAT_LIBFUZZER

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  gpucompat::fuzz::Choose(*count, *arguments);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  gpucompat::fuzz::chosen(std::string(data, size));
  return 0;
}

#else

// Runs each file that is named, and reports that as libFuzzer does.
int main(int count, char** arguments) {
  gpucompat::fuzz::Choose(count, arguments);
  for (int i = 1; i < count; ++i) {
    if (arguments[i][0] == '-') continue;
    const absl::StatusOr<std::string> input = gpucompat::ReadFile(arguments[i]);
    gpucompat::fuzz::Require(input.ok(), "the input can be read");
    std::fprintf(stderr, "Running: %s\n", arguments[i]);
    gpucompat::fuzz::chosen(*input);
    std::fprintf(stderr, "Executed %s\n", arguments[i]);
  }
}

#endif
