#include "engine/training/training.h"
#include "server/jobs/engine_kind.h"

namespace orrery::server {

const JobKindRow kGenerateRow("generate", [] { return EngineKind(training::Generate); });

}  // namespace orrery::server
