#include "crawler/page_reader.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "crawler/extract/extractor.h"
#include "crawler/pattern.h"
#include "crawler/url.h"
#include "matrix/facts/fact_schema.h"
#include "matrix/spec/version.h"
#include "util/decode.h"
#include "util/status.h"
#include "util/text.h"

namespace gpucompat {
namespace {

absl::StatusOr<v1::Fact> ToFact(Statement statement) {
  const FactKind* kind = FindFactKind(statement.kind);
  if (kind == nullptr) return absl::InternalError("no such kind of fact");
  std::vector<std::string> cells;
  cells.reserve(kind->columns.size());
  for (const FactColumn& column : kind->columns) cells.push_back(statement.cells[column.name]);
  if (statement.cells.size() != cells.size()) return absl::InternalError("no such column");
  return FactFromCells(*kind, cells);
}

void KeepValidFacts(const Findings& findings, PageReading& reading) {
  reading.problems = findings.problems;
  std::map<std::string, std::size_t> positions;
  for (const Statement& statement : findings.statements) {
    const absl::StatusOr<v1::Fact> fact = ToFact(statement);
    if (!fact.ok()) {
      reading.problems.push_back(
          absl::StrCat("cannot read ", statement.kind, " ",
                       absl::StrJoin(statement.cells, " ", absl::PairFormatter("=")), ": ",
                       fact.status().message()));
      continue;
    }
    const auto [entry, is_new] = positions.try_emplace(FactKey(*fact), reading.facts.size());
    if (is_new) {
      reading.facts.push_back(*fact);
      continue;
    }
    const Filling filling = FillGaps(reading.facts[entry->second], *fact);
    if (filling.conflicting.empty()) continue;
    reading.problems.push_back(absl::StrCat("an earlier row gives another ",
                                            JoinWords(filling.conflicting), " than ",
                                            DescribeFact(*fact), ", and is the one taken"));
  }
}

std::vector<Link> LinksFor(const PageRule& rule, const std::vector<std::string>& addresses) {
  const VersionRange range = VersionRange::Parse(rule.versions).value_or(VersionRange());
  std::set<std::pair<Version, std::string>> found;
  for (const std::string& address : addresses) {
    const Groups groups = FindGroups(address, rule.link);
    if (groups.empty()) continue;
    const Version version = Version::Parse(groups.size() > 1 ? groups[1] : "").value_or(Version());
    if (!range.Contains(version)) continue;
    std::map<std::string, std::string> marks;
    for (std::size_t i = 0; i < groups.size(); ++i) marks[absl::StrCat("\\", i)] = groups[i];
    found.emplace(version, rule.url.empty() ? address : absl::StrReplaceAll(rule.url, marks));
  }
  std::vector<Link> links;
  links.reserve(found.size());
  for (const auto& [version, url] : found) links.push_back({url, &rule});
  return links;
}

void AddLinks(const PageRule& rule, const Page& page, PageReading& reading) {
  std::vector<std::string> addresses;
  for (const std::string& link : page.document.links) {
    if (const auto url = Url::Parse(link, page.url)) addresses.push_back(url->ToString());
  }
  for (const std::string& text : page.json.Texts()) {
    if (const auto url = Url::Parse(text)) addresses.push_back(url->ToString());
  }
  for (const PageRule& child : rule.follow) {
    std::ranges::move(LinksFor(child, addresses), std::back_inserter(reading.links));
  }
}

// The title gives away a login or error page.
std::string TitleHint(const Document& document) {
  return document.title.empty() ? "" : " (it is titled \"" + document.title + "\")";
}

}  // namespace

absl::StatusOr<PageReading> ReadPage(const PageRule& rule, const std::string& url,
                                     absl::string_view body) {
  if (body.empty()) return absl::DataLossError("the page is empty");
  const Extractor* extractor = FindExtractor(rule.extractor);
  Page page{.url = url, .options = rule.options};
  const bool json = extractor == nullptr ? absl::EndsWith(url, ".json") : extractor->reads_json;
  const bool is_markup = Matches(body, R"(^\s*<)");
  if (json && !is_markup) {
    ASSIGN_OR_RETURN(page.json, ParseJson(body));
  } else if (extractor != nullptr && extractor->reads_text && !is_markup) {
    page.text = ToUtf8(body);
  } else {
    ASSIGN_OR_RETURN(page.document, ParseDocument(url, body));
  }
  PageReading reading;
  if (extractor != nullptr) {
    Findings findings;
    extractor->extract(page, findings);
    if (findings.statements.size() == Findings::kMaxStatements) {
      return absl::OutOfRangeError("the page states too many facts");
    }
    KeepValidFacts(findings, reading);
    if (reading.facts.empty()) {
      return absl::DataLossError(
          absl::StrCat("the page yields no facts", TitleHint(page.document),
                       reading.problems.empty() ? "" : ": " + reading.problems.front()));
    }
  }
  if (!rule.follow.empty()) AddLinks(rule, page, reading);
  if (extractor == nullptr && reading.links.empty()) {
    return absl::DataLossError("the page has no links to follow" + TitleHint(page.document));
  }
  return reading;
}

Filling FillGaps(v1::Fact& fact, const v1::Fact& other) {
  const FactKind& kind = *KindOf(fact);
  const std::vector<std::string> ours = FactCells(fact);
  const std::vector<std::string> theirs = FactCells(other);
  Filling filling;
  std::vector<std::string> cells = ours;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (theirs[i].empty() || theirs[i] == ours[i]) continue;
    (ours[i].empty() ? filling.filled : filling.conflicting).push_back(kind.columns[i].name);
    if (ours[i].empty()) cells[i] = theirs[i];
  }
  if (filling.filled.empty()) return filling;
  absl::StatusOr<v1::Fact> fuller = FactFromCells(kind, cells);
  if (!fuller.ok()) return {};
  fuller->set_document(fact.document());
  fuller->set_note(fact.note());
  fact = *std::move(fuller);
  return filling;
}

}  // namespace gpucompat
