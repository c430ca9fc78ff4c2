#include "engine/simulate/topology.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kTopologyRow("topology", [] { return EngineKind(simulate::DescribeTopology); });

}  // namespace orrery::server
