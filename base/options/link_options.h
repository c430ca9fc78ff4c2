#pragma once

#include "base/command_line/command_line.h"

namespace orrery::v1 {
class CalibrateLinkRequest;
}

namespace orrery::options {

// Those of `calibrate link` that describe the measurement.
void DeclareLink(Command& command, v1::CalibrateLinkRequest& link);

}  // namespace orrery::options
