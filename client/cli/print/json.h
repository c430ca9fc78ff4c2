#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace orrery::cli {

// What --json prints: the proto field names, and zero values too.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

}  // namespace orrery::cli
