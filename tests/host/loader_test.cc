// The loader model against glibc's loader, on seeded layouts of tiny libraries.
#include "inspect/host/loader/loader.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/support/support.h"
#include "tests/support/tiny_elf.h"

namespace gpucompat {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using test::Must;
using test::TinyElf;
using Lines = std::vector<std::string>;

constexpr int kFolders = 5;
constexpr int kNames = 6;

// The layouts are some 20,000 small files, which take minutes to make and remove on a busy disk.
void KeepScratchInMemory() {
  struct statvfs memory{};
  if (statvfs("/dev/shm", &memory) == 0 && (memory.f_flag & ST_NOEXEC) == 0 &&
      access("/dev/shm", W_OK) == 0) {
    setenv("TMPDIR", "/dev/shm", 1);
  }
}

struct Request {
  std::string name;
  int caller = 0;  // As loader_probe takes it.
};

class Layout {
 public:
  explicit Layout(unsigned seed) : random_(seed), root_(fs::canonical(folder_.path()).string()) {
    for (int folder = 0; folder < kFolders; ++folder) {
      fs::create_directory(StrCat(root_, "/d", folder));
      for (int name = 0; name < kNames; ++name) {
        if (Chance(55)) AddFile(StrCat("d", folder, "/"), name);
      }
    }
    for (const char* subfolder :
         {"glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v3", "glibc-hwcaps/other", "tls", "x86_64",
          "tls/x86_64", "haswell", "xeon_phi", "aarch64"}) {
      if (const int name = Below(2); Chance(20)) AddFile(StrCat("d3/", subfolder, "/"), name);
    }
    fs::create_directories(root_ + "/deep/er");
    fs::create_directory_symlink("../../d1", root_ + "/deep/er/link");
    // The programs have "$ORIGIN/../d0" as their RPATH or RUNPATH, or neither.
    const std::string kind = Pick({"plain", "rpath", "runpath"});
    fs::create_directory(root_ + "/bin");
    fs::copy_file(test::ProgramPath("../tests/host/loader_probe_" + kind), root_ + "/bin/probe");
    fs::create_symlink("../../bin/probe", program());
    if (Chance(60)) variables_["LD_LIBRARY_PATH"] = SearchPath(true);
    if (Chance(10)) variables_["LD_PRELOAD"] = AnyPath();
    for (int i = 0; i < 6; ++i) {
      std::string name = Chance(i == 0 ? 80 : 20) ? AnyPath() : Name(Below(kNames));
      requests_.push_back({std::move(name), Below(i + 1)});
    }
  }

  // Lets ldconfig index some folders, then removes a file so that the cache may be stale.
  void MakeCache() {
    folder_.Write("conf", StrCat(root_, "/d3\n", root_, "/d", Below(kFolders), "\n"));
    Must(RunProcess({{"/sbin/ldconfig", "-X", "-i", "-f", root_ + "/conf", "-C", cache()}}));
    fs::remove(AnyPath());
  }

  Lines Real() const {
    Command command{
        .arguments = {"/usr/bin/env"}, .inherit_environment = false, .directory = working_folder()};
    if (fs::exists(cache())) {
      command.arguments = {
          "/usr/bin/unshare",
          "-rm",
          "/bin/sh",
          "-c",
          R"(/bin/mount -n --bind "$0" /etc/ld.so.cache && exec /usr/bin/env "$@")",
          cache()};
    }
    for (const auto& [name, value] : variables_)
      command.arguments.push_back(StrCat(name, "=", value));
    command.arguments.push_back(program());
    for (const Request& request : requests_) {
      command.arguments.insert(command.arguments.end(), {request.name, StrCat(request.caller)});
    }
    const ProcessResult result = Must(RunProcess(command));
    if (result.exit_code != 0) return {"does not start"};
    Lines lines;
    for (const std::string& line : Lines(absl::StrSplit(result.out, '\n'))) {
      if (line == "ok" || line == "fail") lines.push_back(line);
      if (absl::StrContains(line, "libt"))
        lines.push_back(fs::canonical(fs::path(working_folder()) / line));
    }
    return lines;
  }

  Lines Predicted(std::map<Route, int>& routes, int& in_subfolders) const {
    const std::unique_ptr<FileSystem> files = OpenDisk();
    Host host = ThisHost(*files);
    host.variables = variables_;
    host.working_folder = working_folder();
    const auto system =
        fs::exists(cache()) ? ReadSystemLibraries(host, cache()) : ReadSystemLibraries(host);
    Loader loader(host, system, program());
    if (!loader.start_failures().empty()) return {"does not start"};
    Lines lines;
    std::vector<int> callers = {kProgram};
    for (const Request& request : requests_) {
      Loader trial = loader;
      const bool opened = trial.Open(request.name, callers[request.caller]).empty();
      if (opened) loader = trial;
      callers.push_back(opened ? *loader.Find(request.name) : kProgram);
      lines.emplace_back(opened ? "ok" : "fail");
    }
    for (const LoadedObject& object : loader.objects()) {
      if (!absl::StrContains(object.real_path, "libt")) continue;
      lines.push_back(object.real_path);
      ++routes[object.location.route];
      in_subfolders += static_cast<int>(ParentOf(ParentOf(object.real_path)) != root_);
    }
    return lines;
  }

 private:
  int Below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  bool Chance(int percent) { return Below(100) < percent; }
  std::string Pick(const Lines& choices) { return choices[random_() % choices.size()]; }
  static std::string Name(int index) { return StrCat("libt", index, ".so.1"); }
  std::string program() const { return root_ + "/deep/er/python"; }
  std::string cache() const { return root_ + "/cache"; }
  std::string working_folder() const { return root_ + "/d4"; }
  std::string AnyPath() {
    const int folder = Below(kFolders);
    return StrCat(root_, "/d", folder, "/", Name(Below(kNames)));
  }

