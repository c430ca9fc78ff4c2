#include "server/daemon/flags.h"

#include "base/command_line/values.h"
#include "base/os/cgroup.h"
#include "base/os/identity.h"
#include "base/status.h"
#include "base/units.h"
#include "server/execution/job_files.h"
#include "server/log.h"

namespace orrery::server {
namespace {

using std::chrono::nanoseconds;

absl::StatusOr<nanoseconds> ParseDuration(std::string_view text) {
  constexpr double kLongest = 1e18;
  ASSIGN_OR_RETURN(const double nanos, ParseNanos(text));
  return nanoseconds(static_cast<Nanos>(std::min(nanos, kLongest)));
}

absl::StatusOr<nanoseconds> ParseLimitTime(std::string_view text) {
  ASSIGN_OR_RETURN(const nanoseconds time, ParseDuration(text));
  if (time < std::chrono::seconds(1)) return BadInput("the least is 1s");
  return time;
}

absl::StatusOr<Bytes> ParseLimitBytes(std::string_view text) {
  ASSIGN_OR_RETURN(const Bytes bytes, ParseBytes(text));
  if (bytes < kMiB) return BadInput("the least is 1MiB");
  return std::min(bytes, kUnlimited);
}

// A shell variable that is not set must not switch a protection off.
Setter NonEmpty(std::string& target) {
  return [&target](const std::string& path) {
    target = path;
    return path.empty() ? BadInput("the path is empty") : absl::OkStatus();
  };
}

absl::StatusOr<nanoseconds> IdleTimeout() {
  const std::string text = Environment("ORRERY_IDLE_TIMEOUT");
  return At("ORRERY_IDLE_TIMEOUT", ParseDuration(text.empty() ? "10min" : text));
}

absl::StatusOr<Limits> ResolveLimits(const Flags& flags) {
  // The rest is for the server, and for what a job takes between two looks at its memory.
  const Bytes all = AvailableMemory();
  const Bytes for_jobs = std::max(all / 2, all - std::max(all / 8, 256 * kMiB));
  Limits limits = {.workers = flags.workers, .memory = flags.memory.value_or(for_jobs)};
  if (flags.is_private) {
    const bool limited = flags.job_memory || flags.job_time || flags.queued_jobs || flags.upload || flags.request;
    return limited ? BadInput("--private excludes the --max options") : absl::StatusOr<Limits>(limits);
  }
  limits.job_memory = flags.job_memory.value_or(limits.memory);
  if (limits.job_memory > limits.memory) {
    return BadInput("--max-job-memory is more than the ", FormatBytes(limits.memory),
                    " that all jobs have together (--memory)");
  }
  limits.job_time = flags.job_time.value_or(std::chrono::days(7));
  limits.queued_jobs = flags.queued_jobs.value_or(10'000);
  limits.upload = flags.upload.value_or(256 * kGiB);
  if (flags.request > kLargestRequest) return BadInput("--max-request may be at most ", FormatBytes(kLargestRequest));
  limits.request = flags.request.value_or(std::min(kLargestRequest, (all - std::min(for_jobs, limits.memory)) / 8));
  limits.lower_priority = true;
  limits.allow_slurm = flags.allow_slurm;
  return limits;
}

absl::Status CheckRoots(const Flags& flags, const std::string& token_file) {
  for (const Path& root : flags.allowed_roots) {
    if (!IsFolder(root)) return BadInput("--allow-root: ", root.native(), " is not a folder");
  }
  // An error message quotes its input, so a request that could name a secret could read it.
  for (const std::string& secret : {token_file, flags.tls.key}) {
    std::error_code absent;
    if (!secret.empty() && IsBelowAny(flags.allowed_roots, std::filesystem::weakly_canonical(
                                                               std::filesystem::absolute(secret, absent), absent))) {
      return BadInput(secret, " lies below an --allow-root, where any client could read it");
    }
  }
  return absl::OkStatus();
}

}  // namespace

void DeclareFlags(Command& command, Flags& flags) {
  command.Version(absl::StrCat("orreryd ", Version()));
  command.Option("--listen", "HOST:PORT", "Where to serve gRPC; port 0 takes any free one [127.0.0.1:7411]",
                 Into(flags.listen, HostPort::Parse));
  command.Option("--metrics-listen", "HOST:PORT", "Where to serve /metrics for Prometheus [nowhere]",
                 Into(flags.metrics_listen, HostPort::Parse));
  command.Option("--data-dir", "DIR", "Where to keep jobs and files [$ORRERY_DATA_DIR, else ~/.local/share/orrery]",
                 flags.data_dir);
  command.Section("Limits");
  command.Option("--workers", "N", "How many jobs run at once, and as many sweeps [the cores, at least 2]",
                 [&flags](const std::string& text) {
                   ASSIGN_OR_RETURN(const uint32_t count, ParseCount(text));
                   flags.workers = static_cast<int>(count);
                   return count > 4096 ? BadInput("the most is 4096") : absl::OkStatus();
                 });
  command.Option("--memory", "BYTES", "For all jobs together [most of the cgroup's limit, or of the machine]",
                 Into(flags.memory, ParseLimitBytes));
  command.Option("--max-job-memory", "BYTES", "For one job [all of --memory]", Into(flags.job_memory, ParseLimitBytes));
  command.Option("--max-job-time", "TIME", "For one job [7d]", Into(flags.job_time, ParseLimitTime));
  command.Option("--max-queued", "N", "How many jobs may wait [10000]", Into(flags.queued_jobs, ParseCount));
  command.Option("--max-upload", "BYTES", "For one file [256GiB]", Into(flags.upload, ParseLimitBytes));
  command.Option("--max-request", "BYTES",
                 "For one request, up to 256MiB [that, or less if the server has little memory]",
                 Into(flags.request, ParseLimitBytes));
  command.Option("--retention", "TIME", "Delete ended jobs and unused uploads after this time [never]",
                 Into(flags.retention, ParseLimitTime));
  command.Section("Access");
  command.Option("--token-file", "FILE",
                 "Admit calls with these bearer tokens, one a line [a token that the server makes]",
                 NonEmpty(flags.token_file));
  command.Option("--tls-cert", "FILE", "Serve TLS with this PEM certificate chain", NonEmpty(flags.tls.certificate));
  command.Option("--tls-key", "FILE", "The PEM key of that certificate", NonEmpty(flags.tls.key));
  command.Option("--tls-client-ca", "FILE", "Admit only clients with a certificate from these authorities",
                 NonEmpty(flags.tls.authorities));
  command.Option("--allow-root", "DIR", "Let requests name server-side files below this folder; repeatable",
                 [&flags](const std::string& root) {
                   // A job's process gets these too, and must run even if one has gone since the server started.
                   std::error_code absent;
                   const Path real = std::filesystem::canonical(root, absent);
                   flags.allowed_roots.push_back(absent ? Path(root) : real);
                   return root.empty() ? BadInput("the path is empty") : absl::OkStatus();
                 });
  command.Repeatable();
  command.Flag("--allow-slurm", "Let clients submit sweeps to Slurm, as the server's user", flags.allow_slurm);
  command.Flag("--insecure", "Make no token, and admit everyone who can connect, on any address", flags.insecure);
  command.Section("Used by Orrery itself");
  command.Flag("--private", "Serve one user on the data directory's socket, and exit when idle", flags.is_private);
  command.Option("--ready-fd", "FD", "Write \"ready\" or the error here", Into(flags.ready_fd, ParseIndex));
  command.Option("--restore", "DIR", "Make this backup the store, and exit", NonEmpty(flags.backup));
  command.Option("--run-job", "DIR", "Run the job in this folder and exit; - reads its path from stdin",
                 flags.job_folder);
  command.Option("--progress-fd", "FD", "With --run-job, write progress here", Into(flags.progress_fd, ParseIndex));
}

absl::StatusOr<ServeOptions> ResolveFlags(const Flags& flags) {
  ASSIGN_OR_RETURN(const DataDir dir, DataDir::Find(flags.data_dir));
  ServeOptions options = {.dir = dir, .metrics_listen = flags.metrics_listen};
  if (flags.retention) options.retention = std::chrono::ceil<std::chrono::seconds>(*flags.retention);
  ASSIGN_OR_RETURN(options.limits, ResolveLimits(flags));
  if (flags.is_private) {
    if (flags.listen || !flags.allowed_roots.empty() || !flags.token_file.empty() || !flags.tls.empty() ||
        flags.insecure || flags.allow_slurm) {
      return BadInput("--private excludes --listen and the options for access");
    }
    options.allowed_roots = {"/"};  // Only the server's own user can connect.
    ASSIGN_OR_RETURN(options.idle_timeout, IdleTimeout());
    return options;
  }
  options.listen = flags.listen.value_or(HostPort{"127.0.0.1", 7411});
  options.allowed_roots = flags.allowed_roots;
  ASSIGN_OR_RETURN(options.access, Access::Load(flags.token_file, flags.tls));
  const bool guarded = options.access.needs_token() || options.access.needs_certificate();
  options.makes_token = !guarded && !flags.insecure;
  RETURN_IF_ERROR(CheckRoots(flags, options.makes_token ? dir.token().native() : flags.token_file));
  if (guarded && flags.insecure) Log("note: --insecure has no effect beside --token-file or --tls-client-ca");
  if (options.makes_token && !options.listen->IsLoopback() && !options.access.encrypts()) {
    return BadInput("--listen ", options.listen->ToString(), " is open to other machines. Give --token-file, or ",
                    "--tls-cert and --tls-key, or else --insecure");
  }
  if (options.makes_token || (guarded && options.listen->IsLoopback())) return options;
  if (const std::string weakness = options.access.Weakness(); !weakness.empty()) Log("warning: " + weakness);
  return options;
}

}  // namespace orrery::server
