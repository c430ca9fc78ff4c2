// Whole command lines, manifests, and the short texts that a server reads about itself.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/options/job_options.h"
#include "base/os/cgroup.h"
#include "base/os/data_dir.h"
#include "base/text.h"
#include "client/cli/commands/commands.h"
#include "orrery/v1/jobs.pb.h"
#include "server/daemon/flags.h"
#include "server/execution/progress_pipe.h"
#include "server/inputs/graph_files.h"
#include "server/inputs/simulate_inputs.h"
#include "storage/backup.h"
#include "storage/store.h"
#include "tests/fuzz/targets/target.h"

namespace orrery::fuzz {
namespace {

// Only setters run, and no action. Without slashes they can look at nothing but the working folder.
bool FuzzCommandLine(std::string_view input) {
  const absl::StatusOr<std::vector<std::string>> words = SplitWords(absl::StrReplaceAll(input, {{"/", "_"}}));
  if (!Accepted(words) || words->empty()) return false;
  std::vector<const char*> argv;
  for (const std::string& word : *words) argv.push_back(word.c_str());
  const auto argc = static_cast<int>(argv.size());
  if (words->front() == "orreryd") {
    server::Flags flags;
    Command command("orreryd", "", "");
    server::DeclareFlags(command, flags);
    command.Action(absl::OkStatus);
    return Accepted(command.Parse(argc, argv.data()));
  }
  cli::Session session(argc, argv.data());
  return Accepted(cli::DeclareProgram(session)->Parse(argc, argv.data()));
}

// The parts of the input are a simulation's options, the paths of a manifest, and the content of all its files.
bool FuzzManifest(std::string_view input) {
  std::vector<std::string_view> parts = absl::StrSplit(input, '\f');
  parts.resize(3);
  v1::JobRequest request;
  request.mutable_simulate();
  for (const std::string_view word : absl::StrSplit(parts[0], ' ')) request.add_options(ToValidUtf8(word));
  v1::Manifest manifest;
  for (const std::string_view path : absl::StrSplit(parts[1], '\n')) {
    v1::InputFile& file = *manifest.add_files();
    file.set_name(ToValidUtf8(path));
    file.set_content(parts[2]);
  }
  const server::JobFiles contents(nullptr, {});
  server::UserFiles user(manifest, contents);
  std::vector<std::string> notes;
  v1::GnnImportRequest graph;
  graph.set_ogb("g");
  graph.mutable_edges()->set_name("e");
  Accepted(server::AddGraphFiles(user, graph));
  return Accepted(options::ApplyOptions(request, notes)) &&
         Accepted(server::AddInputs(user, /*compares=*/true, *request.mutable_simulate(), notes));
}

Seeds ManifestSeeds() {
  return {
      "--collective=barrier\fg/raw/edge.csv\ng/raw/node-feat.csv.gz\ng/raw/node-label.npz\ng/split/s/test.csv\ne/1/p-2",
      "--workload=w --model-tag=a\fw/et.a.0.et\nw/et.a.1.et\nw/et.b.0.et",
      "--workload=t\ft/device_0_a_epoch_1.json\nt/device_0_a_epoch_2.json.gz\f{\"traceEvents\": []}",
      "--collective=barrier --network=c/n.txt\fc/n.txt\nc/t.txt\fTOPOLOGY_FILE t.txt\n",
      "--collective=barrier --system=s.json\fs.json\nr.0.et\f{\"all-reduce-implementation-custom\": [\"r\"]}"};
}

Seeds CommandLineSeeds() {
  return {
      "orrery --json --server a:1 simulate --collective all_reduce --size=1GiB --world 8 --slow-rank 0-3,8=1.5",
      "orrery simulate --slow-link 0-128=4 --buffer 8MiB --payload 4K --qcn 1 --timeline-ranks 0-3 --max-events 5e9",
      "orrery simulate --workload-configuration=w --rendezvous-protocol=false --old-flag=1 --cycle-clock 2400MHz",
      "orrery plan --model llama3-8b --cluster dgx-h100 --gpus 8 --global-batch 8 --host-bandwidth 800Gbps",
      "orrery sweep --vary tp=1,2 --vary 'phys-topo=a,b;c' -o r.csv -- simulate --json --zero {tp}",
      "orrery spot compare --strategy bamboo,elastic --deadline 24h --seed 7 --set stages=4 --simulate-step '-h'",
      "orrery calibrate link --latency 25us --overhead 0us --hops 2",
      "orrery calibrate network a.txt b.txt --name n --collective all_reduce --world 8",
      "orrery validate a.txt --help",
      "orrery gnn get scores 1,2 3",
      "orrery gnn import --name g --edges e --features x --partitions 4 --memory 1G --undirected",
      "orrery gnn infer --graph g --model m --name e --activation elu",
      "orrery trace convert traces -o out --force-avg-kernel-ns 5",
      "orrery jobs result 1 --log-dir runs",
      "orrery admin prune --unused-for 1h",
      "orrery __complete simulate --backend f",
      "orreryd --listen [::1]:0 --workers 4 --max-job-time 7d --memory 1.5GiB --retention 12h --insecure --ready-fd 3"};
}

// The parts of the input are the list of our groups and then the files of a group, in both versions.
bool FuzzCgroup(std::string_view input) {
  std::vector<std::string_view> parts = absl::StrSplit(input, '\f');
  parts.resize(5);
  const Path list = ScratchFile("root/proc/self/cgroup", absl::StrReplaceAll(parts[0], {{"..", "__"}}));
  ScratchFile("root/sys/fs/cgroup/a/memory.max", parts[1]);
  ScratchFile("root/sys/fs/cgroup/a/cpu.max", parts[2]);
  ScratchFile("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", parts[3]);
  ScratchFile("root/sys/fs/cgroup/cpu/cpu.cfs_period_us", parts[4]);
  const CgroupLimits limits = ReadCgroupLimits(list.parent_path().parent_path().parent_path());
  Require(limits.memory.value_or(1) > 0 && limits.cores.value_or(1) > 0 && std::isfinite(limits.cores.value_or(1)));
  return limits.memory || limits.cores;
}

Seeds CgroupSeeds() { return {"0::/a/b\n\f1073741824\n\fmax 100000\n", "4:cpu,cpuacct:/x\n\f\f\f150000\n\f100000\n"}; }

bool FuzzChecksums(std::string_view input) {
  const absl::StatusOr<std::vector<storage::Checksum>> checksums = storage::ParseChecksums("f", input);
  if (!Accepted(checksums)) return false;
  for (const storage::Checksum& checksum : *checksums) {
    Require(checksum.sha256.size() == 64, checksum.sha256);
    Require((Path("/top") / checksum.name).lexically_normal().native() == "/top/" + checksum.name, checksum.name);
  }
  return !checksums->empty();
}

bool FuzzProgress(std::string_view input) {
  bool reported = false;
  std::string pending(input);
  const auto take = [&](std::string_view text) {
    Require(text.find('\n') == std::string_view::npos);
    reported = true;
  };
  server::TakeProgressLines(pending, [&](std::string_view stage, double) { take(stage); }, take);
  Require(pending == input.substr(input.rfind('\n') + 1));
  return reported;
}

bool FuzzServerText(std::string_view input) {
  const absl::Status format = storage::CheckFormat(Path(ScratchFile(storage::kFormatFile, input)).parent_path());
  Require(format.ok() || absl::IsDataLoss(format) || absl::IsFailedPrecondition(format), format.message());
  const bool progress = FuzzProgress(input);
  return FuzzChecksums(input) || progress || format.ok();
}

Seeds ServerTextSeeds() {
  return {std::string(64, 'a') + "  db/CURRENT\r\n\n" + std::string(64, 'B') + " *./FORMAT\n",
          "0.25 layer 1\n1e-3 \n0.", "orrery store 1\n"};
}

}  // namespace

std::vector<Target> ServiceTargets() {
  return {{"command_line", FuzzCommandLine, CommandLineSeeds},
          {"manifest", FuzzManifest, ManifestSeeds},
          {"cgroup", FuzzCgroup, CgroupSeeds},
          {"server_text", FuzzServerText, ServerTextSeeds}};
}

}  // namespace orrery::fuzz
