#include "engine/gnn/import/columns.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::gnn {
namespace {

using orrery::v1::GnnImportRequest;
using Words = std::initializer_list<std::string_view>;

constexpr int64_t kMostUnnamedEdgeColumns = 16;

// In lower case, and letters and digits only. Neo4j's ":START_ID(Person)" is "startid".
std::string HeadingKey(std::string_view heading) {
  if (absl::StrContains(heading, "ID(")) heading = heading.substr(0, heading.find('('));
  std::string key = absl::AsciiStrToLower(heading);
  std::erase_if(key, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); });
  return key;
}

bool IsOneOf(std::string_view key, Words words) { return std::ranges::count(words, key) > 0; }

// Such as "src", "srcid" or "src_node_id".
bool NamesAnEnd(std::string_view heading, Words stems) {
  const std::string key = HeadingKey(heading);
  return std::ranges::any_of(stems, [&](std::string_view stem) {
    return key.starts_with(stem) && IsOneOf(key.substr(stem.size()), {"", "id", "idx", "index", "node", "nodeid"});
  });
}

// "head" and "tail" are not among these: a triple runs from head to tail, and an arc of graph theory the other way.
bool NamesSource(std::string_view heading) { return NamesAnEnd(heading, {"source", "src", "from", "start"}); }
bool NamesTarget(std::string_view heading) {
  return NamesAnEnd(heading, {"target", "tgt", "dst", "dest", "destination", "to", "end"});
}

// What pandas calls its index.
bool NamesIndex(std::string_view heading) {
  return heading.empty() || IsOneOf(HeadingKey(heading), {"unnamed0", "indexlevel0"});
}

bool NamesNodes(std::string_view heading) {
  return NamesIndex(heading) || IsOneOf(HeadingKey(heading), {"id", "ids", "nid", "nodeid", "nodeids", "nodeidx"}) ||
         absl::StrContains(heading, ":ID");
}

// Such as "user_id" or "paperId", but not "valid".
bool NamesIds(std::string_view heading) {
  const std::string key = HeadingKey(heading);
  if (NamesNodes(heading) || IsOneOf(key, {"node", "index", "idx", "uid", "uuid", "guid"})) return true;
  if (key.starts_with("id") && !absl::ascii_isalnum(heading[2])) return true;
  if (!key.ends_with("id") || !absl::EndsWithIgnoreCase(heading, "id")) return false;
  const char before = heading[heading.size() - 3];
  return !absl::ascii_isalpha(before) || (absl::ascii_islower(before) && heading[heading.size() - 2] == 'I') ||
         IsOneOf(absl::StripSuffix(key, "id"),
                 {"user", "item", "paper", "product", "account", "customer", "vertex", "entity", "movie", "doc"});
}

std::vector<int> ColumnsWhere(const Table& table, absl::FunctionRef<bool(std::string_view)> fits) {
  std::vector<int> found;
  for (int column = 0; column < std::ssize(table.header()); ++column) {
    if (fits(table.header()[column])) found.push_back(column);
  }
  return found;
}

std::string HeadingsOf(const Table& table) {
  constexpr size_t kMostShown = 12;
  std::vector<std::string> names;
  std::ranges::unique_copy(table.header(), std::back_inserter(names));
  const bool is_cut = names.size() > kMostShown;
  names.resize(std::min(names.size(), kMostShown));
  for (std::string& name : names) name = Quoted(name);
  return absl::StrCat(absl::StrJoin(names, ", "), is_cut ? " and more" : "");
}

// A list has several.
absl::StatusOr<std::vector<int>> ColumnsCalled(const Table& table, std::string_view name) {
  if (table.header().empty()) {
    int number = 0;
    if (absl::SimpleAtoi(name, &number) && number >= 1 && number <= table.columns()) return std::vector{number - 1};
    return BadInput(table.name(), " has no header, so its columns are 1 to ", table.columns(), ", not ", Quoted(name));
  }
  std::vector<int> found = ColumnsWhere(table, [&](std::string_view heading) { return heading == name; });
  if (found.empty()) {
    found = ColumnsWhere(table, [&](std::string_view heading) { return absl::EqualsIgnoreCase(heading, name); });
  }
  if (found.empty()) return BadInput(table.name(), " has no column ", Quoted(name), "; it has ", HeadingsOf(table));
  return found;
}

absl::StatusOr<int> ColumnCalled(const Table& table, std::string_view name) {
  ASSIGN_OR_RETURN(const std::vector<int> found, ColumnsCalled(table, name));
  if (found.size() > 1) return BadInput(table.name(), " has ", found.size(), " columns called ", Quoted(name));
  return found[0];
}

