// PyTorch's release matrix, architecture tables and install commands.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "crawler/extract/extractor.h"
#include "crawler/pattern.h"

namespace gpucompat {
namespace {

Cells TorchBuild(const std::string& version, const std::string& variant, const std::string& os) {
  return {{"framework", "torch"}, {"version", version},
          {"variant", variant},   {"os", os},
          {"arch", "x86_64"},     {"cuda", CudaOfVariant(variant)}};
}

// "12.6.3" is "cu126"; empty for other text.
std::string VariantOfCuda(const std::string& cuda) {
  const Groups series = FindGroups(cuda, R"(^(\d+)\.(\d)(\.\d+)?$)");
  return series.empty() ? "" : "cu" + series[1] + series[2];
}

// ">=3.8, <=3.11, (3.12 experimental)" as ">=3.8,<=3.12".
std::string TorchPythons(const std::string& cell) {
  const std::vector<Groups> versions = FindAllGroups(cell, R"(\d\.\d+)");
  if (versions.size() < 2 || !Matches(cell, R"(^(>=|≥)\s*\d\.\d+\s*,\s*(<=|≤))")) return "";
  return ">=" + versions.front()[0] + ",<=" + versions.back()[0];
}

// The cuDNN of each variant that a cell names. One in brackets belongs to the CUDA before it, and
// a bare one to every CUDA before it that has none.
std::map<std::string, std::string> VariantsOf(const std::string& cell) {
  std::map<std::string, std::string> cudnn_of;
  std::vector<std::string> waiting;
  for (const Groups& item : FindAllGroups(cell, R"((?i)(\(\s*)?(cuda|cudnn) (\d+(?:\.\d+)+))")) {
    if (absl::EqualsIgnoreCase(item[2], "cuda")) {
      cudnn_of[waiting.emplace_back(VariantOfCuda(item[3]))];
      continue;
    }
    if (!item[1].empty() && !waiting.empty()) waiting = {waiting.back()};
    for (const std::string& variant : waiting) cudnn_of[variant] = item[3];
    waiting.clear();
  }
  return cudnn_of;
}

void ReadReleaseMatrix(const Table& table, std::map<std::string, std::string>& python_of,
                       Findings& out) {
  const auto version = table.Column("^(py)?torch");
  const auto python = table.Column("^python");
  if (!version || !python || !table.Column("cuda")) return;
  out.ReadRows(table, [&](const TableRow& row) {
    const std::string range = TorchPythons(row[*python]);
    if (!Matches(row[*version], R"(^\d+\.\d+$)") || range.empty()) return false;
    std::map<std::string, std::string> cudnn_of = {{"cpu", ""}};
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!Matches(table.columns[i], "(?i)cuda") || IsBlank(row[i])) continue;
      std::map<std::string, std::string> named = VariantsOf(row[i]);
      if (named.empty() || named.contains("")) return false;
      cudnn_of.merge(named);
    }
    python_of[row[*version]] = range;
    for (const auto& [variant, cudnn] : cudnn_of) {
      for (const std::string os : {"linux", "windows"}) {
        Cells build = TorchBuild(row[*version], variant, os);
        build["python"] = range;
        if (os == "linux") build["cudnn"] = cudnn;  // Windows wheels bundle their own choice.
        out.Add("build", build);
      }
    }
    return true;
  });
}

void ReadArchitectures(const Section& section, const Table& table,
                       std::map<std::string, std::string>& python_of, Findings& out) {
  const auto cuda = table.Column("^cuda( version)?$");
  const auto targets = table.Column("architectures");
  if (!cuda || !targets) return;
  const std::vector<Groups> releases = FindAllGroups(
      Capture(absl::StrJoin(section.paragraphs, "\n"), R"((?i)for releases? ((?:[\d., ]|and)+))"),
      R"(\d+\.\d+)");
  const std::string& heading = table.columns[*targets];
  const std::string arch = Matches(heading, "(?i)aarch64|arm") ? "aarch64" : "x86_64";
  std::vector<std::string> systems = {"linux", "windows"};
  std::erase_if(systems, [&](const std::string& os) { return !Matches(heading, "(?i)" + os); });
  out.ReadRows(table, [&](const TableRow& row) {
    const std::string variant = VariantOfCuda(row[*cuda]);
    std::vector<std::string> cubins;
    std::vector<std::string> ptx;
    for (const Groups& target : FindAllGroups(row[*targets], R"((\d+\.\d[af]?)(\s*\+\s*PTX)?)")) {
      cubins.push_back(target[1]);
      if (!target[2].empty()) ptx.push_back(target[1]);
    }
    const bool linux_ptx = Matches(absl::StrJoin(row, " "), "(?i)PTX.* linux.* only");
    for (const Groups& release : releases) {
      for (const std::string& os : systems) {
        out.Add("build_targets",
                {{"framework", "torch"},
                 {"versions", release[0]},
                 {"variant", variant},
                 {"os", os},
                 {"arch", arch},
                 {"cubins", absl::StrJoin(cubins, ",")},
                 {"ptx", linux_ptx && os != "linux" ? "" : absl::StrJoin(ptx, ",")}});
        Cells build = TorchBuild(release[0], variant, os);
        build["arch"] = arch;
        build["python"] = python_of[release[0]];
        out.Add("build", build);
      }
    }
    return !variant.empty() && !cubins.empty() && !releases.empty() && !systems.empty();
  });
}

