#include "matrix/spec/terms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "matrix/spec/requirement.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

constexpr std::array<absl::string_view, 15> kHostNames = {
    "cuda", "cudnn", "tensorrt", "driver", "gpu",     "python", "glibc",   "os",
    "arch", "image", "instance", "module", "runtime", "gcc",    "platform"};
constexpr std::array<std::pair<absl::string_view, Os>, 5> kOsNames = {{{"linux", Os::kLinux},
                                                                       {"windows", Os::kWindows},
                                                                       {"wsl", Os::kWsl},
                                                                       {"win", Os::kWindows},
                                                                       {"wsl2", Os::kWsl}}};
constexpr std::array<std::pair<absl::string_view, Arch>, 6> kArchNames = {
    {{"x86_64", Arch::kX86_64},
     {"aarch64", Arch::kAarch64},
     {"amd64", Arch::kX86_64},
     {"x86-64", Arch::kX86_64},
     {"x64", Arch::kX86_64},
     {"arm64", Arch::kAarch64}}};

constexpr std::array<std::pair<absl::string_view, ContainerRuntime>, 2> kRuntimeNames = {
    {{"cdi", ContainerRuntime::kCdi}, {"legacy", ContainerRuntime::kLegacy}}};

bool IsWordOf(absl::string_view text, absl::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return absl::ascii_isalnum(static_cast<unsigned char>(letter)) ||
           absl::StrContains(punctuation, letter);
  });
}

// Without the blanks and quotes, straight or curly, that pasting leaves around a value.
absl::string_view Unwrapped(absl::string_view text) {
  const auto is_plain = [](char end) { return end > '\'' && end < '\x7f'; };
  if (!text.empty() && is_plain(text.front()) && is_plain(text.back())) return text;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = absl::StripAsciiWhitespace(text);
    for (const absl::string_view mark : {"\"", "'", "“", "”", "‘", "’", "\u00a0", "\ufeff"}) {
      text = absl::StripSuffix(absl::StripPrefix(text, mark), mark);
    }
  }
  return text;
}

absl::Status Expected(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what));
}

absl::Status GivenTwice(absl::string_view name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is given twice, with different values"));
}

template <typename T>
absl::Status SetOnce(absl::string_view name, const std::optional<T>& value,
                     absl::string_view expected, std::optional<T>& part) {
  if (!value) return Expected(expected);
  if (part && *part != *value) return GivenTwice(name);
  part = value;
  return absl::OkStatus();
}

template <typename T, std::size_t kSize>
std::optional<T> Choose(const std::array<std::pair<absl::string_view, T>, kSize>& names,
                        absl::string_view text) {
  for (const auto& [name, value] : names) {
    if (absl::EqualsIgnoreCase(name, text)) return value;
  }
  return std::nullopt;
}

// Ranges of one name add up, and give way to a version within them.
absl::Status AddPackage(PackageTerm package, Stack& stack) {
  const auto earlier = std::ranges::find(stack.packages, package.name, &PackageTerm::name);
  if (earlier == stack.packages.end()) {
    stack.packages.push_back(std::move(package));
    return absl::OkStatus();
  }
  if (earlier->range && !package.range) std::swap(*earlier, package);
  if (!package.range) {
    if (earlier->version != package.version || earlier->local != package.local)
      return GivenTwice(package.name);
  } else if (!earlier->range) {
    if (!package.range->Contains(earlier->version)) return GivenTwice(package.name);
  } else if (earlier->range->is_any()) {
    earlier->range = package.range;
  } else if (!package.range->is_any() && package.range != earlier->range) {
    earlier->range = Specifier::Parse(earlier->range->text() + "," + package.range->text());
  }
  return absl::OkStatus();
}

absl::Status AddRelease(const std::string& name, absl::string_view value, Stack& stack) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(value, absl::MaxSplits('+', 1));
  absl::string_view number = parts.first;
  // A wildcard means what the short version means.
  for (const absl::string_view mark : {".*", ".x"}) number = number.substr(0, number.find(mark));
  const std::optional<Version> version = Version::Parse(number);
  if (!version || (absl::StrContains(value, '+') && !IsWordOf(parts.second, "._-"))) {
    return Expected(absl::StrCat("a version such as 2.11, 2.2.0rc2 or 2.1.0+cu118",
                                 FrameworkOf(name).empty()
                                     ? "; what is not a package is named " +
                                           JoinWords({kHostNames.begin(), kHostNames.end()}, "or")
                                     : ""));
  }
  return AddPackage({name, *version, absl::AsciiStrToLower(parts.second)}, stack);
}