  std::string SearchPath(bool is_variable) {
    Lines entries;
    for (int count = 1 + Below(3); count > 0; --count) {
      const std::string folder = StrCat("d", Below(kFolders));
      entries.push_back(
          Pick({StrCat(root_, "/", folder), StrCat(root_, "/", folder, "//"),
                "$ORIGIN/../" + folder, "${ORIGIN}/../" + folder, "$ORIGIN", "../" + folder,
                root_ + "/deep/er/link", root_ + "/absent", "$ORIGINAL", ""}));
    }
    return absl::StrJoin(entries, is_variable && Chance(20) ? ";" : ":");
  }

  void AddFile(const std::string& folder, int index) {
    const std::string path = folder + Name(index);
    TinyElf library{.soname = Chance(92) ? Name(index) : Pick({"", Name(Below(kNames))})};
    for (int other = 0; other < kNames; ++other) {
      if (other == index || !Chance(other > index ? 25 : 3)) continue;
      library.needed.push_back(Name(other));
      if (Chance(20)) library.version_needs[Name(other)] = Pick({"V1", "V2"});
    }
    if (Chance(50)) library.rpath = SearchPath(false);
    if (Chance(35)) library.runpath = SearchPath(false);
    if (Chance(70)) library.versions = Chance(50) ? Lines{"V1"} : Lines{"V1", "V2"};
    library.no_default_folders = Chance(5);
    if (Chance(4)) library.machine = EM_PPC64;
    if (Chance(4)) library.word_class = ELFCLASS32;
    if (Chance(3)) {
      folder_.Write(path, Pick({"", std::string(200, '#')}));
    } else if (Chance(12) && folder < "d4" && folder.size() == 3) {
      // A link into the next folder: to a file, to nothing, or to another link.
      fs::create_symlink(StrCat("../d", folder[1] - '0' + 1, "/", Name(index)),
                         StrCat(root_, "/", path));
    } else {
      folder_.Write(path, library.Build());
    }
  }

  std::mt19937 random_;
  test::TempDir folder_;
  std::string root_;
  Variables variables_;
  std::vector<Request> requests_;
};

TEST(Loader, AgreesWithGlibcOnSeededLayouts) {
  KeepScratchInMemory();
  std::map<Route, int> routes;
  int in_subfolders = 0;
  int failures = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    const Layout layout(seed);
    const Lines real = layout.Real();
    EXPECT_EQ(layout.Predicted(routes, in_subfolders), real) << "seed " << seed;
    failures += static_cast<int>(std::ranges::count(real, "fail"));
  }
  // The layouts must exercise what they are meant to.
  for (const Route route : {Route::kPath, Route::kRpath, Route::kLibraryPath, Route::kRunpath}) {
    EXPECT_GT(routes[route], 20) << static_cast<int>(route);
  }
  EXPECT_GT(in_subfolders, 10);
  EXPECT_GT(failures, 200);
}

TEST(Loader, AgreesWithGlibcOnSeededLayoutsWithACache) {
  const auto trial = RunProcess(
      {{"/usr/bin/unshare", "-rm", "/bin/mount", "-n", "--bind", "/dev/null", "/etc/ld.so.cache"}});
  if (!trial.ok() || trial->exit_code != 0) GTEST_SKIP() << "needs a private mount namespace";
  KeepScratchInMemory();
  std::map<Route, int> routes;
  int in_subfolders = 0;
  for (unsigned seed = 1000; seed < 1100; ++seed) {
    Layout layout(seed);
    layout.MakeCache();
    EXPECT_EQ(layout.Predicted(routes, in_subfolders), layout.Real()) << "seed " << seed;
  }
  EXPECT_GT(routes[Route::kCache], 20);
  EXPECT_GT(in_subfolders, 10);
}

TEST(Loader, SearchesOnlyUnderItsRoot) {
  const test::TempDir root;
  root.Write("opt/real/liba.so.1.2",
             TinyElf{.soname = "liba.so.1", .needed = {"libc.so.6"}}.Build());
  root.Write("usr/lib64/liba.so.1", TinyElf{.soname = "liba.so.1"}.Build());
  fs::create_directory(root.path() / "opt/links");
  fs::create_symlink("/../../opt/real/liba.so.1.2", root.path() / "opt/links/liba.so.1");
  fs::create_symlink("loop", root.path() / "opt/loop");
  const std::unique_ptr<FileSystem> files = OpenDisk(root.path());
  Host host = ThisHost(*files);
  host.variables = {{"LD_LIBRARY_PATH", "/opt/loop:/opt/links"}};
  Loader loader(host, ReadSystemLibraries(host), "/bin/python");

  const std::vector<LoadFailure> failures = loader.Open("liba.so.1");
  EXPECT_EQ(loader.object(Must(loader.Find("liba.so.1"))).real_path, "/opt/real/liba.so.1.2");
  EXPECT_THAT(failures, testing::ElementsAre(testing::Field(&LoadFailure::name, "libc.so.6")));
  const std::vector<Location> candidates = loader.Candidates("liba.so.1", kProgram);
  ASSERT_EQ(candidates.size(), 2U);
  EXPECT_EQ(candidates[1].path, "/usr/lib64/liba.so.1");
  EXPECT_EQ(candidates[1].route, Route::kDefault);
}

}  // namespace
}  // namespace gpucompat
