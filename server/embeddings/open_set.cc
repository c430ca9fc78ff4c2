#include "server/embeddings/open_set.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <future>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/graph/nearest.h"

namespace orrery::server {
namespace {

constexpr int kMostIds = 100'000;
constexpr int64_t kMostValues = 16'000'000;
constexpr size_t kLeastRowsForAThread = 4096;
constexpr size_t kMostLookUpThreads = 4;

constexpr int64_t kDefaultNeighbours = 10;
constexpr int64_t kMostQueries = 10'000;
constexpr int64_t kMostQueryValues = 4'000'000;
constexpr int64_t kMostNeighbours = 1'000'000;
constexpr int64_t kRowsBetweenChecks = 4096;

struct WantedRow {
  uint32_t slot = 0;
  int place = 0;  // In the response.
};

// Into `packed`, unless that is null. Calls for different places may run at once.
absl::Status ReadRows(const OpenSet& set, std::span<const WantedRow> wanted, char* packed,
                      v1::GetEmbeddingsResponse& response) {
  std::vector<uint32_t> slots(wanted.size());
  std::ranges::transform(wanted, slots.begin(), &WantedRow::slot);
  std::vector<float> values(set.width());
  size_t next = 0;
  return set.rows->Get(slots, [&](std::string_view row) {
    const int place = wanted[next++].place;
    RETURN_IF_ERROR(OpenSet::CopyRow(row, values));
    if (packed != nullptr) {
      std::ranges::copy(row, packed + place * row.size());
    } else {
      v1::GnnEmbedding& embedding = *response.mutable_embeddings(place);
      embedding.mutable_values()->Assign(values.begin(), values.end());
      if (set.has_scores())
        embedding.set_predicted_class(gnn::PredictedClass(values, set.description.class_threshold()));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<gnn::NearestQuery>> QueriesOf(const OpenSet& set, const v1::FindNearestRequest& request) {
  std::vector<gnn::NearestQuery> queries;
  for (const std::string& id : request.ids()) {
    const std::optional<int64_t> position = set.index.PositionOf(id);
    if (!position) return set.NoSuchNode(id);
    const uint32_t slot = set.index.SlotAt(*position);
    queries.push_back({std::vector<float>(set.width()), request.include_self() ? std::nullopt : std::optional(slot)});
    RETURN_IF_ERROR(
        set.rows->Get({&slot, 1}, [&](std::string_view row) { return OpenSet::CopyRow(row, queries.back().values); }));
  }
  for (const v1::GnnVector& vector : request.vectors()) {
    if (vector.values_size() != set.width()) {
      return BadInput("vector ", queries.size(), " has ", Counted(vector.values_size(), "value"), ", but the rows of ",
                      Quoted(request.name()), " have ", set.width());
    }
    queries.push_back({{vector.values().begin(), vector.values().end()}});
  }
  for (size_t query = 0; query < queries.size(); ++query) {
    if (std::ranges::all_of(queries[query].values, [](float value) { return std::isfinite(value); })) continue;
    return BadInput("query ", query, " holds NaN or infinity");
  }
  return queries;
}

// A set knows slots by position only, so one pass over those names all that were found.
void NameNeighbours(const gnn::NodeIndex& index, const std::vector<std::vector<gnn::Neighbour>>& found,
                    v1::FindNearestResponse& response) {
  absl::flat_hash_map<uint32_t, int64_t> position_of;
  for (const std::vector<gnn::Neighbour>& best : found) {
    for (const gnn::Neighbour& neighbour : best) position_of[neighbour.slot] = 0;
  }
  for (int64_t position = 0; position < index.nodes(); ++position) {
    if (const auto entry = position_of.find(index.SlotAt(position)); entry != position_of.end())
      entry->second = position;
  }
  for (const std::vector<gnn::Neighbour>& best : found) {
    v1::GnnNeighbours& result = *response.add_results();
    for (const gnn::Neighbour& neighbour : best) {
      result.add_ids(index.IdAt(position_of[neighbour.slot]));
      result.add_scores(neighbour.score);
    }
  }
}

}  // namespace

absl::Status OpenSet::CopyRow(std::string_view row, std::span<float> values) {
  if (row.size() != values.size_bytes()) return absl::DataLossError("a stored row has the wrong length");
  std::memcpy(values.data(), row.data(), row.size());
  return absl::OkStatus();
}

absl::Status OpenSet::NoSuchNode(std::string_view id) const {
  return absl::NotFoundError(absl::StrCat(Quoted(description.name()), " has no node ", Quoted(id)));
}

absl::Status LookUp(const OpenSet& set, const v1::GetEmbeddingsRequest& request, v1::GetEmbeddingsResponse& response) {
  const int width = set.width();
  if (const int64_t most = std::min<int64_t>(kMostIds, kMostValues / width); request.ids_size() > most) {
    return OverLimit("a look-up in ", Quoted(request.name()), " may name ", most, " ids; export the set instead");
  }
  const std::vector<std::string_view> ids(request.ids().begin(), request.ids().end());
  std::vector<std::optional<int64_t>> positions(ids.size());
  set.index.FindPositions(ids, positions);
  std::vector<WantedRow> wanted;
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::optional<int64_t> position = positions[i];
    if (!position) {
      if (!request.allow_unknown()) return set.NoSuchNode(ids[i]);
      response.add_unknown_ids(ids[i]);
      continue;
    }
    wanted.push_back({set.index.SlotAt(*position), static_cast<int>(wanted.size())});
    if (!request.packed()) response.add_embeddings()->set_id(set.index.IdAt(*position));
  }
  response.set_version(set.description.version());
  response.set_width(width);
  if (request.packed()) response.mutable_data()->resize(wanted.size() * width * sizeof(float));
  char* const packed = request.packed() ? response.mutable_data()->data() : nullptr;

  // In the order of the file, rows that share a block are read together.
  std::ranges::sort(wanted, {}, &WantedRow::slot);
  const size_t threads = std::clamp<size_t>(wanted.size() / kLeastRowsForAThread, 1, kMostLookUpThreads);
  const auto read_share = [&](size_t share) {
    const size_t first = wanted.size() * share / threads;
    return ReadRows(set, std::span(wanted).subspan(first, wanted.size() * (share + 1) / threads - first), packed,
                    response);
  };
  std::vector<std::future<absl::Status>> others;
  for (size_t share = 1; share < threads; ++share) others.push_back(std::async(read_share, share));
  absl::Status status = read_share(0);
  for (std::future<absl::Status>& other : others) status.Update(other.get());
  return status;
}

absl::Status SearchNearest(const OpenSet& set, const v1::FindNearestRequest& request,
                           const std::function<bool()>& is_cancelled, v1::FindNearestResponse& response) {
  if (request.ids().empty() == request.vectors().empty()) return BadInput("give either ids or vectors to search for");
  if (request.include_self() && request.ids().empty()) return BadInput("only a search for ids can include themselves");
  const std::string metric = FoldedName(request.metric());
  if (!metric.empty() && metric != "cosine" && metric != "dot") {
    return BadInput("there is no metric ", Quoted(request.metric()), "; there are cosine and dot");
  }
  const int64_t count = request.ids_size() + request.vectors_size();
  if (const int64_t most = std::min(kMostQueries, kMostQueryValues / set.width()); count > most) {
    return OverLimit("a search in ", Quoted(request.name()), " may have ", most, " queries");
  }
  const int64_t k = std::min(request.k() > 0 ? int64_t{request.k()} : kDefaultNeighbours, set.index.nodes());
  if (count * k > kMostNeighbours) return OverLimit("a search may find ", kMostNeighbours, " rows for all its queries");

  ASSIGN_OR_RETURN(std::vector<gnn::NearestQuery> queries, QueriesOf(set, request));
  gnn::NearestSearch search(std::move(queries), set.width(), static_cast<int>(k),
                            metric == "dot" ? gnn::Metric::kDot : gnn::Metric::kCosine);
  std::vector<float> values(set.width());
  int64_t seen = 0;
  const auto score = [&](uint32_t slot, std::string_view row) {
    if (++seen % kRowsBetweenChecks == 0 && is_cancelled()) return absl::CancelledError();
    RETURN_IF_ERROR(OpenSet::CopyRow(row, values));
    search.Add(slot, values);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(set.rows->Scan(score));
  NameNeighbours(set.index, search.Finish(), response);
  response.set_text_ids(set.index.has_text_ids());
  response.set_version(set.description.version());
  return absl::OkStatus();
}

}  // namespace orrery::server
