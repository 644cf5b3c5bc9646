#include "inspect/project/formats/dockerfile.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "inspect/project/conventions.h"
#include "inspect/project/formats/ignore_file.h"
#include "inspect/project/shell/command_words.h"
#include "inspect/project/shell/shell.h"
#include "matrix/facts/fact_list.h"
#include "matrix/spec/terms.h"
#include "re2/re2.h"
#include "util/marks.h"
#include "util/status.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxStages = 200;
constexpr std::size_t kMaxBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxLines = 20'000;

struct Stage {
  std::string name;
  Shell shell;
  // Variables that last only for the build, each with the value that ENV gave it before.
  std::map<std::string, std::optional<Mention>> arguments;
  std::vector<Instruction> start;            // ENTRYPOINT and CMD.
  std::vector<const Instruction*> triggers;  // For the stages that start from it.
};

// The words of an instruction other than RUN, still with their quotes.
std::vector<Mention> RawWords(const SourceText& text) {
  static const LazyRE2 kWord = {
      R"([\s\x01]*((?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^}]*\}|[^\s])+))"};
  std::vector<Mention> words;
  re2::StringPiece rest(text.text);
  int lines_down = 0;
  const char* counted = text.text.data();
  for (re2::StringPiece word; RE2::Consume(&rest, *kWord, &word); counted = word.data()) {
    lines_down += static_cast<int>(std::count(counted, word.data(), kSoftBreak));
    words.push_back({word.ToString(), text.At(lines_down)});
    std::erase(words.back().text, kSoftBreak);
    if (words.back().text.empty()) words.pop_back();
  }
  return words;
}

// Whether copying `from` out of a stage brings a Python package along.
bool HoldsPackage(const std::string& from, const Request& request) {
  static const LazyRE2 kEnvironment = {
      R"(site-packages/?\*?$|dist-packages/?\*?$|(venv|conda|mamba|forge|envs?|\.local|virtualenvs)[^/]*(/lib)?(/envs/[^/]+)?$|/envs/[^/]+$|^/(usr(/local)?(/lib(/python[\d.]*)?)?)?$)"};
  const std::string folder = absl::StrContains(from, '*') ? NormalPath(from, "..") : from;
  return RE2::PartialMatch(from, *kEnvironment) ||
         (!request.prefix.empty() && PathUnder(request.prefix, folder));
}

class ImageBuild {
 public:
  ImageBuild(std::string file, const BuildOptions& options, IgnoreFiles ignored)
      : file_(std::move(file)), options_(options), ignored_(std::move(ignored)) {
    const std::string arch = options.platform.arch == Arch::kAarch64 ? "arm64" : "amd64";
    globals_ = {{"TARGETARCH", {arch}},
                {"TARGETOS", {"linux"}},
                {"TARGETPLATFORM", {"linux/" + arch}},
                {"$(uname -m)", {std::string(ArchName(options.platform.arch))}}};
  }

  absl::StatusOr<Setup> Build(const std::vector<Instruction>& instructions) && {
    for (const Instruction& instruction : instructions) {
      if (!stages_.empty() && !stages_.back().shell.Step()) continue;
      if (instruction.is_trigger) {
        if (!stages_.empty()) stages_.back().triggers.push_back(&instruction);
      } else if (instruction.keyword == "FROM") {
        RETURN_IF_ERROR(From(instruction));
        for (const Instruction* trigger : std::exchange(stages_.back().triggers, {})) {
          if (stages_.back().shell.Step()) Apply(*trigger);
        }
      } else {
        Apply(instruction);
      }
    }
    return Finish();
  }

 private:
  void Apply(const Instruction& instruction) {
    const std::string& keyword = instruction.keyword;
    if (keyword == "ARG") DeclareArguments(instruction);
    if (stages_.empty()) return;
    Stage& stage = stages_.back();
    Shell& shell = stage.shell;
    if (keyword == "ENV") SetVariables(instruction, stage);
    if (keyword == "RUN") Run(instruction, shell);
    if (keyword == "COPY" || keyword == "ADD") Copy(instruction, shell);
    if (keyword == "WORKDIR") {
      shell.scope.folder = NormalPath(shell.scope.folder, Expand(instruction.rest.text));
    }
    if (keyword == "ENTRYPOINT" || keyword == "CMD") {
      std::erase_if(stage.start, [&](const Instruction& old) { return old.keyword == keyword; });
      stage.start.push_back(instruction);
    }
  }

