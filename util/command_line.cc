#include "util/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "util/command_help.h"
#include "util/text.h"

namespace gpucompat {
namespace {

void DeclareOption(const OptionSpec& spec, CLI::App& app) {
  const std::string help = DescribeOption(spec);
  if (IsFlag(spec)) {
    app.add_flag(spec.name)->description(help)->disable_flag_override();
    return;
  }
  CLI::Option* option = app.add_option(spec.name)->description(help)->type_name(spec.value_name);
  option->required(spec.required);
  if (!IsPositional(spec)) {
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  } else if (spec.repeated) {
    option->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
  }
}

// Options are dear to declare, so a subcommand gets its own only if it is among the `words`.
void Declare(const CommandSpec& spec, std::span<const char* const> words, CLI::App& app) {
  app.allow_extras();  // So that Run can word the error and suggest a spelling.
  app.require_subcommand(0, 1);
  app.footer(spec.examples.empty() ? "" : "Examples:\n  " + absl::StrJoin(spec.examples, "\n  "));
  if (spec.version) app.set_version_flag("--version", spec.version);
  for (const OptionSpec& option : spec.options) DeclareOption(option, app);
  for (const CommandSpec& command : spec.subcommands) {
    CLI::App& own = *app.add_subcommand(command.name, command.summary);
    if (std::ranges::count(words, command.name) > 0) Declare(command, words, own);
  }
}

absl::StatusOr<Arguments> Collect(const CommandSpec& spec, const CLI::App& app) {
  std::map<std::string, Arguments::Given> all;
  for (const OptionSpec& option : spec.options) {
    Arguments::Given& given = all[option.name];
    given.values = app.get_option(option.name)->results();
    given.typed = !given.values.empty();
    const char* variable = option.variable.empty() ? nullptr : std::getenv(option.variable.c_str());
    if (given.values.empty() && variable != nullptr && *variable != '\0') given.values = {variable};
    if (given.values.empty() && !option.default_value.empty())
      given.values = {option.default_value};
    for (const std::string& value : given.values) {
      if (option.choices.empty() || std::ranges::count(option.choices, value) > 0) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          option.name, " must be ", JoinWords(option.choices, "or"), ", not \"", value, "\""));
    }
  }
  return Arguments(std::move(all));
}

absl::Status Unexpected(const CommandSpec& spec, const std::string& word) {
  std::vector<std::string> known;
  known.reserve(spec.options.size() + spec.subcommands.size());
  for (const OptionSpec& option : spec.options) known.push_back(option.name);
  for (const CommandSpec& command : spec.subcommands) known.push_back(command.name);
  const std::string closest = ClosestWord(word, known);
  return absl::InvalidArgumentError(
      absl::StrCat("unexpected argument \"", word, "\"; ",
                   closest.empty() ? "see --help" : absl::StrCat("did you mean ", closest, "?")));
}

absl::StatusOr<int> Run(const CommandSpec& spec, const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (word != "--") return Unexpected(spec, word);
  }
  for (const CommandSpec& command : spec.subcommands) {
    if (app.got_subcommand(command.name)) return Run(command, *app.get_subcommand(command.name));
  }
  if (!spec.run) {
    std::cerr << app.help();
    return kExitUsage;
  }
  const absl::StatusOr<Arguments> arguments = Collect(spec, app);
  if (!arguments.ok()) return arguments.status();
  return spec.run(*arguments);
}

}  // namespace

absl::StatusOr<std::int64_t> Arguments::Number(const std::string& name, std::int64_t least,
                                               std::int64_t most) const {
  std::int64_t number = 0;
  if (absl::SimpleAtoi(Get(name), &number) && number >= least && number <= most) return number;
  return absl::InvalidArgumentError(absl::StrCat(name, " must be a whole number from ", least,
                                                 " to ", most, ", not \"", Get(name), "\""));
}

int RunCommandLine(const CommandSpec& root, int argc, const char* const* argv) {
  const bool completes = argc == 3 && argv[1] == kCompleteFlag;
  if (completes || (argc == 2 && argv[1] == kManualFlag)) {
    std::cout << (completes ? CompleteWords(root, TypedWords(argv[2])).ToText()
                            : ManualSection(root, root.name));
    return std::cout.flush() ? kExitWorks : kExitFailure;
  }
  CLI::App app(root.summary, root.name);
  Declare(root, {argv, argv + argc}, app);
  absl::StatusOr<int> result;
  try {
    app.parse(argc, argv);
    result = Run(root, app);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    result = absl::InvalidArgumentError(absl::StrCat(error.what(), "; see --help"));
  } catch (const std::exception& error) {
    result = absl::InternalError(error.what());
  }
  if (result.ok() && !std::cout.flush()) result = absl::InternalError("cannot write the output");
  if (result.ok()) return *result;
  std::cerr << root.name << ": " << Printable(result.status().message()) << "\n";
  const bool usage =
      absl::IsInvalidArgument(result.status()) || absl::IsOutOfRange(result.status());
  return usage ? kExitUsage : kExitFailure;
}

}  // namespace gpucompat
