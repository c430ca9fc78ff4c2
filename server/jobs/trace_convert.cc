#include "engine/trace/convert.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kTraceConvertRow("trace_convert", [] { return EngineKind(trace::Convert); });

}  // namespace orrery::server
