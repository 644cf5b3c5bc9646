#include "tests/verify/test_driver.h"

#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"

namespace gpucompat::test {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

constexpr const char* kPython = "/usr/bin/python3";
constexpr const char* kPassingModule = R"(import os, sys
script = sys.modules["__main__"]
if sys.argv[1] == "torch":  # And not an add-on that imports it.
    script.send("compared", "0\t0.01\ty")
    script.send("end", "done")
    os._exit(0)
)";

fs::path Doubles() { return fs::path(ProgramPath("gpucompat")).parent_path() / "../tests/verify"; }

}  // namespace

std::map<std::string, std::string> TestDriverVariables(const TestDriver& driver) {
  std::string path = (Doubles() / "driver").lexically_normal();
  if (!driver.libraries.empty()) absl::StrAppend(&path, ":", driver.libraries.string());
  std::string visible;
  for (int i = 0; i < driver.gpus; ++i) absl::StrAppend(&visible, i == 0 ? "" : ",", i);
  return {{"LD_LIBRARY_PATH", path},
          {"PATH", "/nonexistent"},
          {"VIRTUAL_ENV", ""},
          {"CUDA_VISIBLE_DEVICES", visible},
          {"GPUCOMPAT_TEST_GPUS", StrCat(driver.gpus)},
          {"GPUCOMPAT_TEST_MACHINE", driver.machine},
          {"GPUCOMPAT_TEST_FAULT", driver.fault},
          {"GPUCOMPAT_TEST_FAULTY_GPU", StrCat(driver.faulty_gpu)},
          {"GPUCOMPAT_TEST_STATUS", StrCat(driver.status)},
          {"GPUCOMPAT_TEST_MESSAGE", driver.message},
          {"GPUCOMPAT_TEST_NAME", driver.name},
          {"GPUCOMPAT_TEST_CAPABILITY", StrCat(driver.capability)},
          {"GPUCOMPAT_TEST_DRIVER_CUDA", StrCat(driver.driver_cuda)},
          {"GPUCOMPAT_TEST_CUDA", StrCat(driver.cuda)},
          {"GPUCOMPAT_TEST_CUDNN", StrCat(driver.cudnn)},
          {"GPUCOMPAT_TEST_TRACE", driver.trace}};
}

fs::path WriteTestLibraries(const fs::path& folder, int cudnn_major) {
  std::vector<std::string> names = {"cudart.so.12",
                                    "nvrtc.so.12",
                                    "cublas.so.12",
                                    "cublasLt.so.12",
                                    "cufft.so.11",
                                    "curand.so.10",
                                    "cusolver.so.11",
                                    "cusparse.so.12",
                                    "nvJitLink.so.12",
                                    "cupti.so.12",
                                    StrCat("cudnn.so.", cudnn_major)};
  const std::map<int, std::vector<std::string>> parts = {
      {7, {}},
      {8, {"ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer", "adv_train"}},
      {9,
       {"graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled",
        "engines_runtime_compiled"}}};
  for (const std::string& part : parts.at(cudnn_major)) {
    names.push_back(StrCat("cudnn_", part, ".so.", cudnn_major));
  }
  fs::create_directories(folder);
  for (const std::string& name : names) {
    fs::copy_file(Doubles() / "libdouble_libraries.so", folder / ("lib" + name));
  }
  // Where a toolkit's runtime has its release.
  fs::rename(folder / "libcudart.so.12", folder / "libcudart.so.12.4.127");
  fs::create_symlink("libcudart.so.12.4.127", folder / "libcudart.so.12");
  return folder;
}

fs::path WriteTestPython(const TempDir& folder, const std::string& framework,
                         const std::string& version, const std::string& module_text) {
  if (framework != "torch") throw std::invalid_argument("only torch has a stand-in");
  const std::string tag = fs::canonical(kPython).filename();
  const std::string site = StrCat("venv/lib/", tag, "/site-packages/");
  folder.Write("venv/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n");
  folder.Write(StrCat(site, "torch-", version, ".dist-info/METADATA"),
               StrCat("Name: torch\nVersion: ", version, "\n"));
  folder.Write(site + "torch/__init__.py", module_text.empty() ? kPassingModule : module_text);
  folder.Write(site + "torch/version.py",
               StrCat("__version__ = '", version, "+cu124'\ncuda = '12.4'\n"));
  WriteTestLibraries(folder.path() / site / "nvidia/all/lib");
  const fs::path python = folder.path() / "venv/bin/python";
  fs::create_directories(python.parent_path());
  fs::create_symlink(kPython, python);
  return python;
}

}  // namespace gpucompat::test
