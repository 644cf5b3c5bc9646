#include "store/rollbacks.h"

#include <map>

#include "util/status.h"

namespace gpucompat {
namespace {

PageEdition RolledBackEdition(const CitedFact& fact) {
  return {fact.document.url(), fact.document.sha256()};
}

}  // namespace

absl::Status RecordRollback(SqlConnection& sql, const std::string& source,
                            const FactChanges& changes) {
  std::set<PageEdition> undone;
  std::set<PageEdition> restored;
  for (const CitedFact& fact : changes.removed) undone.insert(RolledBackEdition(fact));
  for (const CitedFact& fact : changes.added) restored.insert(RolledBackEdition(fact));
  for (const FactChanges::Change& change : changes.changed) {
    undone.insert(RolledBackEdition(change.before));
    restored.insert(RolledBackEdition(change.after));
  }
  ASSIGN_OR_RETURN(const SqlRows pages,
                   sql.Query("SELECT url, sha256 FROM pages WHERE source = $1", {source}));
  std::map<std::string, std::string> archived;
  for (const SqlRow& row : pages) archived[row[0]] = row[1];

  // A fact cites the edition in which it was first read, and the page may have changed since. A
  // fact that comes back was dropped by the archived edition.
  std::set<PageEdition> held = undone;
  for (const std::set<PageEdition>* editions : {&undone, &restored}) {
    for (const auto& [url, sha256] : *editions) {
      if (archived.contains(url)) held.emplace(url, archived.at(url));
    }
  }
  for (const PageEdition& edition : restored) {
    if (undone.contains(edition)) continue;
    held.erase(edition);
    RETURN_IF_ERROR(
        sql.Execute("DELETE FROM rolled_back WHERE source = $1 AND url = $2 AND sha256::text = $3",
                    {source, edition.first, edition.second}));
  }
  for (const auto& [url, sha256] : held) {
    if (sha256.empty()) continue;  // Curated.
    RETURN_IF_ERROR(
        sql.Execute("INSERT INTO rolled_back VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                    {source, url, sha256}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::set<PageEdition>> ReadRolledBack(SqlConnection& sql,
                                                     const std::string& source) {
  ASSIGN_OR_RETURN(const SqlRows rows,
                   sql.Query("SELECT url, sha256 FROM rolled_back WHERE source = $1", {source}));
  std::set<PageEdition> editions;
  for (const SqlRow& row : rows) editions.emplace(row[0], row[1]);
  return editions;
}

absl::Status EndRollbacks(SqlConnection& sql, const std::string& source) {
  return sql.Execute("DELETE FROM rolled_back WHERE source = $1", {source});
}

}  // namespace gpucompat
