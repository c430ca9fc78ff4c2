// Carries calibrations between the store and jobs, so that an engine sees them only as parts of its messages.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/execution/job_files.h"
#include "server/limits.h"
#include "storage/calibration_store.h"

namespace orrery::v1 {
class JobRequest;
}

namespace orrery::server {

// Copies the stored record into each CalibrationReference that has none, or for a sweep into its `calibrations`.
// Also checks each CalibrationTarget.
absl::Status ResolveCalibrations(const storage::CalibrationStore& store, const Limits& limits, v1::JobRequest& request);

// Takes out of `resolved` what ResolveCalibrations() added to `sent`.
void DropResolvedCalibrations(v1::JobRequest& resolved, const v1::JobRequest& sent);

// If `request` has a CalibrationTarget and the serialised JobResult a Calibration, stores that, after filling in its
// name, its time and, unless the engine has, the request's files as its inputs. `result` gets the same changes.
absl::Status StoreCalibration(storage::CalibrationStore& store, const JobFiles& files, std::string_view job_id,
                              const v1::JobRequest& request, std::string& result);

}  // namespace orrery::server
