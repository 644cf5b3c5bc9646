#include "inspect/project/setup.h"

#include "absl/strings/str_split.h"

namespace gpucompat {

void Setup::AddLoaderPath(const Mention& list, LoaderFolder::Through through) {
  for (const absl::string_view entry : absl::StrSplit(list.text, ':', absl::SkipEmpty())) {
    loader_folders.push_back({NormalPath("", std::string(entry)), list.place, through});
  }
}

void Setup::Append(const Setup& other) {
  for (Request request : other.requests) {
    request.step += steps;
    requests.push_back(std::move(request));
  }
  for (Compilation compilation : other.compilations) {
    compilation.step += steps;
    compilations.push_back(std::move(compilation));
  }
  steps += other.steps;
  extras_used.insert(extras_used.end(), other.extras_used.begin(), other.extras_used.end());
  if (!other.extras_offered.empty()) extras_offered = other.extras_offered;
  assigned.insert(other.assigned.begin(), other.assigned.end());
  if (other.python) python = other.python;
  if (other.allowed_python) allowed_python = other.allowed_python;
  loader_folders.insert(loader_folders.end(), other.loader_folders.begin(),
                        other.loader_folders.end());
  unresolved.insert(unresolved.end(), other.unresolved.begin(), other.unresolved.end());
  files.insert(other.files.begin(), other.files.end());
}

}  // namespace gpucompat
