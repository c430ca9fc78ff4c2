// The packet network's records, in the formats of ns-3's FCT_OUTPUT_FILE, PFC_OUTPUT_FILE and QLEN_MON_FILE.
#pragma once

#include "absl/status/status.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/network/packet_activity.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"

namespace orrery::cluster {

absl::Status WriteNs3Logs(const Scenario& scenario, const PacketActivity& activity, ArtifactSink& artifacts,
                          Warnings& warnings);

}  // namespace orrery::cluster
