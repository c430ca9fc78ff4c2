#include "server/serve.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/v1/server.pb.h"
#include "server/data_dir_lock.h"
#include "server/log.h"
#include "server/metrics_endpoint.h"
#include "server/retention.h"
#include "server/rpc_server.h"

namespace orrery::server {
namespace {

using std::chrono::steady_clock;

constexpr timespec kHousekeepingInterval = {.tv_nsec = 500'000'000};
constexpr auto kQuietBeforeTrim = std::chrono::seconds(2);
constexpr auto kLongestShutdown = std::chrono::seconds(8);

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

class Server {
 public:
  Server(const ServeOptions& options, storage::Store& store, const JobRunner& runner)
      : options_(options),
        store_(store),
        files_([&store](const std::string& sha256) { return store.blobs().Read(sha256); }, options.allowed_roots),
        sets_(store),
        executor_(store, files_, sets_, runner),
        queue_(store.jobs(), executor_, metrics_, options.limits) {}

  // Watchers hear why their stream ends before the connections close.
  ~Server() { queue_.Close(); }

  absl::Status Start() {
    metrics_.SetMemoryLimit(options_.limits.memory);
    metrics_.SetFreeDisk(store_.content().FreeBytes());
    if (options_.metrics_listen) {
      ASSIGN_OR_RETURN(metrics_endpoint_, MetricsEndpoint::Start(*options_.metrics_listen, metrics_));
    }
    RETURN_IF_ERROR(queue_.Recover());
    if (is_private()) {
      RemoveTree(options_.dir.socket());
      ASSIGN_OR_RETURN(socket_, ShortSocketPath::To(options_.dir.socket()));
    }
    const Backend backend = {.access = options_.access,
                             .limits = options_.limits,
                             .store = store_,
                             .sets = sets_,
                             .executor = executor_,
                             .queue = queue_,
                             .metrics = metrics_,
                             .describe = [this](v1::ServerStatus& status) { Describe(status); },
                             .stop = [this](bool only_if_idle) { return StopOnRequest(only_if_idle); }};
    ASSIGN_OR_RETURN(rpc_,
                     RpcServer::Start(is_private() ? "unix:" + socket_.path() : options_.listen->ToString(), backend));
    port_ = rpc_->port();
    if (is_private()) chmod(options_.dir.socket().c_str(), S_IRUSR | S_IWUSR);
    Log(absl::StrCat("orreryd ", Version(), " (pid ", getpid(), ") is listening on ", Address()));
    Log(absl::StrCat("jobs share ", options_.limits.workers, " workers and ", FormatBytes(options_.limits.memory),
                     " of memory; a request may hold ", FormatBytes(options_.limits.request)));
    if (metrics_endpoint_)
      Log(absl::StrCat("metrics are at http://", metrics_endpoint_->address().ToString(), "/metrics"));
    return absl::OkStatus();
  }

  // Runs jobs, and returns the reason to stop.
  std::string Run(const DataDirLock& lock) {
    queue_.StartWorkers();
    if (options_.retention) {
      collector_ = std::jthread(
          [this](const std::stop_token& stop) { KeepCollecting(store_, *options_.retention, metrics_, stop); });
    }
    const sigset_t signals = StopSignals();
    steady_clock::time_point last_busy = steady_clock::now();
    bool trimmed = true;
    while (sigtimedwait(&signals, nullptr, &kHousekeepingInterval) < 0) {
      if (lock.Lost()) {
        // An orderly close works by path, and so could harm a new store in the same place.
        Log("stopping at once, because the data directory is gone");
        _exit(1);
      }
      if (lock.AskedToStepAside()) {
        if (is_private() && queue_.CloseIfIdle()) return "another server needs the data directory";
        lock.RefuseToStepAside();
      }
      queue_.Tend();
      metrics_.SetFreeDisk(store_.content().FreeBytes());
      if (const JobQueue::Load load = queue_.load(); load.queued + load.running > 0) last_busy = steady_clock::now();
      const auto idle = std::min(steady_clock::now() - last_busy, rpc_->quiet_for());
      // Between jobs, a server should not sit on the memory of its largest.
      if (idle > kQuietBeforeTrim && !trimmed) malloc_trim(0);
      trimmed = idle > kQuietBeforeTrim;
      if (is_private() && idle > options_.idle_timeout && queue_.CloseIfIdle()) return "it is idle";
    }
    return "it was told to";
  }

 private:
  bool is_private() const { return !options_.listen; }

  std::string Address() const {
    return is_private() ? "unix:" + options_.dir.socket().native()
                        : ListenAddress{options_.listen->host, port_}.ToString();
  }

  void Describe(v1::ServerStatus& status) const {
    status.set_running(true);
    status.set_version(Version());
    status.set_build(build_);
    status.set_host(ToValidUtf8(HostName()));
    status.set_pid(getpid());
    status.set_address(ToValidUtf8(Address()));
    if (metrics_endpoint_) status.set_metrics_address(metrics_endpoint_->address().ToString());
    status.set_data_dir(ToValidUtf8(options_.dir.root().native()));
    status.set_uptime_s(std::chrono::duration<double>(steady_clock::now() - start_).count());
    const JobQueue::Load load = queue_.load();
    status.set_queued_jobs(load.queued);
    status.set_running_jobs(load.running);
  }

  absl::Status StopOnRequest(bool only_if_idle) {
    if (!is_private())
      return absl::PermissionDeniedError("only a private server stops on request; send this one SIGTERM");
    if (only_if_idle && !queue_.CloseIfIdle()) return absl::FailedPreconditionError("the server has unfinished jobs");
    kill(getpid(), SIGTERM);
    return absl::OkStatus();
  }

  const ServeOptions& options_;
  const std::string build_ = BuildOf(kThisProgram);
  const steady_clock::time_point start_ = steady_clock::now();
  storage::Store& store_;
  Metrics metrics_;
  JobFiles files_;
  EmbeddingSets sets_;
  JobExecutor executor_;
  JobQueue queue_;
  std::unique_ptr<MetricsEndpoint> metrics_endpoint_;
  ShortSocketPath socket_;
  std::atomic<int> port_ = 0;
  std::unique_ptr<RpcServer> rpc_;
  std::jthread collector_;
};

}  // namespace

absl::Status Serve(const ServeOptions& options, const JobRunner& runner, const std::function<void()>& on_ready) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // Do not keep the user's working directory busy, which would stop its file system from being unmounted.
  if (!options.listen && chdir("/") != 0) return SystemError("enter", "/");

  const std::string role =
      options.listen ? "which serves " + options.listen->ToString() : "a private server with unfinished jobs";
  ASSIGN_OR_RETURN(const std::unique_ptr<DataDirLock> lock, DataDirLock::Acquire(options.dir, role));
  ASSIGN_OR_RETURN(const std::unique_ptr<storage::Store> store, storage::Store::Open(options.dir.store()));
  Server server(options, *store, runner);
  RETURN_IF_ERROR(server.Start());
  on_ready();
  Log("stopping, because " + server.Run(*lock));

  // An engine that ignores its stop token cannot hold the server up: its job is already recorded as queued.
  std::thread([] {
    std::this_thread::sleep_for(kLongestShutdown);
    _exit(0);
  }).detach();
  return absl::OkStatus();
}

}  // namespace orrery::server
