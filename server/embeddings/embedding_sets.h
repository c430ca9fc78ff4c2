// The published embedding sets, of which those in use are kept open.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace orrery::v1 {
class DeleteGnnDataRequest;
class ListGnnDataResponse;
class RollBackEmbeddingsRequest;
class RollBackEmbeddingsResponse;
}  // namespace orrery::v1

namespace orrery::server {

struct OpenSet;

// Thread-safe.
class EmbeddingSets {
 public:
  using SetPtr = std::shared_ptr<const OpenSet>;

  explicit EmbeddingSets(storage::Store& store) : store_(store) {}

  // The current version if `version` is 0. It stays usable even if it is replaced or deleted meanwhile.
  absl::StatusOr<SetPtr> Open(const std::string& name, uint32_t version);

  absl::Status RollBack(const v1::RollBackEmbeddingsRequest& request, v1::RollBackEmbeddingsResponse& response);

  // These two cover graphs as well.
  absl::Status List(v1::ListGnnDataResponse& response) const;
  absl::Status Delete(const v1::DeleteGnnDataRequest& request);

  // Makes the next call look the name up again, as it must once a new version is published.
  void Close(const std::string& name);

 private:
  SetPtr FindOpen(const std::string& name, uint32_t version);

  storage::Store& store_;
  std::mutex mutex_;
  std::list<SetPtr> open_;  // The last used first.
};

}  // namespace orrery::server
