// The output of `aws ec2 describe-spot-price-history`.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "engine/spot/trial/price_curve.h"

namespace orrery::spot {

bool IsPriceHistory(std::string_view text);

// The prices of one zone and instance type. Either may be empty if the file has only one. Of several systems, Linux
// counts.
absl::StatusOr<PriceCurve> ReadPriceHistory(std::string_view name, std::string_view text, std::string_view zone,
                                            std::string_view instance_type);

}  // namespace orrery::spot
