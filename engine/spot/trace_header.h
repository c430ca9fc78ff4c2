#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/input/text_table.h"

namespace orrery::spot {

// The nanoseconds in the unit that the header of an event CSV gives its first column, if it gives one. The header is
// among the `titles` above the table's rows, or is a comment in `text`. A unit that is in doubt is an error.
absl::StatusOr<std::optional<double>> UnitOfEventTimes(const TextTable& table, std::span<const TableRow> titles,
                                                       std::string_view text);

}  // namespace orrery::spot
