// What one shared library in a wheel holds and asks for.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "inspect/binary/fatbin.h"

namespace gpucompat {

// The name of one of NVIDIA's libraries, such as "libcudnn-463fd6d5.so.8.9.7".
struct NvidiaLibrary {
  std::string stem;      // "cudnn"
  std::string version;   // "8.9.7"; may be empty.
  bool renamed = false;  // A vendored copy has a hash in its name.

  // Nothing for any other library.
  static std::optional<NvidiaLibrary> Parse(const std::string& file_name);
  std::string Soname() const {
    return "lib" + stem + ".so" + (version.empty() ? "" : ".") + version;
  }
  std::string Major() const { return version.substr(0, version.find('.')); }
  auto operator<=>(const NvidiaLibrary&) const = default;
};

// How a library calls the package that it was compiled against. Of two, the greater counts.
enum class Binding : std::uint8_t { kNone, kStable, kCpp, kCxx11, kPreCxx11 };

struct WheelLibrary {
  std::string file_name;
  std::optional<Version> glibc;  // The highest symbol version that it needs.
  DeviceCode code;
  std::optional<Version> cuda;  // The series that compiled `code`.
  std::set<NvidiaLibrary> linked;
  std::set<NvidiaLibrary> named;  // In its constants, as for dlopen.
  std::string bound_to;
  Binding binding = Binding::kNone;
  bool uses_cxx11 = false;   // It imports a symbol of libstdc++'s new ABI.
  std::string exported_abi;  // As in v1::Wheel, if others are bound to it.
};

inline constexpr std::size_t kMaxImports = 50'000;

// InvalidArgument if it is damaged. A package's CUDA release is that of its first widest library,
// so `cuda`, which means unpacking a cubin, is left unset unless this one is wider than `widest`.
absl::StatusOr<WheelLibrary> ReadWheelLibrary(const std::string& file_name, const ElfFile& file,
                                              const DeviceCode& widest = {});

}  // namespace gpucompat
