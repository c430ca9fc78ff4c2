// Communication that takes as long as measurements say.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/calibration/curve_set.h"
#include "engine/cluster/config/collective_model.h"
#include "engine/trace/bind.h"

namespace orrery::calibration {

using Timing = std::function<Nanos(const trace::BoundExchange&)>;

std::shared_ptr<const cluster::CollectiveModel> ModelOfCurves(CurveSet curves);

Message MessageOf(const trace::BoundExchange& exchange);

// The same as it ran in the trace.
Message TracedMessage(const trace::Replay& replay, const trace::Exchange& exchange);

// From the transfers of the steps that `use` accepts.
CurveSet FitCurves(
    const trace::Replay& replay, const std::function<bool(uint32_t step)>& use = [](uint32_t) { return true; });

// The measured transfer, changed by what `curves` make of another size or other ranks. Both must outlive the result.
Timing OwnTiming(const trace::Replay& replay, const CurveSet& curves);

// Rounds to a valid duration.
Nanos ToDuration(double ns);

}  // namespace orrery::calibration