  absl::StatusOr<Setup> Finish() {
    if (stages_.empty()) return ErrorAt({file_}, "a Dockerfile needs a FROM instruction");
    Stage* stage =
        options_.stage.empty() ? &stages_.back() : FindStage(options_.stage, stages_.size());
    if (stage == nullptr && no_files_.budget().exhausted()) stage = &stages_.back();
    if (stage == nullptr) return ErrorAt({file_}, "there is no stage " + Quoted(options_.stage));
    Shell& shell = stage->shell;
    for (const auto& [name, lasting] : stage->arguments) {
      shell.scope.variables.erase(name);
      if (lasting) shell.scope.variables[name] = *lasting;
    }
    for (const auto& [name, value] : options_.variables) shell.Set(name, value);
    for (const auto& [name, value] : globals_) {
      if (value.place.line > 0) shell.setup.assigned.try_emplace(name, value);
    }
    for (const Instruction& instruction : stage->start) {
      static const LazyRE2 kShell = {R"([\["\s]*(/[\w/]+/)?(ba|z)?sh[\]"\s]*)"};
      shell.setup.starts_program |= !RE2::FullMatch(instruction.rest.text, *kShell);
      if (!options_.script || instruction.keyword != "CMD") Start(instruction, shell);
    }
    if (options_.script) RunScript(*options_.script, shell);
    shell.Finish();
    // What only other stages install is still not for anyone to install by itself.
    for (const Stage& other : stages_) {
      shell.setup.files.insert(other.shell.setup.files.begin(), other.shell.setup.files.end());
    }
    return std::move(shell.setup);
  }

  std::string Expand(const std::string& word) const {
    return PaidExpansion(word, stages_.empty() ? globals_ : stages_.back().shell.scope.variables,
                         no_files_.budget());
  }

  // Among the first `count` stages.
  Stage* FindStage(const std::string& name, std::size_t count) {
    std::size_t number = 0;
    if (absl::SimpleAtoi(name, &number)) return number < count ? &stages_[number] : nullptr;
    while (count-- > 0) {
      if (absl::EqualsIgnoreCase(stages_[count].name, name)) return &stages_[count];
    }
    return nullptr;
  }

  bool PayForCopyOf(const Setup& setup) const {
    const std::size_t items = setup.requests.size() + setup.unresolved.size() +
                              setup.loader_folders.size() + setup.copies.size() +
                              setup.compilations.size() + setup.assigned.size() +
                              setup.extras_used.size();
    return no_files_.budget().Spend(Budget::kPerReference * items);
  }

  absl::Status From(const Instruction& instruction) {
    const std::vector<Mention> words = RawWords(instruction.rest);
    if (words.empty()) return ErrorAt(instruction.rest.start, "FROM needs an image");
    if (stages_.size() >= kMaxStages)
      return ErrorAt(words[0].place,
                     absl::StrCat("there are too many stages: the limit is ", kMaxStages));
    const std::string image = ExpandWord(words[0].text, globals_);
    Stage stage{.shell = {.setup = {.kind = Setup::Kind::kContainer,
                                    .name = file_,
                                    .place = {file_},
                                    .platform = options_.platform,
                                    .image = {image, words[0].place.Expanding(words[0].text)},
                                    .files = {file_}},
                          .files = no_files_,
                          .scope = {"/", {{"$(uname -m)", globals_["$(uname -m)"]}}}}};
    if (const std::optional<std::string> setting = Convention("sets", image)) {
      const std::pair<std::string, std::string> halves = absl::StrSplit(*setting, '=');
      stage.shell.scope.variables[halves.first] = {halves.second, words[0].place};
    }
    if (!options_.contexts.empty()) stage.shell.checkout = options_.contexts.back();
    const Stage* parent = FindStage(image, stages_.size());
    if (parent != nullptr && PayForCopyOf(parent->shell.setup)) stage = *parent;
    stage.name = words.size() > 2 ? words[2].text : "";
    const std::string platform = ExpandWord(instruction.Flag("--platform"), globals_);
    if (const bool arm = absl::StrContains(platform, "/arm64");
        arm || absl::StrContains(platform, "/amd64")) {
      stage.shell.setup.platform.arch = arm ? Arch::kAarch64 : Arch::kX86_64;
    }
    stages_.push_back(std::move(stage));
    return absl::OkStatus();
  }

  void DeclareArguments(const Instruction& instruction) {
    for (const Mention& word : RawWords(instruction.rest)) {
      const std::size_t mark = word.text.find('=');
      const std::string name = word.text.substr(0, mark);
      std::optional<Mention> value;
      if (options_.arguments.contains(name)) {
        const auto given = options_.argument_places.find(name);
        value = {options_.arguments.at(name),
                 given == options_.argument_places.end() ? word.place : given->second};
      } else if (mark != std::string::npos) {
        value = {Expand(word.text.substr(mark + 1)), word.place};
      } else if (globals_.contains(name)) {
        value = {globals_[name].text,
                 globals_[name].place.line > 0 ? globals_[name].place : word.place};
      }
      if (stages_.empty()) {
        if (value) globals_[name] = *value;
        continue;
      }
      Stage& stage = stages_.back();
      // For the build, BuildKit lets an ARG with a value outrank an earlier ENV.
      const auto earlier = stage.shell.scope.variables.find(name);
      const bool is_set = earlier != stage.shell.scope.variables.end();
      stage.arguments.try_emplace(name, is_set ? std::optional(earlier->second) : std::nullopt);
      if (value) stage.shell.Set(name, *value);
      if (!value && !is_set) stage.shell.empty_variables.insert(name);
    }
  }

  // Within one ENV, every reference sees the old values.
  static void SetVariables(const Instruction& instruction, Stage& stage) {
    std::vector<Mention> words = RawWords(instruction.rest);
    if (!words.empty() && !absl::StrContains(words[0].text, '=')) {
      for (std::size_t i = 1; i < words.size(); ++i) {
        absl::StrAppend(&words[0].text, i == 1 ? "=" : " ", words[i].text);
      }
      words.resize(1);
    }
    // No environment is active while ENV is read.
    ShellVariables visible = stage.shell.scope.variables;
    visible.try_emplace("CONDA_PREFIX");
    for (Mention& word : words) {
      word = {PaidExpansion(word.text, visible, stage.shell.budget()),
              word.place.Expanding(word.text)};
    }
    for (const Mention& word : words) {
      const std::pair<std::string, std::string> halves =
          absl::StrSplit(word.text, absl::MaxSplits('=', 1));
      stage.arguments.erase(halves.first);
      stage.shell.Set(halves.first, {halves.second, word.place});
    }
  }

  struct ContextEntry {
    fs::path path;
    std::shared_ptr<const IgnoreFile> ignored;
  };

  // The files and folders of the build context that a source names.
  std::vector<ContextEntry> InContext(const std::string& source) const {
    const fs::path relative = fs::path(NormalPath("/", source)).relative_path();
    std::vector<ContextEntry> found;
    std::error_code error;
    for (const std::string& context : options_.contexts) {
      const fs::path path = NormalPath(context, relative.string());
      const auto ignored = ignored_.contains(context) ? ignored_.at(context) : nullptr;
      if (fs::exists(path, error)) found.push_back({path, ignored});
      // "." is in every candidate, so all of them are mounted, the best on top.
      if (relative.empty()) continue;
      if (found.empty() && source.find_first_of("*?[") != std::string::npos) {
        for (const auto& entry : fs::directory_iterator(NormalPath(path, ".."), error)) {
          if (fnmatch(path.filename().c_str(), entry.path().filename().c_str(), 0) == 0) {
            found.push_back({entry.path(), ignored});
          }
        }
      }
      if (!found.empty()) break;
    }
    // Nobody copies all of a folder such as docker/ into an image.
    if (relative.empty() && found.size() > 1 &&
        Convention("tooling", found[0].path.filename().string()))
      std::swap(found[0], found[1]);
    std::ranges::reverse(found);
    return found;
  }

  // A file's destination may be a folder without saying so, and is then right either way.
  static std::vector<std::string> Destinations(const std::string& to, const fs::path& source) {
    return {to, NormalPath(to, source.filename().string())};
  }

  void Bring(const std::string& origin, const std::string& source, const std::string& to,
             const Place& place, Shell& shell) {
    if (!shell.budget().Spend(Budget::kPerRequirement)) return;
    if (origin.empty()) {
      std::error_code error;
      for (const auto& [path, ignored] : InContext(source)) {
        if (fs::is_directory(path, error)) {
          shell.files.Mount(to, path, ignored);
          continue;
        }
        for (const std::string& target : Destinations(to, path))
          shell.files.Mount(target, path, ignored);
      }
      static const LazyRE2 kLibraries = {R"((?i)cudnn|libcu\w+\.so|^/usr/local/cuda)"};
      if (RE2::PartialMatch(source, *kLibraries) || RE2::PartialMatch(to, *kLibraries)) {
        shell.setup.Doubt(
            place, absl::StrCat("Cannot tell which libraries ", Quoted(source, place), " holds."),
            Unresolved::Matters::kForLibraries);
      }
      return;
    }
    const std::string from = NormalPath("/", source);
    const Stage* stage = FindStage(origin, stages_.size() - 1);
    if (stage == nullptr) return shell.setup.copies.push_back({origin, from, to, place});
    for (const std::string& target : Destinations(to, from)) {
      shell.files.MountFrom(target, stage->shell.files, from);
    }
    shell.setup.copies.push_back({stage->shell.setup.image.text, from, to, place});
    if (PayForCopyOf(stage->shell.setup)) CarryPackages(stage->shell.setup, from, to, shell.setup);
  }

  static void CarryPackages(const Setup& origin, const std::string& from, const std::string& to,
                            Setup& setup) {
    Setup carried{.steps = origin.steps};
    bool has_python_packages = HoldsPackage(from, {});
    for (Request request : origin.requests) {
      const bool is_system = request.installer == Installer::kSystem;
      if (is_system ? !MentionsCuda(from) : !HoldsPackage(from, request)) continue;
      has_python_packages |= !is_system;
      if (!is_system) request.prefix = to;
      request.carried = true;
      if (origin.has_own_python && !is_system) carried.python = origin.python;
      carried.requests.push_back(std::move(request));
    }
    if (has_python_packages || absl::StrContains(from, "whl") || absl::StrContains(from, "wheel") ||
        absl::EndsWith(from, "/dist")) {
      carried.compilations = origin.compilations;
      for (Compilation& one : carried.compilations) FillIn(one.image, {origin.image.text});
    }
    if (has_python_packages) {
      carried.unresolved = origin.unresolved;
      carried.extras_used = origin.extras_used;
      carried.extras_offered = origin.extras_offered;
      carried.assigned = origin.assigned;
    }
    if (origin.environments.contains(from)) setup.environments.insert(to);
    setup.has_own_python |= origin.has_own_python && has_python_packages;
    setup.Append(carried);
  }

  void Copy(const Instruction& instruction, Shell& shell) {
    std::vector<std::string> words = instruction.JsonWords().value_or(std::vector<std::string>());
    if (words.empty()) {
      for (const Mention& word : RawWords(instruction.rest)) words.push_back(word.text);
    }
    if (words.size() < 2) return;
    const std::string to = NormalPath(shell.scope.folder, Expand(words.back()));
    words.pop_back();
    std::size_t documents = 0;
    for (const std::string& word : words) {
      if (!absl::StartsWith(word, "<<")) {
        Bring(Expand(instruction.Flag("--from")), Expand(word), to,
              instruction.rest.start.Expanding(word), shell);
      } else if (documents < instruction.documents.size()) {
        SourceText content = instruction.documents[documents++];
        if (word.back() != '"' && word.back() != '\'') {
          content = ExpandedDocument(content, shell.scope.variables);
        }
        const Place& place = instruction.rest.start;
        for (const std::string& target : Destinations(to, Expand(word.substr(2)))) {
          RunCommand({{{"tee", place}, {target, place}}, content}, shell);
        }
      }
    }
  }

  void Mount(const std::string& flag, const Place& place, Shell& shell) {
    std::map<std::string, std::string> keys;
    for (const absl::string_view pair : absl::StrSplit(flag, ',')) {
      keys.insert(
          std::pair<std::string, std::string>(absl::StrSplit(pair, absl::MaxSplits('=', 1))));
    }
    if (keys.contains("type") && keys["type"] != "bind") return;
    const std::string to =
        NormalPath(shell.scope.folder, keys["target"] + keys["dst"] + keys["destination"]);
    // What is mounted is gone after the step, so only wheels that get installed from it stay.
    const std::size_t copies = shell.setup.copies.size();
    Bring(keys["from"], keys["source"] + keys["src"], to, place, shell);
    shell.setup.copies.resize(copies);
  }

  static void RunWords(const std::vector<std::string>& words, const Place& place, Shell& shell) {
    ShellCommand command;
    for (const std::string& word : words) command.words.push_back({word, place});
    if (!words.empty()) RunCommand(command, shell);
  }

  void Run(const Instruction& instruction, Shell& shell) {
    static const LazyRE2 kOnlyDocument = {R"(<<-?["']?[\w.]+["']?\s*)"};
    for (absl::string_view flag : instruction.flags) {
      if (absl::ConsumePrefix(&flag, "--mount=")) {
        Mount(Expand(std::string(flag)), instruction.rest.start.Expanding(flag), shell);
      }
    }
    const ShellScope before = shell.scope;
    const std::string& text = instruction.rest.text;
    if (const auto words = instruction.JsonWords()) {
      RunWords(*words, instruction.rest.start, shell);
    } else if (!instruction.documents.empty() && RE2::FullMatch(text, *kOnlyDocument)) {
      RunScript(instruction.documents[0], shell);
    } else {
      RunScript({absl::StrCat(text, "\n", instruction.document_lines), instruction.rest.start},
                shell);
    }
    shell.scope = before;
  }

  // What an entry script exports is what the program gets.
  static void Start(const Instruction& instruction, Shell& shell) {
    const auto words = instruction.JsonWords();
    const std::vector<Mention> raw = RawWords(instruction.rest);
    std::vector<std::string> all = words.value_or(std::vector<std::string>());
    for (std::size_t i = 0; !words && i < raw.size(); ++i) all.push_back(raw[i].text);
    const auto flag = std::ranges::find(all, "-c");
    const auto script = std::ranges::find_if(
        all, [](const std::string& word) { return absl::EndsWith(word, ".sh"); });
    if (words && flag != all.end() && flag + 1 != all.end() && absl::EndsWith(all[0], "sh")) {
      RunScript({flag[1], instruction.rest.start}, shell);
    } else if (script != all.end()) {
      RunWords({"source", *script}, instruction.rest.start, shell);
    } else if (words) {
      RunWords(all, instruction.rest.start, shell);
    } else {
      RunScript(instruction.rest, shell);
    }
  }

  std::string file_;
  const BuildOptions& options_;
  IgnoreFiles ignored_;
  // Every stage shares its budget.
  const FileView no_files_ = FileView::OfContainer(options_.overlay);
  ShellVariables globals_;
  std::vector<Stage> stages_;
};

}  // namespace

absl::StatusOr<Setup> ReadDockerfile(const SourceText& source, const BuildOptions& options) {
  if (source.text.size() > kMaxBytes || CountMarks(source.text, "\n") > kMaxLines) {
    return ErrorAt({source.start.file},
                   absl::StrCat("over the limit of ", kMaxBytes >> 20U, " MiB or ", kMaxLines,
                                " lines for a Dockerfile"));
  }
  ASSIGN_OR_RETURN(IgnoreFiles ignored,
                   ReadIgnoreFiles(source.start.file, options.contexts, *options.overlay));
  return ImageBuild(source.start.file, options, std::move(ignored)).Build(ParseDockerfile(source));
}

absl::StatusOr<Setup> BuildImage(const std::string& file,
                                 const std::vector<Instruction>& instructions,
                                 const BuildOptions& options) {
  return ImageBuild(file, options, {}).Build(instructions);
}

}  // namespace gpucompat
