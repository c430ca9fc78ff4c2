#include "server/queue/retention.h"

#include <algorithm>
#include <ctime>
#include <set>

#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::server {
namespace {

absl::Status SpareUploadsOf(const storage::JobStore& jobs, const std::string& id, std::set<std::string>& doomed) {
  const absl::StatusOr<std::string> bytes = jobs.ReadRequest(id);
  if (!bytes.ok()) return absl::IsNotFound(bytes.status()) ? absl::OkStatus() : bytes.status();
  v1::JobRequest request;
  if (!request.ParseFromString(*bytes) || !FindUnknownField(request).empty()) {
    doomed.clear();  // There is no telling which files it names.
  }
  for (const v1::InputFile* file : InputFilesIn(request)) doomed.erase(file->sha256());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Collected> Collect(storage::Store& store, Cutoffs cutoffs, const std::stop_token& stop) {
  constexpr size_t kPage = 1000;
  constexpr int64_t kRoundingS = 2;
  const int64_t lag_s = std::time(nullptr) - store.clock().Now();
  Collected collected;
  // A job that arrives from here on claims its uploads, which then refuse to go.
  ASSIGN_OR_RETURN(std::set<std::string> doomed, store.blobs().UnclaimedSince(cutoffs.uploads_s));
  std::string next;
  do {
    ASSIGN_OR_RETURN(std::vector<storage::JobRecord> page, store.jobs().List(next, kPage + 1));
    next = page.size() > kPage ? page.back().job().id() : "";
    page.resize(std::min(page.size(), kPage));
    for (const storage::JobRecord& record : page) {
      if (stop.stop_requested()) return collected;
      const int64_t calendar_s = record.job().end_time().seconds();
      const int64_t ended_s = record.end_clock_s() != 0 ? record.end_clock_s() : calendar_s;
      if (HasEnded(record.job()) && ended_s < cutoffs.jobs_s) {
        RETURN_IF_ERROR(store.jobs().Delete(record));
        ++collected.jobs;
        continue;
      }
      collected.spared_jobs += HasEnded(record.job()) && calendar_s - lag_s + kRoundingS < cutoffs.jobs_s ? 1 : 0;
      if (!doomed.empty()) RETURN_IF_ERROR(SpareUploadsOf(store.jobs(), record.job().id(), doomed));
    }
  } while (!next.empty());
  for (const std::string& sha256 : doomed) {
    if (stop.stop_requested()) break;
    ASSIGN_OR_RETURN(const bool deleted, store.blobs().DeleteIfUnclaimedSince(sha256, cutoffs.uploads_s));
    collected.uploads += deleted ? 1 : 0;
  }
  return collected;
}

}  // namespace orrery::server
