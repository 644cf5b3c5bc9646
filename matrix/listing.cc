#include "matrix/listing.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "matrix/facts/fact_schema.h"
#include "matrix/spec/terms.h"
#include "util/text.h"

#include "matrix/facts/platforms.h"

namespace gpucompat {
namespace {

using absl::StrCat;

class ComponentList {
 public:
  explicit ComponentList(const Matrix& matrix) : matrix_(matrix) {}
  std::vector<v1::Component> Take() { return std::move(components_); }

  void AddNewest(const std::string& project) {
    const std::set<Version>& releases = matrix_.builds().Releases(project);
    if (!releases.empty())
      Add(project, releases.rbegin()->ToString(), {StrCat("the newest of ", releases.size())});
  }

  bool AddAll(const std::string& name) {
    if (IsPackageName(name)) return AddBuilds(name);
    if (name == "cuda") AddToolkits();
    if (name == "cudnn") AddCudnn();
    if (name == "driver") AddDrivers();
    if (name == "image") AddImages();
    if (name == "python") {
      const std::vector<Version>& all = matrix_.builds().pythons();
      for (auto python = all.rbegin(); python != all.rend(); ++python)
        Add(name, python->ToString(), {});
    }
    if (name == "gpu") {
      std::vector<Gpu> boards = matrix_.gpus().boards();
      std::ranges::stable_sort(boards, std::greater(), &Gpu::capability);
      for (const Gpu& gpu : boards) {
        Add(name, gpu.name,
            {gpu.architecture, "compute capability " + gpu.capability.ToString(),
             Labelled("driver from R", gpu.first_driver),
             Labelled("last driver R", gpu.last_driver)});
      }
    }
    if (name == "instance") {
      for (const auto& [key, instance] : matrix_.gpus().instances()) {
        Add(name, instance.name,
            {instance.cloud, StrCat(instance.gpu_count > 1 ? StrCat(instance.gpu_count, " x ") : "",
                                    instance.gpu)});
      }
    }
    if (name == "platform") AddPlatforms();
    if (name == "module") {
      for (const auto& [key, module] : matrix_.modules().listed()) {
        Add(name, module.name, {Labelled("CUDA ", module.cuda), Labelled("cuDNN ", module.cudnn)});
      }
    }
    return name != "os" && name != "arch" && name != "tensorrt" && name != "runtime" &&
           name != "glibc" && name != "gcc";
  }

 private:
  static std::string Labelled(absl::string_view label, const std::optional<Version>& version) {
    return version ? StrCat(label, version->ToString()) : "";
  }
  static std::string Labelled(absl::string_view label, const SourcedVersion& version) {
    return version ? StrCat(label, version->value.ToString()) : "";
  }

  void Add(const std::string& name, const std::string& value, std::vector<std::string> details) {
    std::erase(details, "");
    v1::Component& component = components_.emplace_back();
    component.set_name(name);
    component.set_value(value);
    component.set_detail(absl::StrJoin(details, "; "));
  }

  bool AddBuilds(const std::string& name) {
    const Package* package = matrix_.builds().Find(ProjectOf(name));
    if (package == nullptr) return false;
    for (const Version& release : std::views::reverse(package->releases())) {
      for (const Build& build : *package->Listed(release, {})) {
        const std::string value = ToTerm(TermFor(build)).substr(build.package.size() + 1);
        const bool is_wanted = name == package->name()
                                   ? build.is_offered
                                   : name == build.package && !build.is_cpu_build;
        const bool repeats = !components_.empty() && components_.back().name() == build.package &&
                             components_.back().value() == value;
        if (!is_wanted || repeats) continue;
        const char* whose = build.source == LibrarySource::kSystem  ? "system CUDA "
                            : build.source == LibrarySource::kBound ? "for CUDA "
                                                                    : "own CUDA ";
        Add(build.package, value,
            {Labelled(whose, build.for_cuda ? std::nullopt : build.cuda),
             Labelled("cuDNN ", build.cudnn),
             build.python ? "Python " + build.python->value.Describe() : "",
             build.variant_is_local && build.is_default ? "pip's default" : ""});
      }
    }
    return true;
  }

  void AddToolkits() {
    const auto& all = matrix_.cuda().toolkits();
    for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
      const DriverLevels levels = matrix_.drivers().LevelsFor(entry->first, Os::kLinux);
      Add("cuda", entry->first.ToString(),
          {Labelled("Linux driver from ", levels.least),
           Labelled("every feature from ", levels.full),
           Labelled("compute capability ", entry->second.min_capability) +
               Labelled(" to ", entry->second.max_capability)});
    }
  }

