// The files that a command can see: those of the project, or those copied into a container.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/project/budget.h"
#include "inspect/project/formats/ignore_file.h"
#include "inspect/project/formats/source_text.h"

namespace gpucompat {

// Cheap to copy; all copies share one budget, from which each read is paid. Paths are normal
// (NormalPath). In a container they are absolute, and never reach this machine's own files.
class FileView {
 public:
  // `overlay` must outlive the view.
  static FileView OfDisk(const Overlay* overlay) { return {true, overlay}; }
  static FileView OfContainer(const Overlay* overlay) { return {false, overlay}; }

  // From now on, `path` shows a file or folder of this machine, but for what is `ignored`.
  void Mount(const std::string& path, const std::string& on_disk,
             std::shared_ptr<const IgnoreFile> ignored = nullptr);
  // From now on, `path` shows what `other` has at `from`.
  void MountFrom(const std::string& path, const FileView& other, const std::string& from);
  void Write(const std::string& path, SourceText content);
  // Hides a file whose content is no longer known.
  void Forget(const std::string& path);

  // Nothing for a file that is absent, unreadable, or not text.
  std::optional<SourceText> Read(const std::string& path) const;
  bool Has(const std::string& path) const;

  const Budget& budget() const { return budget_; }

 private:
  struct Entry {
    std::string path;
    std::string on_disk;  // Empty for one that was written or forgotten.
    std::shared_ptr<const SourceText> content;
    std::shared_ptr<const IgnoreFile> ignored;
  };
  FileView(bool on_disk, const Overlay* overlay) : on_disk_(on_disk), overlay_(overlay) {}
  void Add(Entry entry);
  std::optional<Entry> Find(const std::string& path) const;

  bool on_disk_;
  const Overlay* overlay_;
  std::vector<Entry> entries_;
  Budget budget_;
};

// What is left of `path` under `folder`: "." for the folder itself, and nothing outside it.
std::optional<std::string> PathUnder(const std::string& path, const std::string& folder);

}  // namespace gpucompat
