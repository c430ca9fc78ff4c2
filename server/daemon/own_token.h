// The tokens of a server that was given none.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/data_dir.h"
#include "base/os/token_record.h"
#include "server/rpc/access.h"
#include "server/rpc/listener.h"

namespace orrery::server {

// Makes `access` admit two tokens. One is in the data directory, made at the first start, for the owner to hand on.
// The other is found by the owner's own clients through the returned records, and is worthless once this process ends.
absl::StatusOr<std::vector<std::unique_ptr<TokenRecord>>> MakeOwnTokens(const DataDir& dir, const Listener& listener,
                                                                        Access& access);

}  // namespace orrery::server
