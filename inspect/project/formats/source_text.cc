#include "inspect/project/formats/source_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "util/decode.h"
#include "util/files.h"
#include "util/marks.h"
#include "util/secrets.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

std::string Shortened(absl::string_view text) {
  constexpr std::size_t kLongest = 100;
  std::string shown = MaskSecrets(text);
  absl::RemoveExtraAsciiWhitespace(&shown);
  return shown.size() > kLongest ? shown.substr(0, kLongest) + "..." : shown;
}

}  // namespace

std::string Place::ToString() const { return line == 0 ? file : absl::StrCat(file, ":", line); }

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  std::string text = absl::StrReplaceAll(ToUtf8(bytes), {{"\r\r\n", "\n"},
                                                         {"\r\n", "\n"},
                                                         {"\r", "\n"},
                                                         {"\ufeff", ""},
                                                         {"\u200b", ""},
                                                         {"\u00a0", " "}});
  if (absl::EndsWith(text, "\x1a")) text.pop_back();  // DOS's mark for the end of a file.
  if (absl::StrContains(text, '\0')) return absl::InvalidArgumentError("it is not a text file");
  constexpr std::size_t kMaxLines = 500'000;
  if (CountMarks(text, "\n") > kMaxLines) {
    return absl::InvalidArgumentError(absl::StrCat("over the limit of ", kMaxLines, " lines"));
  }
  return text;
}

absl::StatusOr<SourceText> ReadSource(const std::filesystem::path& path, const Overlay& overlay) {
  if (const auto found = overlay.find(path.lexically_normal().string()); found != overlay.end())
    return SourceText{found->second, {found->first, 1}};
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxSourceBytes);
  if (!bytes.ok()) return absl::InvalidArgumentError(bytes.status().message());
  absl::StatusOr<std::string> text = DecodeText(*bytes);
  RETURN_IF_ERROR(Annotate(text.status(), path.string()));
  return SourceText{*std::move(text), {path.lexically_normal().string(), 1}};
}

absl::Status ErrorAt(const Place& place, absl::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat(place.ToString(), ": ", message));
}

Place Place::Expanding(absl::string_view word) const {
  if (!written.empty() || word.find_first_of("$`") == absl::string_view::npos) return *this;
  return {file, line, Shortened(word)};
}

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", Printable(Shortened(text)), "\"");
}

std::string Quoted(absl::string_view text, const Place& place) {
  return Quoted(place.written.empty() ? text : place.written);
}

std::string NormalPath(const std::string& folder, const std::string& path) {
  std::string normal = (std::filesystem::path(folder) / path).lexically_normal().string();
  if (normal.size() > 1 && normal.back() == '/') normal.pop_back();
  return normal.empty() ? "." : normal;
}

}  // namespace gpucompat
