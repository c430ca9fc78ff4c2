// The files of a graph that a request names by their folders.
#pragma once

#include "absl/status/status.h"
#include "server/inputs/user_files.h"

namespace orrery::v1 {
class GnnImportRequest;
}

namespace orrery::server {

// Puts the parts of each folder in its place, and the files of an OGB data set where none are named.
absl::Status AddGraphFiles(UserFiles& user, v1::GnnImportRequest& request);

}  // namespace orrery::server
