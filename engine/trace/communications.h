#pragma once

#include <vector>

#include "engine/trace/trace.h"

namespace orrery::trace {

// One collective leaves up to five events in a trace, and only its kernel, or its gloo span, measures it. This lists
// those, each with the kind, size and group from the first of these that has them: the kernel's arguments,
// record_param_comms, the annotation's shapes, a tag, the c10d call. A batch's kernel gives one for each of its parts.
std::vector<Communication> FindCommunications(const Trace& trace);

}  // namespace orrery::trace
