// Diagnoses a log with the bundled matrix.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "data/bundled.h"
#include "inspect/log/diagnose.h"
#include "inspect/log/scanner.h"
#include "matrix/spec/terms.h"
#include "tests/support/support.h"

namespace gpucompat::test::logs {

using Words = std::vector<std::string>;

inline const Matrix& Bundled() {
  static const std::shared_ptr<const Matrix> matrix =
      Must(Matrix::Create({std::shared_ptr<void>(), &BundledSnapshot()}));
  return *matrix;
}

inline v1::DiagnoseResponse Ask(const std::string& log, const Words& terms = {},
                                const CheckOptions& options = {}) {
  return Must(Diagnose(Bundled(), Must(ScanLog(log)), Must(ParseStack(terms)), "a.log", options));
}

// The cause, or else "works" or "unknown".
inline std::string Outcome(const v1::DiagnoseResponse& response) {
  if (response.verdict() == v1::VERDICT_INCOMPATIBLE) return response.cause();
  return Works(response.verdict()) ? "works" : "unknown";
}

inline std::string FirstFixes(const v1::DiagnoseResponse& response) {
  std::string text;
  for (int i = 0; i < std::min(3, response.fixes_size()); ++i) {
    absl::StrAppend(&text, response.fixes(i).summary(), " ",
                    absl::StrJoin(response.fixes(i).commands(), " "), "\n");
  }
  return text;
}

}  // namespace gpucompat::test::logs
