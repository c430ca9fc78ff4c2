// Serves the published embedding sets by the users' own node ids.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace orrery::v1 {
class DeleteGnnDataRequest;
class ExportEmbeddingsRequest;
class ExportEmbeddingsResponse;
class GetEmbeddingsRequest;
class GetEmbeddingsResponse;
class ListGnnDataResponse;
}  // namespace orrery::v1

namespace orrery::server {

// Thread-safe. A call keeps the version that it starts with, even if that is replaced or deleted meanwhile.
class EmbeddingSets {
 public:
  using Send = std::function<absl::Status(const v1::ExportEmbeddingsResponse&)>;

  // An export puts this much in order at a time.
  static constexpr int64_t kExportWindowBytes = 32 << 20;

  explicit EmbeddingSets(storage::Store& store) : store_(store) {}

  absl::Status Get(const v1::GetEmbeddingsRequest& request, v1::GetEmbeddingsResponse& response);
  absl::Status Export(const v1::ExportEmbeddingsRequest& request, const Send& send);

  // These two cover graphs as well.
  absl::Status List(v1::ListGnnDataResponse& response) const;
  absl::Status Delete(const v1::DeleteGnnDataRequest& request);

  // Makes the next call look the name up again, as it must once a new version is published.
  void Close(const std::string& name);

 private:
  struct OpenSet;
  using SetPtr = std::shared_ptr<const OpenSet>;

  absl::StatusOr<SetPtr> Open(const std::string& name);
  SetPtr FindOpen(const std::string& name);

  storage::Store& store_;
  std::mutex mutex_;
  std::list<SetPtr> open_;  // The last used first.
};

}  // namespace orrery::server
