#include "util/secrets.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"
#include "util/text.h"

namespace gpucompat {
namespace {

constexpr absl::string_view kMask = "***";

// One way in which secrets are written. Safe to share among threads.
class Rule {
 public:
  struct Source {
    // Every match holds one of these words, in lower case. Most texts hold none, and so most runs
    // compile no expression. One that ends in "$" counts only where no letter follows.
    absl::string_view hints;
    // The first group that takes part is the secret. No alternative may run on past another's
    // match and then fail, or the search would read that text again for each match.
    std::string finds;
    std::string keeps;  // Matches the whole of a find that is harmless.
  };

  explicit Rule(Source source) : source_(std::move(source)) {
    for (absl::string_view word : absl::StrSplit(source_.hints, ' ')) {
      const bool ends_word = absl::ConsumeSuffix(&word, "$");
      hints_.push_back({word, CharactersOf(word), ends_word});
    }
  }

  bool MayApply(absl::string_view lower_case, std::uint64_t characters) const {
    return std::ranges::any_of(hints_, [&](const Hint& hint) {
      return (hint.characters & ~characters) == 0 && hint.IsIn(lower_case);
    });
  }

  std::string Apply(absl::string_view text) const;

 private:
  struct Hint {
    bool IsIn(absl::string_view text) const {
      for (std::size_t at = 0; (at = text.find(word, at)) != absl::string_view::npos; ++at) {
        const absl::string_view rest = text.substr(at + word.size());
        if (!ends_word || rest.empty() || !absl::ascii_isalpha(static_cast<unsigned char>(rest[0])))
          return true;
      }
      return false;
    }
    absl::string_view word;
    std::uint64_t characters;
    bool ends_word;
  };