// Other accelerators, and builds that need an index of their own.
bool IsOutOfScope(absl::string_view text) {
  return Matches(text, "(?i)rocm|xpu|nightly|/lts/|^lts|^preview");
}

// Records what `command` installs: the variant that it names, or else `plain_variant`, which is
// then the default wheel. False if there is neither.
bool AddInstall(const std::string& command, const std::string& version, const std::string& os,
                const std::string& plain_variant, Findings& out) {
  std::string variant = Capture(command, R"(\btorch=+[\d.]+\+(cu\d+|cpu)\b)");
  if (variant.empty()) variant = Capture(command, R"(/whl/(cu\d+|cpu)\b)");
  if (variant.empty()) {
    if (plain_variant.empty() || absl::StrContains(command, "://")) return false;
    variant = plain_variant;
    out.Add("package", {{"name", "torch"},
                        {"versions", version},
                        {"os", os},
                        {"arch", "x86_64"},
                        {"framework", "torch"},
                        {"variant", variant}});
  }
  out.Add("build", TorchBuild(version, variant, os));
  out.Add("release", {{"framework", "torch"}, {"version", version}});
  return true;
}

// A block of commands, each under a comment such as "# CUDA 11.1" or "# CPU only".
void ReadCommands(const Page& page, const Section& section, const std::string& code,
                  Findings& out) {
  std::string comment;
  for (const absl::string_view line : absl::StrSplit(code, '\n')) {
    if (Matches(line, "(?i)^# *(cuda|cpu|rocm|xpu)")) comment = std::string(line);
    const std::string version = Capture(line, R"(^pip3? install .*?\btorch=+(\d+\.\d+\.\d+))");
    if (version.empty() || !page.Admits("versions", version)) continue;
    if (IsOutOfScope(line) || IsOutOfScope(comment)) continue;
    // These commands do not tell the systems apart, so a plain one is only true of Linux.
    const bool plain = !Matches(line, R"(://)");
    const std::string stated = VariantOfCuda(Capture(comment, R"((?i)cuda (\d+\.\d))"));
    if (!AddInstall(std::string(line), version, "linux", stated, out)) {
      out.Unreadable("the command: " + std::string(line));
    } else if (!plain && section.IsUnder("windows") && !Matches(comment, "(?i)linux") &&
               page.Admits("windows_versions", version)) {
      AddInstall(std::string(line), version, "windows", "", out);
    }
  }
}

}  // namespace

void ExtractTorchMatrix(const Page& page, Findings& out) {
  std::map<std::string, std::string> python_of;
  for (const Section& section : page.document.sections) {
    for (const Table& table : section.tables) {
      ReadReleaseMatrix(table, python_of, out);
      ReadArchitectures(section, table, python_of, out);
    }
  }
}

void ExtractTorchPublished(const Page& page, Findings& out) {
  for (const Json& release : page.json["versions"].children) {
    if (IsOutOfScope(release.name)) continue;
    for (const std::string os : {"linux", "windows"}) {
      for (const Json& choice : release[os]["pip"].children) {
        const std::string& command = choice["command"].text;
        if (!Matches(command, "(?m)^pip") || IsOutOfScope(choice.name)) continue;
        // A choice is named like "cuda.y". The libtorch download beside it shows which CUDA it is.
        const std::string downloads =
            absl::StrJoin(release[os]["libtorch"][choice.name].Texts(), " ");
        const std::string plain =
            choice.name == "accnone" ? "cpu" : Capture(downloads, R"(/(cu\d+)/)");
        if (!Matches(release.name, R"(^\d+\.\d+\.\d+$)") ||
            !AddInstall(command, release.name, os, plain, out)) {
          out.Unreadable("the command for " + release.name + ": " + command);
        }
      }
    }
  }
}

void ExtractTorchPrevious(const Page& page, Findings& out) {
  for (const Section& section : page.document.sections) {
    if (!section.IsUnder("linux")) continue;
    for (const std::string& code : section.code) ReadCommands(page, section, code, out);
  }
}

}  // namespace gpucompat
