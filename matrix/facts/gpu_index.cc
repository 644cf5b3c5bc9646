#include "matrix/facts/gpu_index.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "util/text.h"

namespace gpucompat {
namespace {

using NameWords = std::vector<std::string>;

// Leading words that people leave out, in the order in which they stand.
constexpr std::array<absl::string_view, 9> kBrandWords = {
    "nvidia", "corporation", "geforce", "tesla", "quadro", "grid", "rtx", "gtx", "gt"};
// NameWords after a board's name that tell its form, memory or partition, but not its chip.
// Kubernetes' labels add "SHARED" for time slicing, and "MIG-INVALID".
constexpr std::array<absl::string_view, 31> kFormWords = {
    "sxm",      "pcie",   "pci",  "nvl",    "nvlink", "hbm",        "gb",      "g",
    "gib",      "laptop", "gpu",  "with",   "max",    "q",          "design",  "mobile",
    "notebook", "mig",    "dgxs", "fhhl",   "ls",     "generation", "edition", "workstation",
    "server",   "lhr",    "oem",  "tensor", "shared", "invalid",    "me"};

// Lower-case runs of letters and digits. Brackets and all after them are remarks, such as a UUID.
NameWords SplitWords(absl::string_view name) {
  NameWords words(1);
  for (const char letter : name.substr(0, name.find('('))) {
    if (absl::ascii_isalnum(static_cast<unsigned char>(letter))) {
      words.back() += absl::ascii_tolower(static_cast<unsigned char>(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::string RunTogether(absl::string_view name) {
  std::string key = absl::AsciiStrToLower(name.substr(0, name.find('(')));
  std::erase_if(key, [](unsigned char letter) { return !absl::ascii_isalnum(letter); });
  return key;
}

// The name run together, then without each of its leading brand words in turn.
NameWords KeysOf(absl::string_view name) {
  NameWords keys = {RunTogether(name)};
  for (const absl::string_view brand : kBrandWords) {
    absl::string_view rest = keys.back();
    if (absl::ConsumePrefix(&rest, brand) && !rest.empty()) keys.emplace_back(rest);
  }
  return keys;
}

// Whether `word` is a form word, a size ("80gb", "hbm3e"), or a virtual GPU's profile ("8q").
bool IsFormWord(absl::string_view word, bool after_another) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto* letters = std::ranges::find_if_not(word, is_digit);
  const absl::string_view stem(
      letters, static_cast<std::size_t>(std::find_if(letters, word.end(), is_digit) - letters));
  const bool profile = letters != word.begin() && letters - word.begin() <= 2 && stem.size() == 1;
  return profile || (after_another && (stem.empty() || stem == "core" || stem == "e")) ||
         std::ranges::count(kFormWords, stem) > 0;
}

std::string InstanceKey(absl::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return std::string(absl::StripPrefix(absl::StripPrefix(lower, "ml."), "standard_"));
}

}  // namespace

std::string Gpu::Label() const {
  if (name.empty()) return absl::StrCat("a GPU of compute capability ", capability.ToString());
  return absl::StrCat("the ", name, " (", capability.ToString(), ")");
}

GpuIndex::GpuIndex(const FactList& facts) : facts_(&facts) {
  std::map<Version, Gpu> capabilities;
  for (const FactRef fact : facts.Of(v1::Fact::kGpu)) {
    const Version capability = VersionCell(fact->gpu().capability());
    capabilities.try_emplace(capability, Gpu{.capability = capability});
  }
  for (const FactRef fact : facts.Of(v1::Fact::kArchitecture)) {
    const v1::Architecture& row = fact->architecture();
    const VersionRange range = RangeCell(row.capabilities());
    for (auto& [capability, gpu] : capabilities) {
      if (!gpu.architecture.empty() || !range.Contains(capability)) continue;
      gpu.architecture = row.name();
      gpu.first_driver = OptionalVersionCell(row.first_driver(), fact);
      gpu.last_driver = OptionalVersionCell(row.last_driver(), fact);
      gpu.runs_under_wsl = {row.wsl(), fact};
      gpu.open_modules_only = !row.kernel_modules().empty();
    }
  }
  for (const auto& [capability, gpu] : capabilities) by_capability_.push_back(gpu);

  boards_.reserve(facts.Of(v1::Fact::kGpu).size());  // by_name_ points into it.
  for (const FactRef fact : facts.Of(v1::Fact::kGpu)) {
    const v1::Gpu& row = fact->gpu();
    Gpu& board = boards_.emplace_back(capabilities.at(VersionCell(row.capability())));
    board.name = row.name();
    board.brand = row.brand();
    board.fact = fact;
    if (!row.arch().empty()) board.arch = ArchCell(row.arch());
    board.open_modules_only |= !row.kernel_modules().empty();
    if (!row.first_driver().empty())
      board.first_driver = OptionalVersionCell(row.first_driver(), fact);
    const auto add_name = [&](const std::string& name) {
      for (const std::string& key : KeysOf(name)) {
        std::vector<const Gpu*>& named = by_name_[key];
        if (named.empty() || named.back() != &board) named.push_back(&board);
      }
    };
    add_name(row.name());
    for (const std::string& alias : row.aliases()) add_name(alias);
  }

  for (const Gpu& board : boards_) {
    Gpu& best = capabilities.at(board.capability);
    best.brand = std::string(kDataCentreBrand);
    if (best.first_driver && board.first_driver &&
        board.first_driver->value < best.first_driver->value) {
      best.first_driver = board.first_driver;
    }
  }
  for (const auto& [capability, gpu] : capabilities) best_cases_.push_back(gpu);
  for (const Gpu& best : best_cases_) {
    if (std::ranges::any_of(boards_, [&](const Gpu& board) {
          return board.capability == best.capability && !board.is_jetson();
        })) {
      discrete_.push_back({.board = &best});
    }
  }

  for (const FactRef fact : facts.Of(v1::Fact::kInstance)) {
    const v1::Instance& row = fact->instance();
    Instance instance{row.cloud(), row.name(), row.gpu(), row.gpu_count(), fact};
    for (const Gpu* board : Find(row.gpu())) {
      Gpu& own = instance.boards.emplace_back(*board);
      if (!row.first_driver().empty())
        own.first_driver = OptionalVersionCell(row.first_driver(), fact);
    }
    instances_.try_emplace(InstanceKey(row.name()), std::move(instance));
  }
}

const std::vector<Hardware>& GpuIndex::offered() const {
  return offered_.Get([this] {
    std::vector<Hardware> all;
    std::set<absl::string_view> rented;
    for (const auto& [name, instance] : instances_) {
      for (const Gpu& board : instance.boards) rented.insert(board.name);
      if (instance.gpu_count > 0 && !instance.boards.empty())
        all.push_back({&instance, nullptr, true});
    }
    for (const Gpu& board : boards_) {
      if (board.brand == kDataCentreBrand)
        all.push_back({nullptr, &board, rented.contains(board.name)});
    }
    std::ranges::stable_sort(all, {}, [](const Hardware& one) {
      return one.instance == nullptr
                 ? std::tuple(!one.is_rented, 0U, one.board->name.size())
                 : std::tuple(false, one.instance->gpu_count, one.instance->name.size());
    });
    std::set<std::tuple<std::string, Version, SourcedVersion>> kinds;
    std::erase_if(all, [&](const Hardware& one) {
      const Gpu& gpu = one.gpu();
      return gpu.arch == Arch::kAarch64 ||
             !kinds
                  .emplace(one.instance == nullptr ? "" : one.instance->cloud, gpu.capability,
                           gpu.first_driver)
                  .second;
    });
    return all;
  });
}

std::vector<const Gpu*> GpuIndex::Find(absl::string_view name) const {
  if (const std::optional<Version> capability = ParseCapability(name)) {
    const auto found = std::ranges::find(by_capability_, *capability, &Gpu::capability);
    if (found == by_capability_.end()) return {};
    return {&*found};
  }
  // lspci writes the chip first and the product in square brackets.
  if (const std::size_t bracket = name.rfind('['); bracket != absl::string_view::npos) {
    name.remove_prefix(bracket + 1);
  }
  if (const auto found = by_name_.find(RunTogether(name)); found != by_name_.end())
    return found->second;
  const NameWords words = SplitWords(name);
  std::size_t shortest = words.size();
  for (std::size_t start = words.size(); start-- > 1;) {
    bool only_form = true;
    for (std::size_t i = start; i < words.size(); ++i) only_form &= IsFormWord(words[i], i > start);
    if (only_form) shortest = start;
  }
  for (std::size_t count = words.size(); count >= std::max<std::size_t>(shortest, 1); --count) {
    const NameWords keys = KeysOf(
        absl::StrJoin(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(count), ""));
    for (const std::string& key : keys) {
      if (const auto found = by_name_.find(key); found != by_name_.end()) return found->second;
      // A product line that was written must match: "GTX 3090" is no board, not an RTX 3090.
      if (absl::StartsWith(key, "gt")) break;
    }
  }
  return {};
}

const Gpu* GpuIndex::TiedToArch(const Stack& stack) const {
  for (const std::string& name : stack.gpus) {
    const std::vector<const Gpu*> boards = Find(name);
    if (!boards.empty() &&
        std::ranges::all_of(boards, [](const Gpu* gpu) { return gpu->arch.has_value(); }))
      return boards.front();
  }
  for (const std::string& name : stack.instances) {
    const Instance* instance = FindInstance(name);
    if (instance != nullptr && !instance->boards.empty() && instance->boards.front().arch)
      return &instance->boards.front();
  }
  return nullptr;
}

std::vector<std::string> GpuIndex::NamesOfPciDevice(absl::string_view id) const {
  std::set<std::string> names;
  for (const FactRef fact : facts_->Of(v1::Fact::kGpuChip)) {
    if (absl::EqualsIgnoreCase(fact->gpu_chip().pci_id(), absl::StripPrefix(id, "0x"))) {
      names.insert(fact->gpu_chip().name());
    }
  }
  return {names.begin(), names.end()};
}

std::string GpuIndex::ClosestName(absl::string_view name) const {
  NameWords keys;
  keys.reserve(by_name_.size());
  for (const auto& [key, boards] : by_name_) keys.push_back(key);
  std::ranges::sort(keys);
  const std::string closest = ClosestWord(RunTogether(name), keys);
  return closest.empty() ? "" : by_name_.at(closest).front()->name;
}

const Instance* GpuIndex::FindInstance(absl::string_view name) const {
  const auto found = instances_.find(InstanceKey(name));
  return found == instances_.end() ? nullptr : &found->second;
}

}  // namespace gpucompat
