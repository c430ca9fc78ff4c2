#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace orrery::v1 {
class JobRequest;
}

namespace orrery::server {

// Copies into a report or a validation what it needs of the jobs that it names, which may be deleted before it runs.
absl::Status AddEarlierJobs(storage::Store& store, v1::JobRequest& request);

// As an upload would. Returns the SHA-256.
absl::StatusOr<std::string> StoreBlob(storage::BlobStore& blobs, std::string_view bytes);

}  // namespace orrery::server
