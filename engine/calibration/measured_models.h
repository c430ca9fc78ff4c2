// Communication that takes as long as measurements say.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/calibration/curve_set.h"
#include "engine/cluster/config/collective_model.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/trace/replay.h"

namespace orrery::calibration {

std::shared_ptr<const cluster::CollectiveModel> ModelOfCurves(CurveSet curves);

Message MessageOf(const cluster::Traffic& traffic);

// The same as it ran in the trace.
Message TracedMessage(const trace::Replay& replay, const trace::Exchange& exchange);

// From the transfers of the steps that `use` accepts.
CurveSet FitCurves(
    const trace::Replay& replay, const std::function<bool(uint32_t step)>& use = [](uint32_t) { return true; });

// The measured transfer, changed by what curves through the trace's own collectives make of another size or other
// ranks.
cluster::Retiming OwnTiming(const trace::Replay& replay);

// Rounds to a valid duration.
Nanos ToDuration(double ns);

}  // namespace orrery::calibration
