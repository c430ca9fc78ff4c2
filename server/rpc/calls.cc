#include "server/rpc/calls.h"

#include <thread>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "server/execution/exceptions.h"

namespace orrery::server {
namespace {

// A status travels percent-encoded in a header, of which a default client accepts 8 KiB.
constexpr size_t kLongestStatusMessage = 2 * kKiB;

std::string_view AuthorizationOf(const ServerContext& context) {
  const auto found = context.client_metadata().find(kAuthorizationKey);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// gRPC writes "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
std::string PeerOf(const ServerContext& context) {
  return absl::StrReplaceAll(context.peer(), {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}});
}

absl::Status Guarded(absl::FunctionRef<absl::Status()> handle) try {
  return handle();
} catch (const std::exception& error) {
  return StatusOfException(error);
}

}  // namespace

grpc::Status Calls::Serve(const ServerContext& context, const char* method, absl::FunctionRef<absl::Status()> handle) {
  const auto start = std::chrono::steady_clock::now();
  absl::Status status = backend.access.Admit(AuthorizationOf(context));
  if (status.ok()) {
    const std::string peer = listener_ != nullptr ? PeerOf(context) : "";
    ++in_flight_;
    if (listener_ != nullptr) listener_->CallBegan(peer);
    status = Guarded(handle);
    if (listener_ != nullptr) listener_->CallEnded(peer);
    last_end_ = std::chrono::steady_clock::now();
    --in_flight_;
  }
  backend.metrics.CallEnded(method, absl::StatusCodeToString(status.code()),
                            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return {static_cast<grpc::StatusCode>(status.code()), Abridged(status.message(), kLongestStatusMessage)};
}

absl::StatusOr<v1::Job> Calls::FindJob(const std::string& id, const google::protobuf::Timestamp& create_time) const {
  absl::StatusOr<v1::Job> job = backend.queue.Get(id);
  if (create_time.ByteSizeLong() == 0 || (!job.ok() && !absl::IsNotFound(job.status()))) return job;
  if (job.ok() && job->create_time().seconds() == create_time.seconds() &&
      job->create_time().nanos() == create_time.nanos()) {
    return job;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no job ", Quoted(id), " any more: ",
                   job.ok() ? "the server has a new or restored store, in which another job has that id"
                            : "it was deleted, or the server has a new or restored store"));
}

absl::Status Calls::RequireSuccess(const std::string& id, const google::protobuf::Timestamp& create_time) const {
  ASSIGN_OR_RETURN(const v1::Job job, FindJob(id, create_time));
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("job ", id, " has no result: its state is ", StateName(job)));
}

absl::StatusOr<Collected> Calls::CollectOlderThan(uint64_t age_s, bool jobs_too) {
  storage::Store& store = backend.store;
  // Times are in whole seconds, so the present one must end before all that is older can be told from all that is not.
  const int64_t next_s = store.clock().Now() + 1;
  while (store.clock().Now() < next_s) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const int64_t cutoff_s = next_s - static_cast<int64_t>(std::min<uint64_t>(age_s, INT64_MAX / 2));
  // Claims from the cutoff on protect their uploads, and earlier ones become jobs first.
  std::unique_lock(submitting).unlock();
  ASSIGN_OR_RETURN(const Collected collected,
                   Collect(store, {.jobs_s = jobs_too ? cutoff_s : INT64_MIN, .uploads_s = cutoff_s}));
  store.content().AwaitDiscards();
  if (collected.jobs + collected.uploads == 0) return collected;
  RETURN_IF_ERROR(store.jobs().Sync());
  store.Compact().IgnoreError();  // It needs room, and the database does it later by itself.
  backend.shrunk();
  return collected;
}

std::chrono::steady_clock::duration Calls::quiet_for() const {
  if (in_flight_ > 0) return {};
  return std::chrono::steady_clock::now() - last_end_.load();
}

}  // namespace orrery::server
