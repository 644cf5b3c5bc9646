#include "inspect/project/file_view.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "util/marks.h"

namespace gpucompat {

std::optional<std::string> PathUnder(const std::string& path, const std::string& folder) {
  if (path == folder) return ".";
  const std::string start = folder == "/" ? folder : folder + "/";
  if (!absl::StartsWith(path, start)) return std::nullopt;
  return path.substr(start.size());
}

void FileView::Add(Entry entry) {
  budget_.SpendOn(entry.on_disk);
  if (budget_.SpendOn(entry.path)) entries_.push_back(std::move(entry));
}

void FileView::Mount(const std::string& path, const std::string& on_disk,
                     std::shared_ptr<const IgnoreFile> ignored) {
  Add({path, on_disk, nullptr, std::move(ignored)});
}

void FileView::MountFrom(const std::string& path, const FileView& other, const std::string& from) {
  if (!budget_.Spend(Budget::kPerItem * other.entries_.size())) return;
  for (Entry entry : std::vector(other.entries_)) {
    if (const std::optional<std::string> inside = PathUnder(entry.path, from)) {
      entry.path = NormalPath(path, *inside);
    } else if (const auto rest = PathUnder(from, entry.path); rest && !entry.on_disk.empty()) {
      entry = {path, NormalPath(entry.on_disk, *rest), nullptr, entry.ignored};
    } else {
      continue;
    }
    Add(std::move(entry));
  }
}

void FileView::Write(const std::string& path, SourceText content) {
  budget_.SpendOn(content.text);
  budget_.Spend(Budget::kPerItem * CountMarks(content.text, "\n"));
  Add({path, "", std::make_shared<const SourceText>(std::move(content))});
}

void FileView::Forget(const std::string& path) { Add({path}); }

std::optional<FileView::Entry> FileView::Find(const std::string& path) const {
  std::error_code error;
  if (!budget_.Spend(Budget::kPerItem * entries_.size())) return std::nullopt;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (entry->on_disk.empty()) {
      if (entry->path == path) return entry->content ? std::optional(*entry) : std::nullopt;
    } else if (const std::optional<std::string> rest = PathUnder(path, entry->path)) {
      const std::string file = NormalPath(entry->on_disk, *rest);
      if (!std::filesystem::is_regular_file(file, error)) continue;
      if (entry->ignored == nullptr || (budget_.Spend(Budget::kPerItem * entry->ignored->size()) &&
                                        !entry->ignored->Excludes(file)))
        return Entry{path, file};
    }
  }
  if (on_disk_ && std::filesystem::is_regular_file(path, error)) return Entry{path, path};
  return std::nullopt;
}

std::optional<SourceText> FileView::Read(const std::string& path) const {
  const std::optional<Entry> entry = Find(path);
  if (!entry || !budget_.Spend(Budget::kPerFile)) return std::nullopt;
  absl::StatusOr<SourceText> source =
      entry->content ? *entry->content : ReadSource(entry->on_disk, *overlay_);
  if (!source.ok() || !budget_.Spend(source->text.size())) return std::nullopt;
  return *std::move(source);
}

bool FileView::Has(const std::string& path) const { return Find(path).has_value(); }

}  // namespace gpucompat