// A name, or a range "first..last".
absl::StatusOr<std::vector<int>> ColumnsIn(const Table& table, std::string_view text) {
  absl::StatusOr<std::vector<int>> named = ColumnsCalled(table, text);
  const size_t dots = text.find("..");
  if (named.ok() || dots == std::string_view::npos) return named;
  ASSIGN_OR_RETURN(const std::vector<int> first, ColumnsCalled(table, text.substr(0, dots)));
  ASSIGN_OR_RETURN(const std::vector<int> last, ColumnsCalled(table, text.substr(dots + 2)));
  if (last.back() < first[0]) return BadInput(table.name(), ": the columns ", Quoted(text), " run backwards");
  std::vector<int> range(last.back() - first[0] + 1);
  std::iota(range.begin(), range.end(), first[0]);
  return range;
}

// But for pandas' index.
std::vector<int> ColumnsBut(const Table& table, const std::vector<int>& taken) {
  std::vector<int> rest;
  const bool may_have_index = !table.header().empty() && table.columns() > 1;
  for (int column = 0; column < table.columns(); ++column) {
    const bool is_index =
        may_have_index && NamesIndex(table.header()[column]) && (column == 0 || !table.header()[column].empty());
    if (!is_index && std::ranges::count(taken, column) == 0) rest.push_back(column);
  }
  return rest;
}

absl::StatusOr<std::array<int, 2>> EndsByHeader(const Table& table, const std::vector<int>& weight) {
  const std::vector<int> sources = ColumnsWhere(table, NamesSource);
  const std::vector<int> targets = ColumnsWhere(table, NamesTarget);
  if (sources.size() == 1 && targets.size() == 1) return std::array{sources[0], targets[0]};
  const std::vector<int> rest = table.columns() == 2 ? std::vector{0, 1} : ColumnsBut(table, weight);
  if (rest.size() == 2 && !NamesTarget(table.header()[rest[0]]) && !NamesSource(table.header()[rest[1]]) &&
      HeadingKey(table.header()[rest[0]]) != "tail") {
    return std::array{rest[0], rest[1]};
  }
  return BadInput(table.name(), " has the columns ", HeadingsOf(table),
                  "; say which are the ends of an edge with `edge_columns` SOURCE,TARGET");
}

absl::StatusOr<std::array<int, 2>> EndsByPlace(const Table& table, const std::vector<int>& weight) {
  if (table.rows() && table.columns() != 2 + std::ssize(weight)) {
    return BadInput(table.name(), " has the shape [", *table.rows(), ", ", table.columns(),
                    "]; edges must have the shape [2, E] or [E, 2], unless `edge_columns` picks two columns");
  }
  const std::vector<int> rest = ColumnsBut(table, weight);
  if (rest.size() < 2 || table.columns() > kMostUnnamedEdgeColumns) {
    return BadInput(table.name(), " has ", table.columns(), " values a row; an edge is a source and a target");
  }
  return std::array{rest[0], rest[1]};
}

}  // namespace

bool IsUsualHeading(std::string_view word) {
  return NamesIds(word) || NamesSource(word) || NamesTarget(word) ||
         IsOneOf(HeadingKey(word), {"name", "names", "nodes", "key", "weight", "label", "class"});
}

absl::StatusOr<EdgeColumns> FindEdgeColumns(const Table& table, const GnnImportRequest& request, Warnings& warnings) {
  EdgeColumns found;
  if (!request.edge_weight_column().empty()) {
    ASSIGN_OR_RETURN(found.weight.emplace_back(), ColumnCalled(table, request.edge_weight_column()));
  }
  if (!request.edge_columns().empty()) {
    ASSIGN_OR_RETURN(found.ends[0], ColumnCalled(table, request.edge_columns(0)));
    ASSIGN_OR_RETURN(found.ends[1], ColumnCalled(table, request.edge_columns(1)));
  } else {
    ASSIGN_OR_RETURN(found.ends,
                     table.header().empty() ? EndsByPlace(table, found.weight) : EndsByHeader(table, found.weight));
    if (ColumnsBut(table, found.weight).size() > 2) {
      warnings.Add(table.name(), " has ", table.columns(), " columns; column ", found.ends[0] + 1,
                   " is taken as the source and ", found.ends[1] + 1, " as the target. ",
                   "Others are not used unless `edge_weights` names one");
    }
  }
  if (found.ends[0] == found.ends[1] ||
      (!found.weight.empty() && std::ranges::count(found.ends, found.weight[0]) > 0)) {
    return BadInput(table.name(), ": the source, the target and the weight must be different columns");
  }
  return found;
}

