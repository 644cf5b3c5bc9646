// The drivers that managed platforms install.
#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "crawler/extract/extractor.h"
#include "crawler/pattern.h"
#include "matrix/spec/version.h"

namespace gpucompat {
namespace {

// Packages and images add a revision: "3:560.35.03-1.el7".
std::string DriverOfPackage(absl::string_view version) {
  return Capture(version, R"(^(?:\d:)?(\d{3,4}(?:\.\d+){1,2})(?:$|-))");
}

// "Kubernetes 1.23-1.25, 1.27".
std::string KubernetesVariant(const std::set<Version>& versions) {
  std::vector<std::string> runs;
  for (auto first = versions.begin(); first != versions.end();) {
    auto last = first;
    while (std::next(last) != versions.end() && (*std::next(last))[1] == (*last)[1] + 1) ++last;
    runs.push_back(first->ToString() + (last == first ? "" : "-" + last->ToString()));
    first = std::next(last);
  }
  return "Kubernetes " + absl::StrJoin(runs, ", ");
}

// The Kubernetes versions of each platform, architecture and driver.
using AmiDrivers = std::map<std::array<std::string, 3>, std::set<Version>>;

void ReadAmiPackages(const Table& table, const Version& kubernetes, AmiDrivers& drivers,
                     Findings& out) {
  const auto package = table.Column("^package$");
  if (!package) return;
  out.ReadRows(table, [&](const TableRow& row) {
    if (!Matches(row[*package], "^(kmod-nvidia|nvidia-driver)-latest-dkms$")) return true;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const Groups type =
          FindGroups(table.columns[i], "^(AL2|AL2023)_(x86_64|ARM_64)_(GPU|NVIDIA)$");
      if (type.empty() || IsBlank(row[i])) continue;
      const std::string driver = DriverOfPackage(row[i]);
      if (driver.empty()) return false;
      drivers[{type[1] == "AL2" ? "eks-al2" : "eks", type[2] == "ARM_64" ? "aarch64" : "x86_64",
               driver}]
          .insert(kubernetes);
    }
    return true;
  });
}

}  // namespace

// The chart's values.yaml has `version` in its table `driver`, and more of them deeper down.
void ExtractGpuOperatorDriver(const Page& page, Findings& out) {
  const std::string release = Capture(page.url, R"(/v(\d+\.\d+\.\d+)/)");
  const std::string table = Capture(page.text, R"((?m)^driver:.*\n((?:(?:[ #].*|\r?)\n)*))");
  const std::string indent = Capture(table, R"((?m)^( +)\w)");
  const std::string version =
      Capture(table, absl::StrCat("(?m)^", indent, R"(version: *["']?([^\s"'#]+))"));
  if (release.empty() || DriverOfPackage(version).empty())
    return out.Unreadable("driver.version, or the chart's release in the address");
  out.Add(
      "platform_driver",
      {{"platform", "gpu-operator"}, {"release", release}, {"driver", DriverOfPackage(version)}});
}

void ExtractEcsDrivers(const Page& page, Findings& out) {
  for (const Groups& line :
       FindAllGroups(page.text, R"re((?m)^nvidia_driver_version_(\w+) *= *"([^"]*)")re")) {
    const std::string platform = page.Option(line[1]);
    if (platform.empty() || DriverOfPackage(line[2]).empty()) {
      out.Unreadable("the line: " + line[0]);
    } else {
      out.Add("platform_driver", {{"platform", platform}, {"driver", DriverOfPackage(line[2])}});
    }
  }
}

// The file does not say which VM sizes get which image; the options do.
void ExtractAksDrivers(const Page& page, Findings& out) {
  for (const Json& image : page.json["GPUContainerImages"].children) {
    const std::string name = Capture(image["downloadURL"].text, R"(/([\w-]+):)");
    const std::string sizes = page.Option(name);
    if (sizes == "none") continue;
    const std::string driver = DriverOfPackage(image["gpuVersion"]["latestVersion"].text);
    if (sizes.empty() || driver.empty()) {
      out.Unreadable("the driver or the VM sizes of " + image["downloadURL"].text);
      continue;
    }
    out.Add("platform_driver", {{"platform", "aks"},
                                {"variant", name},
                                {"instances", sizes == "others" ? "" : sizes},
                                {"driver", driver}});
  }
}

// For each Kubernetes version, a release has a table of its AMIs and then tables of their packages.
void ExtractEksDrivers(const Page& page, Findings& out) {
  std::map<std::string, AmiDrivers> releases;
  for (const Section& section : page.document.sections) {
    const std::string release =
        Capture(absl::StrJoin(section.headings, "\n"), R"((?i)AMI Release (v\d{8}))");
    std::optional<Version> kubernetes;
    for (const Table& table : section.tables) {
      if (const auto column = table.Column("^release version$"); column && !table.rows.empty())
        kubernetes = Version::Parse(Capture(table.rows[0][*column], R"(^(1\.\d+)\.)"));
      if (kubernetes && !release.empty())
        ReadAmiPackages(table, *kubernetes, releases[release], out);
    }
  }
  for (const auto& [release, drivers] : releases) {
    for (const auto& [image, versions] : drivers) {
      out.Add("platform_driver", {{"platform", image[0]},
                                  {"release", release},
                                  {"variant", KubernetesVariant(versions)},
                                  {"arch", image[1]},
                                  {"driver", image[2]}});
    }
  }
}

}  // namespace gpucompat