  Source source_;
  std::vector<Hint> hints_;
  mutable std::once_flag compile_once_;
  mutable std::optional<RE2> finds_;
  mutable std::optional<RE2> keeps_;
};

// What a script writes in place of a secret.
constexpr absl::string_view kReference =
    R"((?:\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\$\{\{[^}]*\}\}|\$\(.*|\{\w+\}|%[A-Z_]+%))";

// A value that is no secret, whatever its name: also a switch, a version or a tokenizer's mark.
bool IsHarmlessValue(re2::StringPiece value) {
  static const RE2 harmless(
      absl::StrCat(kReference, R"(|\*\*\*(?:\W.*)?|(?i:true|false|none|null|yes|no|on|off)|[01-])",
                   R"(|\d+(?:\.\d+)+(?:[a-z]+\d+)?|<[\w/|-]*>|\[[A-Z]+\]|\[\]|\{\})"),
      RE2::Latin1);
  return RE2::FullMatch(value, harmless);
}

std::string Rule::Apply(absl::string_view text) const {
  std::call_once(compile_once_, [this] {
    finds_.emplace(source_.finds, RE2::Latin1);
    keeps_.emplace(source_.keeps, RE2::Latin1);
  });
  const re2::StringPiece whole(text.data(), text.size());
  std::vector<re2::StringPiece> groups(
      static_cast<std::size_t>(finds_->NumberOfCapturingGroups() + 1));
  const auto offset = [&](const char* at) { return static_cast<std::size_t>(at - text.data()); };
  std::string masked;
  std::size_t copied = 0;
  for (std::size_t at = 0; finds_->Match(whole, at, text.size(), RE2::UNANCHORED, groups.data(),
                                         static_cast<int>(groups.size()));) {
    const re2::StringPiece secret = *std::find_if(
        groups.begin() + 1, groups.end(), [](re2::StringPiece group) { return !group.empty(); });
    at = offset(secret.end());
    if (RE2::FullMatch(groups[0], *keeps_) || IsHarmlessValue(secret)) continue;
    absl::StrAppend(&masked, text.substr(copied, offset(secret.begin()) - copied), kMask);
    copied = at;
  }
  return absl::StrCat(masked, text.substr(copied));
}

auto MakeRules() {
  using absl::StrCat;
  // The end of a secret's name. TOKENIZERS_PARALLELISM, max_tokens and --token-file have none.
  const absl::string_view name =
      R"((?:(?i:token|secret|passw(?:or)?d|passphrase|credentials?|[_-](?:pass|pwd|pat|auth))"
      R"(|(?:api|access|secret|private|account|auth|license|signing|encryption|master|client)"
      R"(|subscription)[_-]?key(?:_id|_base)?)(?:_?\d+)?)"
      R"(|(?:\b|_)(?:KEY|PASS)(?:_?\d+)?|(?:TOKEN|SECRET|PASSWORD|API_KEY)_[A-Z0-9_]+))";
  const absl::string_view name_hints = "token secret pass credential pwd _pat$ -pat$ auth key$";
  // In quotes, which JSON may have escaped and a cut may have left open; or else one word.
  const absl::string_view value =
      R"((?:\\"([^\s"\\,:)\]][^\n"\\]*)|"([^\s",:)\]](?:[^\n"\\]|\\.)*)|'([^\s',:)\]][^\n']*))"
      R"(|(\$\{\{ *[\w.]+ *\}\}|\$\{\w+\}\B|(?:[^\s"'`=][^\s"'`]*)?[^\s"'`\\=,;)\]}]=*)))";
  const std::string harmless_name_or_path = StrCat(
      R"(\w*_(?:FILE|PATH|DIR|URL|NAME|ID|TYPE|LIMIT|LEN|LENGTH|COUNT|SIZE|TTL|TIMEOUT)\W.*)",
      R"(|(?i:[\w-]*(?:pad|eos|bos|unk|max|min|num|per|page|next)_?token)\W.*)",
      R"(|[\w-]+\W*[\s=:'"](?:~|\.{0,2})/[a-z0-9_./-]*|(?i:\w*credentials?)\W*/\S*\.\w+)");
  const absl::string_view gap = R"((?:\\?["'],)?[ \t]+)";  // In a command, or a list of its words.

  return std::array{
      Rule({"-----begin", R"((?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END|$))"}),
      // A token may stand as the user, so that goes too. The second form has a bare slash in its
      // password. An image's digest also follows an "@".
      Rule({"@",
            R"((?:ssh)?://(?:((?:[^\s/"']|'[^\s/",)\]])+)|([^\s/:@"'\[]*:\d*[^\d\s/"'@][^\s@"']*)))"
            R"(@(?:sha256:)?)",
            StrCat(R"(.*@sha256:|ssh://[\w.-]+@|://(?:[\w.-]*:|)", kReference, ":)", kReference,
                   "@")}),
      // The text was cut before the "@": what follows the colon is no port.
      Rule({"://", R"((?:https?|ftp|postgres(?:ql)?)://([^\s/:@\[]+:\d*[a-zA-Z][^\s/@"']*)$)"}),
      // A parameter that signs the URL, or is as long as only a key is.
      Rule({"? &",
            R"([?&](?:amp;)?(?:(?i:[\w-]*(?:signature|token|secret|password|credential|hmac|key))"
            R"(|sig|code|auth|pwd|jwt|awsaccesskeyid)=([^\s&#"'<>]+)|[\w-]+=([\w%+/=.~-]{20,})))",
            R"(.(?:amp;)?(?:(?:sha\d+|md5|ref|rev|commit|version|subdirectory|egg|page_token)=.*)"
            R"(|(?:view|path|name|file|filename|q|query|terms?)=.*))"}),
      Rule({"/t/ hooks.slack.com",
            R"(/t/([a-z]{2}-[0-9a-f-]{36})|hooks\.slack\.com/services/([\w/]+))"}),
      Rule({"authorization bearer",
            R"((?i:authorization\\?["']?[ \t]*[:=][ \t]*\\?["']?)"
            R"((?:(?:basic|bearer|token|negotiate|api-?key) +)?)([^\s"'`\\]+))"
            R"(|\b[Bb]earer +([\w.~+/=-]{16,}))"}),
      Rule({"cookie", R"((?i:cookie)["']?: *["']?([\w.-]+=[^\n"']+))"}),
      Rule({name_hints, StrCat(R"([\w-]*)", name, R"((?:\\?["']\]?)?(?:=|[ \t]+=[ \t]*))", value),
            harmless_name_or_path}),
      // A colon also stands in sentences, where plain words follow it: "token: No such file".
      Rule({name_hints, StrCat(R"([\w-]*)", name, R"((?:\\?["'])?:[ \t]*)", value, "(?: [a-z])?"),
            StrCat(harmless_name_or_path,
                   R"(|[\w-]+: +(?:[A-Za-z][a-z]* [a-z]|/.*)|(?:token|credential): +[a-z]+)",
                   R"(|[\w-]+::.*)")}),
      Rule({name_hints,
            StrCat(R"((?:--|\b(?:ENV|setenv|config|set|--global) +)[\w.-]*)", name, gap, value),
            StrCat(R"(--(?:no|use|require|with|ask|skip)-.*|.*[ '"](?:--?[a-z][a-z-]*|is|or|and))",
                   R"(|.*[ '"](?:~|\.{0,2})/[a-z0-9_./-]*|\w+ +)", "(?:", harmless_name_or_path,
                   ")")}),
      // Commands that take a secret without naming it.
      Rule({"curl",
            StrCat(R"(\bcurl\b[^\n|;]*?[ '"](?:-u|--user))", gap, R"(["']?[^\s:"']*:([^\s"']+))")}),
      Rule({"login sshpass", StrCat(R"(\b(?:login|sshpass)\b[^\n|;&]*?[ '"]-p)", gap, value)}),
      Rule({"login", R"(\bwandb login (?:--\w+ )*(\w{20,})|\blogin \S+ password (\S+))"}),
      // Tokens of known shapes.
      Rule({"eyj", R"((eyJ[\w-]{8,}\.eyJ[\w.-]{8,}))"}),
      Rule({"hf_ ghp_ gho_ ghu_ ghs_ ghr_ _pat_ glpat- sk- akia asia xox aiza ya29. pypi-ag npm_ "
            "nvapi- wandb_v1_ gpucompat-",
            R"(((?:hf|gh[pousr]|npm)_[A-Za-z0-9]{30,}|(?:github_pat_|dckr_pat_|wandb_v1_|glpat-)"
            R"(|nvapi-|xox[abeprs]-|AIza|ya29\.|pypi-Ag|\bsk-(?:proj|ant|svcacct)-)[\w-]{20,})"
            R"(|\bsk-[A-Za-z0-9]{32,}|\bA[KS]IA[A-Z0-9]{16}\b)"
            R"(|gpucompat-(?:enrol|host|read)-[0-9a-f]{16,}))"}),
  };
}

}  // namespace

std::string MaskSecrets(absl::string_view text) {
  static const auto& rules = *new auto(MakeRules());
  const std::string lower_case = absl::AsciiStrToLower(text);
  std::string masked(text);
  const std::uint64_t characters = CharactersOf(lower_case);
  for (const Rule& rule : rules) {
    if (rule.MayApply(lower_case, characters)) masked = rule.Apply(masked);
  }
  return masked;
}

}  // namespace gpucompat