  void AddCudnn() {
    const auto& all = matrix_.cuda().cudnn_series();
    for (auto entry = all.rbegin(); entry != all.rend(); ++entry) {
      Add("cudnn", entry->first.ToString(), {"built for CUDA " + entry->second.DescribeLines()});
    }
  }

  void AddDrivers() {
    const DriverIndex& drivers = matrix_.drivers();
    for (const Os os : {Os::kLinux, Os::kWindows}) {
      for (auto driver = drivers.Known(os).rbegin(); driver != drivers.Known(os).rend(); ++driver) {
        const auto end = drivers.EndOfLife(drivers.BranchOf(*driver));
        Add("driver", driver->ToString(),
            {std::string(OsName(os)), Labelled("CUDA level ", drivers.CudaLevelOf(*driver)),
             end ? "end of life " + end->value : ""});
      }
    }
  }

  void AddPlatforms() {
    std::vector<FactRef> rows = matrix_.facts().Of(v1::Fact::kPlatformDriver);
    std::ranges::stable_sort(rows, std::greater(), [](FactRef fact) {
      const std::string& release = fact->platform_driver().release();
      return std::pair(release.empty(), Version::Parse(release));
    });
    std::ranges::stable_sort(rows, {},
                             [](FactRef fact) { return fact->platform_driver().platform(); });
    for (const FactRef fact : rows) {
      const v1::PlatformDriver& row = fact->platform_driver();
      Add("platform", NodeImageName(row),
          {Labelled("driver ", Version::Parse(row.driver())),
           Labelled("CUDA ", Version::Parse(row.cuda())), row.variant(), row.arch(),
           row.uncertain() ? "uncertain" : ""});
    }
  }

  void AddImages() {
    for (const ImageContents& image : matrix_.images().listed()) {
      Add("image", image.reference,
          {Labelled(StrCat(TitleOf(image.framework), " "), image.framework_version),
           image.cpu_only ? "CPU only" : Labelled("CUDA ", image.cuda),
           Labelled("cuDNN ", image.cudnn), Labelled("Python ", image.python)});
    }
  }

  const Matrix& matrix_;
  std::vector<v1::Component> components_;
};

bool CellMatches(const FactColumn& column, const std::string& cell, const std::string& wanted) {
  const std::optional<Version> version = Version::Parse(wanted);
  if (version && column.rules.format() == v1::FORMAT_RANGE && !cell.empty())
    return RangeCell(cell).Contains(*version);
  std::vector<std::string> values = {cell};
  if (column.field->is_repeated()) values = absl::StrSplit(cell, ',');
  return std::ranges::any_of(values, [&](const std::string& value) {
    const std::optional<Version> stated =
        column.rules.format() == v1::FORMAT_VERSION ? Version::Parse(value) : std::nullopt;
    return version && stated ? version->Covers(*stated) : absl::EqualsIgnoreCase(value, wanted);
  });
}

absl::Status NotOneOf(absl::string_view what, const std::string& given,
                      const std::vector<std::string>& choices) {
  return absl::InvalidArgumentError(StrCat("unknown ", what, " \"", Printable(given.substr(0, 80)),
                                           "\"; choose ", JoinWords(choices, "or")));
}

template <typename Items, typename Projection>
std::vector<std::string> NamesOf(const Items& items, Projection name) {
  std::vector<std::string> names;
  std::ranges::transform(items, std::back_inserter(names), name);
  return names;
}

// A curated row overrides the cells that it fills, for every release that it covers.
bool Overrides(const v1::Fact& curated, const v1::Fact& published) {
  const std::vector<FactColumn>& columns = KindOf(published)->columns;
  const std::vector<std::string> ours = FactCells(curated);
  const std::vector<std::string> theirs = FactCells(published);
  bool differs = false;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].rules.key()) {
      const bool covers = published.has_build() && CellMatches(columns[i], theirs[i], ours[i]);
      if (ours[i] != theirs[i] && !covers) return false;
    } else {
      differs |= !ours[i].empty() && !theirs[i].empty() && ours[i] != theirs[i];
    }
  }
  return differs;
}

}  // namespace

