#include "server/daemon/serve.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/os/identity.h"
#include "base/os/process.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/v1/server.pb.h"
#include "server/daemon/data_dir_lock.h"
#include "server/daemon/metrics_endpoint.h"
#include "server/daemon/own_token.h"
#include "server/daemon/store_keeper.h"
#include "server/log.h"
#include "server/rpc/rpc_server.h"

namespace orrery::server {
namespace {

using std::chrono::steady_clock;

constexpr timespec kHousekeepingInterval = {.tv_nsec = 500'000'000};
constexpr auto kQuietBeforeTrim = std::chrono::seconds(2);
constexpr auto kLongestShutdown = std::chrono::seconds(8);
constexpr uint64_t kLargeStore = 5 * kGiB;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

std::string SetAsideNote(const storage::Store& store, const DataDir& dir) {
  return absl::StrCat("the database is older than ", Counted(store.set_aside(), "folder"), " of the store; see ",
                      (dir.store() / "lost+found").native());
}

class Server {
 public:
  Server(const ServeOptions& options, storage::Store& store, const JobKinds& kinds, std::chrono::seconds retention)
      : options_(options),
        access_(options.access),
        store_(store),
        files_([&store](const std::string& sha256) { return store.blobs().Read(sha256); }, options.allowed_roots),
        sets_(store),
        spare_(options.allowed_roots),
        executor_({store, files_, sets_, spare_, options.limits}, kinds),
        queue_(store.jobs(), executor_, metrics_, options.limits),
        keeper_(store, metrics_, retention) {}

  // Watchers hear why their stream ends before the connections close.
  ~Server() {
    queue_.Close();
    token_records_.clear();  // While the port is still ours.
  }

  // Connections get three eighths of the descriptors at most.
  absl::Status Start(int descriptors) {
    spare_.Refill();
    metrics_.SetMemoryLimit(options_.limits.memory);
    metrics_.SetFreeDisk(store_.content().FreeBytes());
    if (options_.metrics_listen) {
      ASSIGN_OR_RETURN(std::unique_ptr<Listener> scrapers,
                       Listener::Bind(*options_.metrics_listen, std::clamp(descriptors / 16, 16, 128)));
      ASSIGN_OR_RETURN(metrics_endpoint_, MetricsEndpoint::Start(std::move(scrapers), metrics_));
    }
    RETURN_IF_ERROR(queue_.Recover());
    RETURN_IF_ERROR(options_.listen ? ListenOnPort(*options_.listen, std::clamp(descriptors / 8, 16, 4096))
                                    : ListenOnSocket());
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
      rpc_->SetHasRoom(store_.jobs().HasRoom());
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

  Backend MakeBackend() {
    return {.access = access_,
            .limits = options_.limits,
            .store = store_,
            .sets = sets_,
            .executor = executor_,
            .queue = queue_,
            .metrics = metrics_,
            .describe = [this](v1::ServerStatus& status) { Describe(status); },
            .stop = [this](bool only_if_idle) { return StopOnRequest(only_if_idle); },
            .set_retention = [this](std::chrono::seconds retention) { return SetRetention(retention); },
            .shrunk = [this] { keeper_.MeasureAgain(); }};
  }

  absl::Status ListenOnSocket() {
    RemoveTree(options_.dir.socket());
    ASSIGN_OR_RETURN(socket_, ShortSocketPath::To(options_.dir.socket()));
    ASSIGN_OR_RETURN(rpc_, RpcServer::StartOnUnixSocket(socket_.path(), MakeBackend()));
    chmod(options_.dir.socket().c_str(), S_IRUSR | S_IWUSR);
    return absl::OkStatus();
  }

  absl::Status ListenOnPort(const HostPort& address, int connections) {
    ASSIGN_OR_RETURN(listener_, Listener::Bind(address, connections));
    if (options_.makes_token) {
      ASSIGN_OR_RETURN(token_records_, MakeOwnTokens(options_.dir, *listener_, access_));
    }
    ASSIGN_OR_RETURN(rpc_, RpcServer::Start(*listener_, MakeBackend()));
    return absl::OkStatus();
  }

  std::string Address() const {
    return is_private() ? "unix:" + options_.dir.socket().native() : listener_->address().ToString();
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
    status.set_jobs_size_bytes(keeper_.size());
    status.set_retention_s(keeper_.retention().count());
    if (store_.set_aside() > 0) status.add_warnings(ToValidUtf8(SetAsideNote(store_, options_.dir)));
    if (status.retention_s() == 0 && status.jobs_size_bytes() > kLargeStore) {
      status.add_warnings(absl::StrCat(
          "jobs and uploads take ", FormatBytes(static_cast<Bytes>(status.jobs_size_bytes())), " in ",
          status.data_dir(), ", and none expires. Trim them with `orrery jobs delete --older-than 30d`, or ",
          is_private() ? "from now on with `orrery admin retention 30d`" : "give orreryd a --retention"));
    }
  }

  absl::Status SetRetention(std::chrono::seconds retention) {
    if (!is_private()) return absl::PermissionDeniedError("a shared server takes its retention from --retention");
    const std::scoped_lock lock(setting_retention_);
    RETURN_IF_ERROR(WriteRetention(options_.dir, retention));
    keeper_.SetRetention(retention);
    return absl::OkStatus();
  }

  absl::Status StopOnRequest(bool only_if_idle) {
    if (!is_private())
      return absl::PermissionDeniedError("only a private server stops on request; send this one SIGTERM");
    if (only_if_idle && !queue_.CloseIfIdle()) return absl::FailedPreconditionError("the server has unfinished jobs");
    kill(getpid(), SIGTERM);
    return absl::OkStatus();
  }

  const ServeOptions& options_;
  Access access_;
  const std::string build_ = BuildOf(kThisProgram);
  const steady_clock::time_point start_ = steady_clock::now();
  storage::Store& store_;
  Metrics metrics_;
  JobFiles files_;
  EmbeddingSets sets_;
  SpareChild spare_;
  JobExecutor executor_;
  JobQueue queue_;
  StoreKeeper keeper_;
  std::mutex setting_retention_;
  std::unique_ptr<MetricsEndpoint> metrics_endpoint_;
  ShortSocketPath socket_;
  std::unique_ptr<Listener> listener_;
  std::vector<std::unique_ptr<TokenRecord>> token_records_;
  std::unique_ptr<RpcServer> rpc_;
};

}  // namespace

absl::Status Serve(const ServeOptions& options, const JobKinds& kinds, const std::function<void()>& on_ready) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // Do not keep the user's working directory busy, which would stop its file system from being unmounted.
  if (!options.listen && chdir("/") != 0) return SystemError("enter", "/");

  const int descriptors = RaiseDescriptorLimit();

  const std::string role =
      options.listen ? "which serves " + options.listen->ToString() : "a private server with unfinished jobs";
  ASSIGN_OR_RETURN(const std::unique_ptr<DataDirLock> lock, DataDirLock::Acquire(options.dir, role));
  ASSIGN_OR_RETURN(const std::unique_ptr<storage::Store> store, storage::Store::Open(options.dir.store()));
  if (store->set_aside() > 0) Log("warning: " + SetAsideNote(*store, options.dir));
  std::chrono::seconds retention = options.retention.value_or(std::chrono::seconds(0));
  if (!options.listen && !options.retention) {
    ASSIGN_OR_RETURN(retention, ReadRetention(options.dir));
  }
  Server server(options, *store, kinds, retention);
  RETURN_IF_ERROR(server.Start(descriptors));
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
