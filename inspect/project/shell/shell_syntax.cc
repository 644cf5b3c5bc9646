#include "inspect/project/shell/shell_syntax.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

namespace gpucompat {
namespace {

constexpr int kMaxQuoteDepth = 16;
// A variable can be doubled on every line. Past this, a word's references stay unresolved.
constexpr std::size_t kMaxValueBytes = std::size_t{1} << 16U;

// Just past the quoted or bracketed part that starts at `start`, or past one character.
std::size_t PastPart(absl::string_view text, std::size_t start, int depth = 0) {
  const char first = text[start];
  if (first == '\\') return std::min(start + 2, text.size());
  const char second = start + 1 < text.size() ? text[start + 1] : '\0';
  const bool bracket = first == '$' && (second == '(' || second == '{');
  const bool group = first == '(' && depth > 0;
  if ((!bracket && !group && !absl::StrContains("'\"`", first)) || depth > kMaxQuoteDepth) {
    return start + 1;
  }
  const char close = group || (bracket && second == '(') ? ')' : bracket ? '}' : first;
  std::size_t at = start + (bracket ? 2 : 1);
  while (at < text.size() && text[at] != close) {
    const bool plain = first == '\'' || (first == '"' && text[at] != '$' && text[at] != '\\') ||
                       (text[at] == '(' && close != ')');
    at = plain ? at + 1 : PastPart(text, at, depth + 1);
  }
  return std::min(at + 1, text.size());
}

class Tokenizer {
 public:
  explicit Tokenizer(const SourceText& source) : source_(source), text_(source.text) {}

  std::vector<ShellToken> Run() && {
    while (at_ < text_.size()) {
      const char letter = text_[at_];
      if (letter == ' ' || letter == '\t' || letter == kSoftBreak) {
        Take(at_ + 1);
      } else if (text_.substr(at_, 2) == "\\\n") {
        Take(at_ + 2);
      } else if (letter == '#') {
        Take(std::min(text_.find('\n', at_), text_.size()));
      } else if (!TakeOperator()) {
        TakeWord();
      }
    }
    return std::move(tokens_);
  }

 private:
  absl::string_view Take(std::size_t end) {
    const absl::string_view part = text_.substr(at_, end - at_);
    lines_down_ += static_cast<int>(std::ranges::count(part, '\n'));
    lines_down_ += static_cast<int>(std::ranges::count(part, kSoftBreak));
    at_ = end;
    return part;
  }

  bool TakeOperator() {
    static const LazyRE2 kOperator = {R"(\d?(<<<|<<-?|>>|>&|<&|[<>])|(&&|\|\||;;|&>>?|[;|&()\n]))"};
    re2::StringPiece rest(text_.data() + at_, text_.size() - at_);
    std::string redirection;
    std::string other;
    if (!RE2::Consume(&rest, *kOperator, &redirection, &other)) return false;
    if (redirection == "<<" || redirection == "<<-") {
      redirection = "<<";
      awaiting_.push_back(tokens_.size());
    }
    // What is sent to standard error is no file's content.
    if (text_[at_] == '2') redirection = ">&";
    tokens_.push_back({redirection + other, true, source_.At(lines_down_)});
    Take(text_.size() - rest.size());
    if (other == "\n") TakeDocuments();
    return true;
  }

  void TakeDocuments() {
    for (const std::size_t index : std::exchange(awaiting_, {})) {
      if (index + 1 >= tokens_.size()) continue;
      const std::string end = ExpandWord(tokens_[index + 1].text, {});
      SourceText document{"", source_.At(lines_down_)};
      while (at_ < text_.size()) {
        const absl::string_view line = Take(std::min(text_.find('\n', at_), text_.size() - 1) + 1);
        if (absl::StripAsciiWhitespace(line) == end) break;
        absl::StrAppend(&document.text, line);
      }
      tokens_[index].document = std::move(document);
    }
  }

  void TakeWord() {
    std::size_t end = at_;
    while (end < text_.size() && !absl::StrContains(" \t\n;&|<>()", text_[end])) {
      // An array's value stays with its name.
      const bool array = text_.substr(end, 2) == "=(";
      end = array ? PastPart(text_, end + 1, 1) : PastPart(text_, end);
    }
    const Place place = source_.At(lines_down_);
    const absl::string_view word = Take(std::max(end, at_ + 1));
    tokens_.push_back(
        {absl::StrReplaceAll(word, {{"\\\n", ""}, {{&kSoftBreak, 1}, ""}}), false, place});
  }

  const SourceText& source_;
  absl::string_view text_;
  std::size_t at_ = 0;
  int lines_down_ = 0;
  std::vector<ShellToken> tokens_;
  std::vector<std::size_t> awaiting_;
};

// ${NAME#pattern}, with `mark` one of "#", "##", "%" and "%%".
std::string Trimmed(const std::string& value, const std::string& mark, const std::string& pattern) {
  constexpr std::size_t kLongest = 1024;
  if (value.size() > kLongest) return value;
  for (std::size_t step = 0; step <= value.size(); ++step) {
    const std::size_t length = mark.size() == 1 ? step : value.size() - step;
    const std::size_t kept = value.size() - length;
    const std::string cut = mark[0] == '#' ? value.substr(0, length) : value.substr(kept);
    if (fnmatch(pattern.c_str(), cut.c_str(), 0) == 0) {
      return value.substr(mark[0] == '#' ? length : 0, kept);
    }
  }
  return value;
}

class Expander {
 public:
  enum class Mode : std::uint8_t { kFields, kWord, kDocument };
  Expander(const ShellVariables& variables, Mode mode, int depth)
      : variables_(variables), mode_(mode), depth_(depth), quoted_(mode == Mode::kDocument) {}