absl::StatusOr<std::vector<v1::Component>> ListComponents(const Matrix& matrix,
                                                          const std::string& name) {
  std::vector<std::string> names = FrameworkNames();
  std::ranges::copy_if(matrix.builds().Projects(), std::back_inserter(names),
                       [&](const std::string& project) {
                         return FrameworkOf(project).empty() &&
                                !IsOfKind(project, NameKind::kLibrary) && IsPackageName(project) &&
                                (!name.empty() || matrix.builds().Find(project) != nullptr);
                       });
  ComponentList list(matrix);
  if (name == "package") {
    for (const std::string& project : names) list.AddNewest(project);
    return list.Take();
  }
  std::vector<std::string> others = {"cuda",  "cudnn",    "driver", "gpu",     "python",
                                     "image", "instance", "module", "platform"};
  names.insert(names.end(), others.begin(), others.end());
  others.insert(others.end(), {"package", "a package that it names"});
  for (const std::string& each : name.empty() ? names : std::vector{name}) {
    if (!list.AddAll(each)) return NotOneOf("list", name, others);
  }
  return list.Take();
}

absl::StatusOr<std::vector<FactRef>> SelectFacts(const Matrix& matrix,
                                                 const v1::ListFactsRequest& request) {
  const FactKind* kind = FindFactKind(request.kind());
  if (kind == nullptr && !request.kind().empty())
    return NotOneOf("kind of fact", request.kind(), NamesOf(FactKinds(), &FactKind::name));
  const std::vector<std::string> sources =
      NamesOf(matrix.snapshot().sources(), &v1::SourceAge::name);
  if (!request.source().empty() && std::ranges::count(sources, request.source()) == 0)
    return NotOneOf("source", request.source(), sources);
  std::map<std::size_t, std::string> filters;
  for (const std::string& filter : request.filters()) {
    if (kind == nullptr) return absl::InvalidArgumentError("filters need a kind of fact");
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(filter, absl::MaxSplits('=', 1));
    const auto column = std::ranges::find(kind->columns, parts.first, &FactColumn::name);
    if (column == kind->columns.end())
      return NotOneOf("column", parts.first, NamesOf(kind->columns, &FactColumn::name));
    if (!filters.try_emplace(static_cast<std::size_t>(column - kind->columns.begin()), parts.second)
             .second) {
      return absl::InvalidArgumentError(StrCat("the column ", parts.first, " is filtered twice"));
    }
  }
  std::vector<FactRef> facts;
  for (const v1::Fact& fact : matrix.snapshot().contents().facts()) {
    if (kind != nullptr && fact.kind_case() != kind->field->number()) continue;
    if (!request.source().empty() && matrix.facts().DocumentOf(&fact).source() != request.source())
      continue;
    const std::vector<std::string> cells =
        filters.empty() ? std::vector<std::string>() : FactCells(fact);
    const auto holds = [&](const auto& filter) {
      return CellMatches(kind->columns[filter.first], cells[filter.first], filter.second);
    };
    if (std::ranges::all_of(filters, holds)) facts.push_back(&fact);
  }
  return facts;
}

std::vector<v1::ListedFact> WithProvenance(const Matrix& matrix,
                                           const std::vector<FactRef>& facts) {
  // A build's row is corrected by rows for its whole series; any other by one with its key.
  const auto group_of = [](const v1::Fact& fact) {
    return fact.has_build()
               ? fact.build().framework() + VersionCell(fact.build().version()).Series().ToString()
               : FactKey(fact);
  };
  std::multimap<std::string, FactRef> curated;
  std::set<int> kinds;
  std::vector<v1::ListedFact> result;
  for (const FactRef fact : facts) {
    v1::ListedFact& listed = result.emplace_back();
    *listed.mutable_fact() = *fact;
    listed.mutable_fact()->clear_document();
    *listed.mutable_document() = matrix.facts().DocumentOf(fact);
    if (matrix.facts().IsCurated(fact)) continue;
    if (kinds.insert(fact->kind_case()).second) {
      for (const FactRef other : matrix.facts().Of(fact->kind_case())) {
        if (matrix.facts().IsCurated(other)) curated.emplace(group_of(*other), other);
      }
    }
    const auto [first, last] = curated.equal_range(group_of(*fact));
    listed.set_overridden(std::any_of(
        first, last, [&](const auto& entry) { return Overrides(*entry.second, *fact); }));
  }
  return result;
}

}  // namespace gpucompat
