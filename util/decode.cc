#include "util/decode.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

// Unicode's own encodings need none of ICU's 30 MB of tables, so an empty set stands in for them.
extern "C" const char U_ICUDATA_ENTRY_POINT[64];
alignas(16) const char U_ICUDATA_ENTRY_POINT[64] = {};

namespace gpucompat {
namespace {

// How many bytes at the start of `text` are whole, valid characters.
std::size_t ValidUtf8Length(absl::string_view text) {
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  std::size_t at = 0;
  while (at < text.size()) {
    if (std::array<std::uint64_t, 2> words{}; text.size() - at >= sizeof words) {
      std::memcpy(words.data(), text.data() + at, sizeof words);
      if (((words[0] | words[1]) & kHighBits) == 0) {
        at += sizeof words;
        continue;
      }
      while (static_cast<unsigned char>(text[at]) < 0x80) ++at;
    }
    std::size_t next = at;
    UChar32 code = 0;
    U8_NEXT(text, next, text.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions)
    if (code < 0) break;
    at = next;
  }
  return at;
}

}  // namespace

Utf8Decoder::Converter Utf8Decoder::Open(const char* encoding) {
  UErrorCode error = U_ZERO_ERROR;
  return {ucnv_open(encoding, &error), ucnv_close};
}

Utf8Decoder::Utf8Decoder(absl::string_view head) : from_(nullptr, ucnv_close) {
  constexpr std::size_t kLongestMark = 4;
  UErrorCode error = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(
      head.data(), static_cast<int>(std::min(head.size(), kLongestMark)), &mark_bytes_, &error);
  from_ = Open(marked != nullptr ? marked : "UTF-8");
}

std::string Utf8Decoder::Decode(absl::string_view bytes, bool is_last) {
  const std::size_t skipped = std::min<std::size_t>(mark_bytes_, bytes.size());
  mark_bytes_ -= static_cast<int>(skipped);
  bytes.remove_prefix(skipped);
  std::string text;
  std::array<char, 16384> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const auto convert = [&](absl::string_view part, bool flush) {
    const char* in = part.empty() ? "" : part.data();
    const char* const end = in + part.size();
    for (UErrorCode error = U_BUFFER_OVERFLOW_ERROR; error == U_BUFFER_OVERFLOW_ERROR;) {
      error = U_ZERO_ERROR;
      char* out = buffer.data();
      ucnv_convertEx(to_.get(), from_.get(), &out, buffer.data() + buffer.size(), &in, end,
                     pivot_.data(), &pivot_read_, &pivot_write_, pivot_.data() + pivot_.size(), 0,
                     static_cast<UBool>(flush), &error);
      text.append(buffer.data(), out);
    }
  };
  // Valid UTF-8 is only copied. ICU gets a split character's rest, and all from the first fault on.
  if (from_ && ucnv_getType(from_.get()) == UCNV_UTF8) {
    UErrorCode error = U_ZERO_ERROR;
    for (; !bytes.empty() && ucnv_toUCountPending(from_.get(), &error) > 0; bytes.remove_prefix(1))
      convert(bytes.substr(0, 1), false);
    const std::size_t valid = ValidUtf8Length(bytes);
    text.reserve(text.size() + bytes.size());
    text.append(bytes.data(), valid);
    bytes.remove_prefix(valid);
  }
  convert(bytes, is_last);
  return text;
}

bool Utf8Decoder::is_wide() const { return from_ && ucnv_getMinCharSize(from_.get()) > 1; }

void AppendUtf8(char32_t code, std::string& out) {
  const auto point = static_cast<UChar32>(code);
  icu::UnicodeString::fromUTF32(&point, 1).toUTF8String(out);
}

}  // namespace gpucompat