  std::vector<std::string> Run(absl::string_view word) && {
    for (std::size_t at = 0; at < word.size();) at = Step(word, at);
    if (started_ || !field_.empty() || mode_ != Mode::kFields) fields_.push_back(field_);
    return std::move(fields_);
  }

 private:
  std::size_t Step(absl::string_view word, std::size_t at) {
    const char letter = word[at];
    std::size_t end = at + 1;
    if (letter == '"' && mode_ != Mode::kDocument) {
      quoted_ = !quoted_;
      started_ = true;
    } else if (letter == '\'' && !quoted_) {
      end = PastPart(word, at);
      absl::StrAppend(&field_, word.substr(at + 1, std::max(end - at, std::size_t{2}) - 2));
      started_ = true;
    } else if (letter == '\\' && end < word.size()) {
      if (quoted_ && !absl::StrContains("\"\\$`", word[end])) field_ += letter;
      field_ += word[end++];
    } else if (letter == '`') {
      end = PastPart(word, at);
      absl::StrAppend(&field_, "$(", word.substr(at + 1, end - at - 1), ")");
    } else if (letter == '$') {
      end = PastPart(word, at);
      while (word[end - 1] != '}' && word[end - 1] != ')' && end < word.size() &&
             (absl::ascii_isalnum(static_cast<unsigned char>(word[end])) || word[end] == '_')) {
        ++end;
      }
      AddValue(std::string(word.substr(at, end - at)));
    } else {
      field_ += letter;
    }
    return end;
  }

  void AddValue(const std::string& reference) {
    const bool has_room = expanded_bytes_ <= kMaxValueBytes;
    const std::optional<std::string> value = has_room ? ValueOf(reference) : std::nullopt;
    if (value) expanded_bytes_ += value->size();
    const bool splits = mode_ == Mode::kFields && (!quoted_ || absl::StrContains(reference, "[@]"));
    if (!value || !splits) return absl::StrAppend(&field_, value.value_or(reference));
    for (const char letter : *value) {
      if (!absl::ascii_isspace(static_cast<unsigned char>(letter))) {
        field_ += letter;
      } else if (!field_.empty()) {
        fields_.push_back(std::exchange(field_, ""));
      }
    }
  }

  std::optional<std::string> ValueOf(const std::string& reference) const {
    static const LazyRE2 kPlain = {R"(\$(\w+))"};
    static const LazyRE2 kBraced = {R"((?s)\$\{(\w+)(?:\[@\])?(:?[-=+?]|##?|%%?|//?|)(.*)\})"};
    std::string name = reference;  // Commands such as $(pwd) may be given as variables.
    std::string mark;
    std::string operand;
    if (!RE2::FullMatch(reference, *kPlain, &name)) {
      RE2::FullMatch(reference, *kBraced, &name, &mark, &operand);
    }
    if (depth_ > kMaxQuoteDepth || (mark.empty() && !operand.empty())) return std::nullopt;
    if (!operand.empty()) operand = Expander(variables_, Mode::kWord, depth_ + 1).Run(operand)[0];
    const auto found = variables_.find(name);
    const bool is_set =
        found != variables_.end() && !(absl::StartsWith(mark, ":") && found->second.text.empty());
    if (absl::EndsWith(mark, "+")) return is_set ? operand : "";
    if (!is_set && (absl::EndsWith(mark, "-") || absl::EndsWith(mark, "="))) return operand;
    if (!is_set) return std::nullopt;
    std::string value = found->second.text;
    if (absl::StartsWith(mark, "#") || absl::StartsWith(mark, "%")) {
      return Trimmed(value, mark, operand);
    }
    const std::pair<std::string, std::string> swap =
        absl::StrSplit(operand, absl::MaxSplits('/', 1));
    if (swap.first.empty() || value.size() * swap.second.size() > kMaxValueBytes) return value;
    if (mark == "//") return absl::StrReplaceAll(value, {swap});
    const std::size_t at = value.find(swap.first);
    if (mark == "/" && at != std::string::npos) value.replace(at, swap.first.size(), swap.second);
    return value;
  }

  const ShellVariables& variables_;
  Mode mode_;
  int depth_;
  bool quoted_;
  bool started_ = false;
  std::size_t expanded_bytes_ = 0;
  std::string field_;
  std::vector<std::string> fields_;
};

}  // namespace

std::vector<ShellToken> Tokenize(const SourceText& source) { return Tokenizer(source).Run(); }

std::vector<std::string> ExpandFields(const std::string& word, const ShellVariables& variables) {
  return Expander(variables, Expander::Mode::kFields, 0).Run(word);
}

std::string ExpandWord(const std::string& word, const ShellVariables& variables) {
  return Expander(variables, Expander::Mode::kWord, 0).Run(word)[0];
}

std::string ExpandDocument(const std::string& text, const ShellVariables& variables) {
  return Expander(variables, Expander::Mode::kDocument, 0).Run(text)[0];
}

}  // namespace gpucompat
