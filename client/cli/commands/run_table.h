// calibration_all.csv: one row for each calibrated run, with columns that are matched by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace orrery::v1 {
class RunTable;
}

namespace orrery::cli {

inline constexpr const char* kDefaultRunTable = "runs/calibration_all.csv";

// Keeps every column, known or not, and the bytes themselves. Rows that are no runs, such as totals and units, are left
// out and named in `notes`.
absl::StatusOr<v1::RunTable> ParseRunTable(std::string_view name, std::string_view bytes,
                                           std::vector<std::string>& notes);

// The imported bytes if the table has them.
std::string WriteRunTable(const v1::RunTable& table);

// Adds the rows of `more`, and any columns that are new.
void MergeRunTable(const v1::RunTable& more, v1::RunTable& table);

// Adds the one row of `run` to a file, under a lock, unless a row there differs only in its run_dir. Returns whether
// it did.
absl::StatusOr<bool> AppendRun(const Path& path, const v1::RunTable& run);

}  // namespace orrery::cli
