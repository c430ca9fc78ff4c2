// The real server around an engine that misbehaves on request. A topology job's spec, or the first value of a sweep's
// point, says what it does:
//
//   hold:PATH   runs until that file exists     kill:   kills its own process
//   ok:         ends at once                    throw:  throws
//   eat:N:PATH  takes N MiB, and then holds
//
// The result's `source`, or a row's figure, is the process that ran it, and its artifact repeats the spec.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/status.h"
#include "orrery/v1/jobs.pb.h"
#include "server/daemon/daemon.h"
#include "server/sweep/sweep.h"

namespace orrery {
namespace {

absl::StatusOr<v1::JobResult> Script(const v1::JobRequest& request, const JobContext& context) {
  std::string_view spec = request.topology().fabric().spec();
  if (request.has_sweep()) spec = request.sweep().points(0).values(0);
  RETURN_IF_ERROR(context.artifacts.Write("topology.txt", spec));
  if (spec == "kill:") raise(SIGKILL);
  if (spec == "throw:") throw std::runtime_error("out of order");
  std::string eaten;
  if (absl::ConsumePrefix(&spec, "eat:")) {
    eaten.assign(std::stoi(std::string(spec)) * kMiB, 'x');
    spec.remove_prefix(spec.find(':') + 1);
  }
  if (!eaten.empty() || absl::ConsumePrefix(&spec, "hold:")) {
    context.progress("holding", 0.25);
    while (!IsFile(spec)) {
      if (context.stop.stop_requested()) return absl::CancelledError("stopped");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  v1::JobResult result;
  if (request.has_sweep()) {
    result.mutable_sweep()->add_rows()->add_figures()->set_value(getpid());
  } else {
    result.mutable_topology()->set_source(absl::StrCat(getpid()));
  }
  return result;
}

}  // namespace
}  // namespace orrery

int main(int argc, char** argv) {
  namespace server = orrery::server;
  server::DaemonMain(argc, argv,
                     {{"topology", {.compute = orrery::Script}}, {"sweep", server::SweepKind(orrery::Script)}});
}
