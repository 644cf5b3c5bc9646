#include "inspect/wheel/contents.h"

#include <elf.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "inspect/wheel/zip.h"
#include "re2/re2.h"
#include "util/text.h"

namespace gpucompat {
namespace {

constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxLibraries = 4096;

class ContentsReader {
 public:
  explicit ContentsReader(ZipReader zip) : zip_(std::move(zip)) {}

  absl::StatusOr<WheelContents> Read() && {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<std::string> member, zip_.Next());
      if (!member) break;
      RETURN_IF_ERROR(Annotate(ReadMember(*member), Printable(*member)));
    }
    if (!header_files_.contains("METADATA")) {
      return absl::InvalidArgumentError("not a wheel: it has no .dist-info/METADATA");
    }
    ASSIGN_OR_RETURN(contents_.sha256, zip_.Sha256());
    return std::move(contents_);
  }

 private:
  absl::Status ReadMember(const std::string& path) {
    static const LazyRE2 kHeaders = {R"([^/]+\.dist-info/(METADATA|WHEEL))"};
    static const LazyRE2 kLibrary = {R"(.+\.so(\.\d+)*)"};
    static const LazyRE2 kKernels = {R"(.+\.(cubin|fatbin))"};
    static const LazyRE2 kWindows = {R"(.+\.(dll|pyd))"};
    const std::string name = path.substr(path.rfind('/') + 1);
    if (RE2::FullMatch(path, *kHeaders)) return ReadHeaders(name);
    contents_.has_kernels |= RE2::FullMatch(name, *kKernels);
    contents_.has_programs |= RE2::FullMatch(name, *kWindows);
    if (const auto library = NvidiaLibrary::Parse(name)) {
      if (contents_.vendored.size() < kMaxLibraries) contents_.vendored.insert(*library);
      return absl::OkStatus();
    }
    const bool is_library = RE2::FullMatch(name, *kLibrary);
    if (!is_library && (contents_.has_programs || name.find('.') != std::string::npos)) {
      return absl::OkStatus();
    }
    const absl::StatusOr<std::string> magic = zip_.Read(SELFMAG);
    if (!magic.ok() || *magic != ELFMAG) return magic.status();
    if (is_library) return ReadLibrary(name, *magic);
    contents_.has_programs = true;
    return absl::OkStatus();
  }

  absl::Status ReadLibrary(const std::string& name, const std::string& start) {
    if (contents_.libraries.size() == kMaxLibraries) {
      return absl::OutOfRangeError(absl::StrCat("over the limit of ", kMaxLibraries, " libraries"));
    }
    ASSIGN_OR_RETURN(std::shared_ptr<const Bytes> bytes, zip_.Spool(start));
    const absl::StatusOr<ElfFile> file = ElfFile::Parse(std::move(bytes));
    if (absl::IsUnimplemented(file.status())) return absl::OkStatus();  // Never loaded.
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(contents_.libraries.emplace_back(), ReadWheelLibrary(name, *file));
    return absl::OkStatus();
  }

  // The headers end at the first empty line. The description after it may have any length.
  absl::Status ReadHeaders(const std::string& name) {
    if (!header_files_.insert(name).second) {
      return absl::InvalidArgumentError("a wheel has only one .dist-info folder");
    }
    ASSIGN_OR_RETURN(const std::string text, zip_.Read(kMaxHeaderBytes));
    std::string* value = nullptr;
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      if (line.empty() || line == "\r") return absl::OkStatus();
      if (absl::ascii_isblank(static_cast<unsigned char>(line[0]))) {  // A folded line.
        if (value != nullptr) absl::StrAppend(value, " ", absl::StripAsciiWhitespace(line));
        continue;
      }
      const std::pair<absl::string_view, absl::string_view> header =
          absl::StrSplit(line, absl::MaxSplits(':', 1));
      value = &contents_.headers[absl::AsciiStrToLower(header.first)].emplace_back(
          absl::StripAsciiWhitespace(header.second));
    }
    if (text.size() < kMaxHeaderBytes) return absl::OkStatus();
    return absl::OutOfRangeError(
        absl::StrCat("its headers are over the limit of ", kMaxHeaderBytes >> 20U, " MiB"));
  }

  ZipReader zip_;
  WheelContents contents_;
  std::set<std::string> header_files_;
};

}  // namespace

absl::StatusOr<WheelContents> ReadWheelContents(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(ZipReader zip, ZipReader::Open(path));
  return ContentsReader(std::move(zip)).Read();
}

}  // namespace gpucompat
