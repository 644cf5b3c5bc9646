// Stacks as people write them: "name=2.11", "name>=2", "gpu=RTX 3090".
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "matrix/spec/names.h"
#include "matrix/spec/stack.h"

namespace gpucompat {

inline constexpr int kMaxTerms = 64;
inline constexpr std::size_t kMaxTermBytes = 512;

// InvalidArgument names the term at fault. Only syntax is checked: whether the matrix knows a
// version or GPU is part of the verdict.
absl::StatusOr<Stack> ParseStack(const std::vector<std::string>& terms);
// Adds one term. A second, different value for a name that takes only one is InvalidArgument.
absl::Status AddTerm(absl::string_view term, Stack& stack);

// The canonical terms, which parse back to the stack without its observations.
std::vector<std::string> ToTerms(const Stack& stack);
std::string ToTerm(const PackageTerm& package);

// The canonical form of a term's name. InvalidArgument, with a suggestion, for a near miss of a
// framework or of a part of the host; any other name is a package's.
absl::StatusOr<std::string> CanonicalTermName(absl::string_view name);
// Whether a canonical name is a package's, and not "cuda", "gpu" or the like.
bool IsPackageName(absl::string_view name);
// InvalidArgument if `name` is none of `known` and no GPU package, but looks like a slip for one.
absl::Status CheckNearMiss(absl::string_view name, const std::vector<std::string>& known);

// The stack with no packages but exact releases of frameworks: what a run on a host speaks of.
Stack OnlyFrameworks(Stack stack);
// The stack without its driver, platform, GPUs and instances.
Stack WithoutHost(Stack stack);

// The stack with `package` in place of every term of its project.
Stack WithPackage(Stack stack, PackageTerm package);

absl::string_view RuntimeName(ContainerRuntime runtime);  // "cdi", "legacy"
absl::string_view OsName(Os os);                          // "linux", "windows", "wsl"
absl::string_view ArchName(Arch arch);                    // "x86_64", "aarch64"

}  // namespace gpucompat
