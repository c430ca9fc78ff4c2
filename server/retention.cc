#include "server/retention.h"

#include <algorithm>
#include <condition_variable>
#include <set>

#include "base/status.h"
#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/log.h"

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
      if (HasEnded(record.job()) && record.job().end_time().seconds() < cutoffs.jobs_s) {
        RETURN_IF_ERROR(store.jobs().Delete(record));
        ++collected.jobs;
      } else if (!doomed.empty()) {
        RETURN_IF_ERROR(SpareUploadsOf(store.jobs(), record.job().id(), doomed));
      }
    }
  } while (!next.empty());
  for (const std::string& sha256 : doomed) {
    if (stop.stop_requested()) break;
    ASSIGN_OR_RETURN(const bool deleted, store.blobs().DeleteIfUnclaimedSince(sha256, cutoffs.uploads_s));
    collected.uploads += deleted ? 1 : 0;
  }
  return collected;
}

void KeepCollecting(storage::Store& store, std::chrono::nanoseconds retention, Metrics& metrics,
                    const std::stop_token& stop) {
  const auto pause = std::min<std::chrono::nanoseconds>(retention / 4, std::chrono::hours(1));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    const auto cutoff = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - retention);
    const int64_t cutoff_s = cutoff.time_since_epoch().count();
    const absl::StatusOr<Collected> collected = Collect(store, {cutoff_s, cutoff_s}, stop);
    if (!collected.ok()) {
      Log(absl::StrCat("cannot delete what is past --retention: ", collected.status().message()));
    } else if (collected->jobs + collected->uploads > 0) {
      metrics.Expired(collected->jobs, collected->uploads);
      Log(absl::StrCat("deleted what was past --retention: jobs ", collected->jobs, ", uploads ", collected->uploads));
    }
    std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
  }
}

}  // namespace orrery::server