absl::Status AddValue(const std::string& name, absl::string_view value, Stack& stack) {
  if (value.empty()) return Expected("a value after \"=\"");
  if (Printable(value) != value)
    return Expected("one line of printable text, without a password or token");
  if (IsPackageName(name)) return AddRelease(name, value, stack);
  if (name == "glibc")
    return SetOnce(name, Version::Parse(value), "a release such as 2.28", stack.glibc);
  if (name == "gcc") return SetOnce(name, Version::Parse(value), "a release such as 13", stack.gcc);
  if (name == "platform") {
    const std::string lower = absl::AsciiStrToLower(value);
    if (!IsWordOf(lower, ".:_-")) return Expected("a platform such as eks or gpu-operator:25.10");
    if (!stack.node_image.empty() && stack.node_image != lower) return GivenTwice(name);
    stack.node_image = lower;
    return absl::OkStatus();
  }
  if (name == "cuda")
    return SetOnce(name, ParseCuda(value), "a CUDA release such as 11.8 or cu118", stack.cuda);
  if (name == "cudnn")
    return SetOnce(name, ParseCudnn(value), "a cuDNN release such as 8.6 or 8801", stack.cudnn);
  if (name == "tensorrt")
    return SetOnce(name, Version::Parse(value), "a release such as 8.6.1", stack.tensorrt);
  if (name == "driver") {
    return SetOnce(name, ParseDriver(value),
                   "nvidia-smi's Driver Version, such as 535.104.05 or R535", stack.driver);
  }
  if (name == "python")
    return SetOnce(name, ParsePython(value), "a version such as 3.10 or py310", stack.python);
  if (name == "os")
    return SetOnce(name, Choose(kOsNames, value), "linux, windows or wsl", stack.os);
  if (name == "arch")
    return SetOnce(name, Choose(kArchNames, value), "x86_64 or aarch64", stack.arch);
  if (name == "runtime")
    return SetOnce(name, Choose(kRuntimeNames, value), "cdi or legacy", stack.runtime);
  if (name == "image") {
    if (!IsWordOf(value, "./:_-@+<>{}$"))
      return Expected("an image such as nvidia/cuda:11.8.0-devel-ubuntu22.04");
    if (!stack.image.empty() && stack.image != value) return GivenTwice(name);
    stack.image = std::string(value);
    return absl::OkStatus();
  }
  std::vector<std::string>& list = name == "gpu"        ? stack.gpus
                                   : name == "instance" ? stack.instances
                                                        : stack.modules;
  if (std::ranges::count(list, value) == 0) list.emplace_back(value);
  return absl::OkStatus();
}

absl::Status AddNameAndValue(absl::string_view term, Stack& stack) {
  if (term.size() > kMaxTermBytes)
    return Expected(absl::StrCat("at most ", kMaxTermBytes, " bytes"));
  const absl::string_view written = term.substr(0, term.find_first_of("=<>~!"));
  ASSIGN_OR_RETURN(const std::string name, CanonicalTermName(written));
  const absl::string_view rest = Unwrapped(term.substr(written.size()));
  const bool is_range = !absl::StartsWith(rest, "=") || absl::StrContains(rest, ',');
  if (!rest.empty() && rest[0] == '=' && !(is_range && IsPackageName(name))) {
    const absl::string_view value = term.substr(written.size() + 1);
    return AddValue(name, Unwrapped(absl::StripPrefix(value, "=")), stack);
  }
  if (!IsPackageName(name)) {
    return Expected(rest.empty()
                        ? absl::StrCat(name, "=VALUE")
                        : "one version, not a range; `gpucompat solve` lists those that work");
  }
  const std::optional<Specifier> range = Specifier::Parse(absl::StrReplaceAll(rest, {{" ", ""}}));
  if (!range || !range->local().empty()) return Expected("a range such as >=2.4,<2.8");
  return AddPackage({.name = name, .range = range}, stack);
}

}  // namespace

bool IsPackageName(absl::string_view name) { return std::ranges::count(kHostNames, name) == 0; }

absl::Status CheckNearMiss(absl::string_view name, const std::vector<std::string>& known) {
  constexpr std::size_t kShortName = 5;  // Two letters make another word of it.
  if (std::ranges::count(known, name) > 0 || IsOfKind(name, NameKind::kGpu) ||
      IsOfKind(name, NameKind::kOptional))
    return absl::OkStatus();
  std::string closest = ClosestWord(name, known, 2);
  if (name.size() <= kShortName && !std::ranges::is_permutation(name, closest))
    closest = ClosestWord(name, known, 1);
  if (closest.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("unknown name \"", name, "\"; did you mean ", closest, "?"));
}

