#include "server/limits.h"

#include <utility>

#include "base/status.h"

namespace orrery::server {

absl::Status Limits::CheckUpload(uint64_t bytes) const {
  if (std::cmp_less_equal(bytes, upload)) return absl::OkStatus();
  return OverLimit("this server takes files of at most ", FormatBytes(upload), " (--max-upload)");
}

absl::Status Limits::CheckRequest(uint64_t bytes) const {
  if (std::cmp_less_equal(bytes, request)) return absl::OkStatus();
  return OverLimit("this server takes requests of at most ", FormatBytes(request),
                   ", with the calibrations that they name (--max-request)");
}

}  // namespace orrery::server
