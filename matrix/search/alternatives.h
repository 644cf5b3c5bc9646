// What a fix may change, and the values that it may give each part, the most natural first.
#pragma once

#include <string>
#include <vector>

#include "matrix/search/search.h"

namespace gpucompat {

class Alternatives {
 public:
  // `keep` holds canonical names of terms. Both arguments must outlive it.
  Alternatives(const Question* question, const std::vector<std::string>* keep);

  // Each is one part, or for an image its five, or one of the freedoms in search.h.
  const std::vector<Parts>& changes() const { return changes_; }
  bool Keeps(absl::string_view name) const;
  // A fix's goal with these parts free. It points into this.
  Goal GoalFor(Parts free);

 private:
  void ListImages();
  void ListModules();
  void ListDrivers();
  void ListHardware();

  const Question& question_;
  const Assignment& present_;
  const std::vector<std::string>& keep_;
  std::vector<Parts> changes_;
  Parts listed_ = 0;
  std::vector<Version> drivers_;
  std::vector<Hardware> hardware_;
  std::vector<ImageChoice> images_;
  std::vector<const Module*> modules_;
};

}  // namespace gpucompat