absl::StatusOr<std::string> CanonicalTermName(absl::string_view name) {
  std::string written = absl::StrReplaceAll(CanonicalName(Unwrapped(name)), {{" ", ""}});
  if (written == "py") return "python";
  if (!IsPackageName(written)) return written;
  const absl::string_view base = WithoutExtras(written);
  const absl::string_view extras = absl::string_view(written).substr(base.size());
  const bool are_extras = extras.empty() || (extras.back() == ']' &&
                                             IsWordOf(extras.substr(1, extras.size() - 2), "-,"));
  if (written.size() > kMaxTermBytes || !IsWordOf(base, "-") || !IsPackageName(base) ||
      !absl::ascii_isalpha(static_cast<unsigned char>(base[0])) || !are_extras) {
    return absl::InvalidArgumentError(absl::StrCat(
        "unknown name \"", Printable(name.substr(0, 80)), "\"; name a package, ",
        JoinWords({kHostNames.begin(), kHostNames.end()}, "or"), ", and quote a term with spaces"));
  }
  std::string canonical = WithoutAlias(written);
  if (FrameworkOf(canonical).empty()) {
    std::vector<std::string> known = FrameworkPackages();
    for (const absl::string_view host : kHostNames) known.emplace_back(host);
    RETURN_IF_ERROR(CheckNearMiss(base, known));
  }
  return canonical;
}

absl::Status AddTerm(absl::string_view term, Stack& stack) {
  absl::Status status = AddNameAndValue(term, stack);
  if (status.ok()) return status;
  return Annotate(status, absl::StrCat("term \"", Printable(term.substr(0, 120)), "\""));
}

absl::StatusOr<Stack> ParseStack(const std::vector<std::string>& terms) {
  if (terms.size() > kMaxTerms) {
    return absl::InvalidArgumentError(
        absl::StrCat(terms.size(), " terms are more than the limit of ", kMaxTerms));
  }
  Stack stack;
  for (const std::string& term : terms) RETURN_IF_ERROR(AddTerm(term, stack));
  return stack;
}

std::string ToTerm(const PackageTerm& package) {
  if (package.range) return package.name + package.range->text();
  return absl::StrCat(package.name, "=", package.version.ToString(),
                      package.local.empty() ? "" : "+", package.local);
}

std::vector<std::string> ToTerms(const Stack& stack) {
  std::vector<std::string> terms;
  const auto add = [&](absl::string_view name, absl::string_view value) {
    terms.push_back(absl::StrCat(name, "=", value));
  };
  terms.reserve(stack.packages.size() + 6);
  for (const PackageTerm& package : stack.packages) terms.push_back(ToTerm(package));
  if (stack.python) add("python", stack.python->ToString());
  if (stack.glibc) add("glibc", stack.glibc->ToString());
  if (stack.gcc) add("gcc", stack.gcc->ToString());
  if (!stack.image.empty()) add("image", stack.image);
  for (const std::string& module : stack.modules) add("module", module);
  if (stack.cuda) add("cuda", stack.cuda->ToString());
  if (stack.cudnn) add("cudnn", stack.cudnn->ToString());
  if (stack.tensorrt) add("tensorrt", stack.tensorrt->ToString());
  if (stack.driver) add("driver", stack.driver->ToString());
  if (!stack.node_image.empty()) add("platform", stack.node_image);
  for (const std::string& gpu : stack.gpus) add("gpu", gpu);
  for (const std::string& instance : stack.instances) add("instance", instance);
  if (stack.os) add("os", OsName(*stack.os));
  if (stack.arch) add("arch", ArchName(*stack.arch));
  if (stack.runtime) add("runtime", RuntimeName(*stack.runtime));
  return terms;
}

Stack OnlyFrameworks(Stack stack) {
  std::erase_if(stack.packages, [](const PackageTerm& term) {
    return term.range || FrameworkOf(term.name).empty();
  });
  return stack;
}

Stack WithoutHost(Stack stack) {
  stack.driver.reset();
  stack.node_image.clear();
  stack.gpus = stack.instances = {};
  return stack;
}

Stack WithPackage(Stack stack, PackageTerm package) {
  const auto same_project = [&](const PackageTerm& other) {
    return ProjectOf(other.name) == ProjectOf(package.name);
  };
  const auto position = std::ranges::find_if(stack.packages, same_project) - stack.packages.begin();
  std::erase_if(stack.packages, same_project);
  stack.packages.insert(stack.packages.begin() + position, std::move(package));
  return stack;
}

absl::string_view RuntimeName(ContainerRuntime runtime) {
  return kRuntimeNames[static_cast<std::size_t>(runtime)].first;
}
absl::string_view OsName(Os os) { return kOsNames[static_cast<std::size_t>(os)].first; }
absl::string_view ArchName(Arch arch) { return kArchNames[static_cast<std::size_t>(arch)].first; }

}  // namespace gpucompat