absl::StatusOr<NodeColumns> FindFeatureColumns(const Table& table, const GnnImportRequest& request) {
  NodeColumns found;
  for (const std::string& text : request.feature_columns()) {
    ASSIGN_OR_RETURN(const std::vector<int> columns, ColumnsIn(table, text));
    found.values.insert(found.values.end(), columns.begin(), columns.end());
    if (std::ssize(found.values) > table.columns()) return BadInput(table.name(), ": a feature column is named twice");
  }
  std::vector<int> taken;
  if (!request.label_column().empty() && !request.has_labels()) {
    ASSIGN_OR_RETURN(taken, ColumnsCalled(table, request.label_column()));
  }
  std::vector<int> like_ids = ColumnsWhere(table, NamesIds);
  std::erase_if(like_ids, [&](int column) {
    return std::ranges::count(found.values, column) + std::ranges::count(taken, column) > 0 ||
           (column > 0 && table.header()[column].empty());
  });
  const auto unclear = [&](int column) {
    return BadInput(table.name(), ": column ", column + 1, ", ", Quoted(table.header()[column]), ", is headed as ids. ",
                    "Name the nodes' ids with `node_id_column`, and the features with `feature_columns`");
  };
  if (!request.node_id_column().empty()) {
    ASSIGN_OR_RETURN(found.id.emplace_back(), ColumnCalled(table, request.node_id_column()));
  } else if (request.id_column()) {
    found.id = {0};
  } else if (!like_ids.empty() && (found.values.empty() || !request.has_node_ids())) {
    if (request.has_node_ids()) {
      return BadInput(table.name(), " has ids in the column ", Quoted(table.header()[like_ids[0]]),
                      ", so leave out `node_ids`, or name the features with `feature_columns`");
    }
    const bool others_matter =
        found.values.empty() || !NamesNodes(table.header()[like_ids[0]]) || NamesIndex(table.header()[like_ids[0]]);
    if (like_ids.size() > 1 && others_matter) return unclear(like_ids[1]);
    if (like_ids[0] > 0 && !NamesNodes(table.header()[like_ids[0]])) return unclear(like_ids[0]);
    found.id = {like_ids[0]};
  }
  if (!found.values.empty()) return found;
  taken.insert(taken.end(), found.id.begin(), found.id.end());
  found.values = ColumnsBut(table, taken);
  for (const int column : like_ids) {
    if (std::ranges::binary_search(found.values, column)) return unclear(column);
  }
  return found;
}

absl::StatusOr<NodeColumns> FindLabelColumns(const Table& table, const GnnImportRequest& request) {
  NodeColumns found;
  if (!request.label_column().empty()) {
    ASSIGN_OR_RETURN(found.values, ColumnsCalled(table, request.label_column()));
    if (!request.has_labels()) return found;  // They stand beside the features.
  }
  const std::vector<int> others = ColumnsBut(table, found.values);
  if (table.columns() > 1) {
    found.id = ColumnsWhere(table, NamesIds);
    std::erase_if(found.id, [&](int column) {
      return std::ranges::count(found.values, column) > 0 ||
             IsOneOf(HeadingKey(table.header()[column]), {"classid", "labelid", "categoryid"});
    });
  }
  const auto prefer = [&](auto fits) {
    if (std::ranges::any_of(found.id, fits)) std::erase_if(found.id, std::not_fn(fits));
  };
  if (!request.node_id_column().empty()) {
    prefer([&](int column) { return table.header()[column] == request.node_id_column(); });
  }
  if (table.columns() == 2 && found.id.size() == 2) found.id = {0};
  prefer([&](int column) { return !NamesIndex(table.header()[column]); });
  prefer([&](int column) { return NamesNodes(table.header()[column]); });
  if (found.id.empty() && !found.values.empty() && others.size() == 1) found.id = others;
  if (found.id.size() > 1 || (found.id.empty() && !found.values.empty() && !others.empty())) {
    return BadInput(table.name(), " does not show which column holds the nodes' ids; head that column 'id'");
  }
  if (found.values.empty()) found.values = ColumnsBut(table, found.id);
  if (found.values.empty()) return BadInput(table.name(), " has no column of classes");
  return found;
}

absl::StatusOr<int> FindOnlyColumn(const Table& table, std::string_view rule) {
  const std::vector<int> columns = ColumnsBut(table, {});
  if (columns.size() != 1) return BadInput(table.name(), " has ", table.columns(), " columns; ", rule);
  return columns[0];
}

}  // namespace orrery::gnn
