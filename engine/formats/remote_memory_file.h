// ASTRA-sim's remote memory JSON.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/cluster/config/remote_memory.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

// Warns if the file's nodes hold fewer than `world` ranks.
absl::StatusOr<RemoteMemory> ParseRemoteMemoryFile(std::string_view file, std::string_view text, uint32_t world,
                                                   Warnings& warnings);

std::string WriteRemoteMemoryFile(const RemoteMemory& memory, uint32_t world);

// The file's "memory-type".
std::string_view MemoryTypeName(const RemoteMemory& memory);

}  // namespace orrery::cluster
