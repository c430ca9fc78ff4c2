#pragma once

#include "engine/trace/matching.h"

namespace orrery::trace {

// Corrects the transfers of sends, whose events can end long after them or before. A batch's kernel lasts until the
// part whose peer came last is done. gloo's send ends once a socket has taken the data, and its receive only when the
// caller asks. A send that no event measures takes as long as the quickest of its size.
void MeasureSends(const Run& run, Matching& matching);

}  // namespace orrery::trace
