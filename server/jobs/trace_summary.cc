#include "engine/trace/summary.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kTraceSummaryRow("trace_summary", [] { return EngineKind(trace::Summarise); });

}  // namespace orrery::server
