#include <memory>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/commands.h"
#include "client/cli/model_options.h"
#include "client/cli/run_folder.h"
#include "client/cli/run_table.h"
#include "client/cli/simulate_inputs.h"
#include "client/cli/terminal.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

using Request = v1::SimulateRequest;
using Overrides = v1::SettingOverrides;

struct SimulateOptions {
  Request request;
  SimulateInputs inputs;
  std::string collective;
  std::optional<Bytes> size;
  uint32_t world = 0;
  RunFolderOptions output = {.log_dir = "runs"};
  std::vector<uint32_t> timeline_ranks;
  std::vector<std::string> notes;
  std::string trace_dir;
  std::optional<v1::CalibrationTarget> target;
};

// Words such as a back end's name, which the engine checks.
Setter Word(std::string& target) {
  return [&target](const std::string& value) {
    target = ToValidUtf8(value);
    return absl::OkStatus();
  };
}

template <typename T>
Setter Override(Request& request, void (Overrides::*set)(T), absl::StatusOr<T> (*parse)(std::string_view)) {
  return Parsed(parse, [&request, set](T value) { (request.mutable_overrides()->*set)(value); });
}

// "8", as ns-3 has it, or "8MiB".
absl::StatusOr<uint32_t> ParseMebibytes(std::string_view text) {
  constexpr Bytes kMost = Bytes{1} << 20;
  ASSIGN_OR_RETURN(const Bytes amount, ParseBytes(text));
  const Bytes unit = text.find_first_not_of("0123456789") == std::string_view::npos ? 1 : kMiB;
  if (amount % unit != 0 || amount < unit || amount / unit > kMost) {
    return BadInput(Quoted(text), " is not a whole number of MiB from 1 to ", kMost);
  }
  return static_cast<uint32_t>(amount / unit);
}

// "0-3,8=1.5" gives "0-3,8" and 1.5.
absl::StatusOr<std::pair<std::string, double>> SplitFactor(const std::string& text, const char* example) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return BadInput(Quoted(text), " lacks a factor; write it like ", example);
  ASSIGN_OR_RETURN(const double factor, ParsePositive(text.substr(equals + 1)));
  return std::pair(text.substr(0, equals), factor);
}

absl::Status AddSlowRanks(const std::string& text, Request& request) {
  ASSIGN_OR_RETURN(const auto slow, SplitFactor(text, "3=1.5"));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> ranks, ParseIndexList(slow.first));
  for (const uint32_t rank : ranks) {
    v1::SlowRank& entry = *request.add_slow_ranks();
    entry.set_rank(rank);
    entry.set_factor(slow.second);
  }
  return absl::OkStatus();
}

absl::Status AddSlowLink(const std::string& text, Request& request) {
  ASSIGN_OR_RETURN(const auto slow, SplitFactor(text, "0-128=4"));
  const std::vector<std::string> ends = absl::StrSplit(slow.first, '-');
  if (ends.size() != 2) return BadInput(Quoted(slow.first), " is not a pair of nodes such as 0-128");
  ASSIGN_OR_RETURN(const uint32_t a, ParseIndex(ends[0]));
  ASSIGN_OR_RETURN(const uint32_t b, ParseIndex(ends[1]));
  v1::SlowLink& link = *request.add_slow_links();
  link.set_a(a);
  link.set_b(b);
  link.set_factor(slow.second);
  return absl::OkStatus();
}

void DeclareWorkload(Command& command, SimulateOptions& options) {
  Request& request = options.request;
  command.Section("Workload");
  command.Option("--workload", "PATH",
                 "PyTorch profiler traces or Chakra files: a folder, one file, or a prefix of <prefix>.<rank>.et",
                 options.inputs.workload);
  command.Option("--model-tag", "TAG", "Which device_<rank>_<tag>.json or et.<tag>.<rank>.et of a folder",
                 options.inputs.model_tag);
  command.Option(
      "--collective", "KIND",
      "Instead, one all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or barrier",
      Word(options.collective));
  command.Choices(kCollectiveChoices);
  command.Option("--size", "BYTES", "The collective's size as nccl-tests counts it, such as 64MiB",
                 Into(options.size, ParseBytes));
  command.Option("--world,--gpus", "N", "The collective's ranks [all of the network], or the GPUs of a generated model",
                 Into(options.world, ParseCount));
  command.Option("--virtual-world", "N", "Expand the workload to N ranks",
                 Field(request, &Request::set_virtual_world, ParseCount));
  command.Option("--grow", "GROUP", "The group that grows, by its name or description [the data-parallel one]",
                 *request.mutable_grow());
  command.Option("--gradients", "BYTES", "Add data parallelism to a workload without: the size of one rank's gradients",
                 Field(request, &Request::set_gradient_bytes, ParseBytes));
  command.Option("--scaling", "weak|strong", "Keep each rank's compute in an expansion, or divide it [weak]",
                 Word(*request.mutable_scaling()));
  command.Option("--comm-scale", "F", "Multiply message sizes [1]",
                 Field(request, &Request::set_comm_scale, ParseNonNegative));
  command.Option("--compute-scale", "F", "Multiply device compute times [1]",
                 Field(request, &Request::set_compute_scale, ParseNonNegative));
  command.Option("--cycle-clock", "RATE", "The clock for compute given only in cycles [1GHz]",
                 Field(request, &Request::set_cycle_clock_hz, ParseHertz));
  command.Option("--et-iters", "N", "How many training steps the workload holds [1]",
                 Field(request, &Request::set_steps, ParseCount));
  command.Option("--comm-group", "FILE", "Communicator groups, as JSON", options.inputs.comm_group);
  DeclareModel(command, request);
}

void DeclareCluster(Command& command, SimulateOptions& options) {
  Request& request = options.request;
  command.Section("Cluster");
  DeclareClusterSource(command, [&request] { return request.mutable_cluster(); });
  command.Option("--network", "FILE", "Analytical network YAML or ns-3 configuration", options.inputs.network);
  command.Option("--phys-topo", "FILE_OR_SPEC",
                 "ns-3 or SimAI topology text, or a spec such as torus:4x4x8 or fattree:1024,bw=400Gbps",
                 options.inputs.phys_topo);
  command.Option(
      "--calibration", "NAME", "Apply a stored link, network, step or runs calibration; repeatable",
      [&request](const std::string& name) { return Word(*request.add_calibrations()->mutable_name())(name); });
  command.Option("--topo", "DIMS", "Logical dimensions: auto:1d, auto:2d, auto:3d, dims:4x4 or file:PATH",
                 options.inputs.topo);
  command.OneValueWith("--topo");
  command.Option("--system", "FILE", "ASTRA-sim's system JSON: algorithms, chunks and local delays",
                 options.inputs.system);
  command.Option("--remote", "FILE", "ASTRA-sim's remote memory JSON", options.inputs.remote_memory);
  command.Option("--coll-opt", "NAME", "baseline, none or localBWAware", [&request](const std::string& value) {
    return Word(*request.mutable_overrides()->mutable_collective_optimization())(value);
  });
  command.Choices("baseline|none|localBWAware");
  command.Option("--lmbw", "GB/S", "Local memory bandwidth",
                 Override(request, &Overrides::set_local_memory_gb_per_s, ParsePositive));
  command.Option("--slow-rank", "RANKS=FACTOR", "Multiply these ranks' compute times, as in 0-3,8=1.5; repeatable",
                 [&request](const std::string& value) { return AddSlowRanks(value, request); });
  command.Option("--slow-link", "A-B=FACTOR", "Divide the rate of the link between two nodes; repeatable",
                 [&request](const std::string& value) { return AddSlowLink(value, request); });
}

void DeclarePackets(Command& command, Request& request) {
  command.Section("Packets (all but --payload and --no-qlen select the packet network)");
  command.Option("--rate-control", "NAME", "none, dcqcn, hpcc, hpcc-pint, timely or dctcp; overrides CC_MODE",
                 [&request](const std::string& value) {
                   return Word(*request.mutable_overrides()->mutable_rate_control())(value);
                 });
  command.Choices("none|dcqcn|hpcc|hpcc-pint|timely|dctcp");
  command.Option("--qcn", "0|1", "Whether switches mark packets; overrides ENABLE_QCN",
                 Override(request, &Overrides::set_qcn, ParseOnOff));
  command.Option("--pfc-dyn", "0|1", "A dynamic or a static PFC threshold; overrides USE_DYNAMIC_PFC_THRESHOLD",
                 Override(request, &Overrides::set_dynamic_pfc, ParseOnOff));
  command.Option("--buffer", "MIB", "Each switch's buffer; overrides BUFFER_SIZE",
                 Override(request, &Overrides::set_buffer_mib, ParseMebibytes));
  command.Flag("--spray", "Spread messages over all equal paths, instead of ECMP",
               [&request](bool on) { request.mutable_overrides()->set_spray(on); });
  command.Option("--payload", "BYTES", "Of one packet; overrides PACKET_PAYLOAD_SIZE",
                 [&request](const std::string& value) {
                   ASSIGN_OR_RETURN(const Bytes bytes, ParseBytes(value));
                   if (bytes < 1 || bytes > kGiB) return BadInput(Quoted(value), " is not between 1 byte and 1 GiB");
                   request.mutable_overrides()->set_payload_bytes(bytes);
                   return absl::OkStatus();
                 });
  command.Flag("--no-qlen", "Write no log of queue depths", [&request](bool on) { request.set_no_queue_history(on); });
}

void DeclareModelAndOutput(Command& command, SimulateOptions& options) {
  Request& request = options.request;
  command.Section("Model");
  command.Option("--backend", "analytical|flow|packet",
                 "The network model [analytical for a cluster or YAML, else flow]", Word(*request.mutable_backend()));
  command.Flag("--congestion-aware", "Make the analytical network queue messages on each link",
               [&request](bool on) { request.set_congestion_aware(on); });
  command.Option("--conventions", "astra-sim|physical",
                 "Keep or drop ASTRA-sim's timing oddities [astra-sim for Chakra or a system file]",
                 Word(*request.mutable_conventions()));
  command.Option("--nccl-algo", "LIST",
                 "As NCCL_ALGO: ring, tree, nvls, nvlstree, pat; ^ excludes, allreduce:tree picks",
                 Word(*request.mutable_nccl_algo()));
  command.Option("--nccl-proto", "LIST", "As NCCL_PROTO: LL, LL128, Simple", Word(*request.mutable_nccl_proto()));
  command.Flag("--no-shortcuts", "Simulate every rank, reuse no earlier result, and move each packet alone",
               [&request](bool on) { request.set_no_shortcuts(on); });
  command.Flag("--what-if", "Also rank upgrades of the hardware by the time that they save",
               [&request](bool on) { request.set_what_if(on); });
  command.Option("--max-events", "N", "Give up after this many events",
                 Field(request, &Request::set_max_events, ParseLargeCount));

  command.Section("Output");
  command.Option("--log-dir", "DIR", "Where the run folder goes [runs]", options.output.log_dir);
  command.Flag("--dry-run", "Check the inputs and show the settings, but do not simulate",
               [&request](bool on) { request.set_dry_run(on); });
  command.Option("--timeline", "FILE", "Write a timeline for Perfetto", options.output.timeline);
  command.Option("--timeline-ranks", "RANKS", "The ranks in the timeline, as in 0-3,64 [the first 8]",
                 Into(options.timeline_ranks, ParseIndexList));
}

void DeclareCalibDb(Command& command, SimulateOptions& options) {
  command.Option("--calib-db", "FILE",
                 absl::StrCat("The CSV file that gets a calibrated run's row [", kDefaultRunTable, "]"),
                 options.output.calib_db);
}

void DeclareAutocalibration(Command& command, SimulateOptions& options) {
  command.Section("Comparison with the traced run");
  command.Option("--trace-dir", "DIR", "The profiler traces of a Chakra workload [data/chakra/pytorch_traces]",
                 options.trace_dir);
  DeclareCalibDb(command, options);
  command.Flag("--no-autocalib", "Do not compare", [&options](bool on) { options.request.set_no_autocalib(on); });
}

void DeclareAstraSimFlags(Command& command, SimulateOptions& options) {
  SimulateInputs& inputs = options.inputs;
  Request& request = options.request;
  command.Section("ASTRA-sim's flags");
  command.Option("--workload-configuration", "PREFIX", "--workload, with the rank count taken from the network",
                 [&inputs](const std::string& prefix) {
                   inputs.workload = prefix;
                   inputs.world_from_dimensions = true;
                   return absl::OkStatus();
                 });
  command.OneValueWith("--workload");
  const auto alias = [&](const char* name, const char* value_name, const char* usual_name, std::string& target) {
    command.Option(name, value_name, usual_name, target);
    command.OneValueWith(usual_name);
  };
  alias("--system-configuration", "FILE", "--system", inputs.system);
  alias("--network-configuration", "FILE", "--network", inputs.network);
  alias("--remote-memory-configuration", "FILE", "--remote", inputs.remote_memory);
  alias("--comm-group-configuration", "FILE", "--comm-group", inputs.comm_group);
  command.Option("--logical-topology-configuration", "FILE", "--topo file:FILE", [&inputs](const std::string& path) {
    inputs.topo = MeansNoFile(path) ? path : "file:" + path;
    return absl::OkStatus();
  });
  command.OneValueWith("--topo");
  alias("--logging-folder", "DIR", "--log-dir", options.output.log_dir);
  command.Option("--num-queues-per-dim", "N", "Queues in each dimension [1]",
                 Override(request, &Overrides::set_queues_per_dimension, ParseCount));
  command.Option("--injection-scale", "F", "Multiply the endpoint delay [1]",
                 Override(request, &Overrides::set_injection_scale, ParseNonNegative));
  command.Flag("--rendezvous-protocol", "Make a sender wait for the receiver's request; also =true or =false",
               [&request](bool on) { request.mutable_overrides()->set_rendezvous(on); });
}

void DeclareFlagsWithoutEffect(Command& command, std::vector<std::string>& notes) {
  const auto declare = [&](const std::string& name, const std::string& value_name, const std::string& reason) {
    const auto note = [&notes, text = absl::StrCat(name, " has no effect: ", reason)] { notes.push_back(text); };
    if (value_name.empty()) return command.Flag(name, "", [note](bool) { note(); });
    command.Option(name, value_name, "", [note](const std::string& value) {
      if (!MeansNoFile(value)) note();
      return absl::OkStatus();
    });
  };
  command.Section("Accepted with a note, so that existing command lines run");
  declare("--ns3-bin", "PATH", "Orrery does not run ns-3");
  declare("--debug-ns3", "", "Orrery does not run ns-3");
  declare("--deadlock-timeout", "SECONDS", "a run that is stuck fails at once and says why");
  declare("--logging-configuration", "FILE", "the log is always stdout.log in the run folder");
}

// ASTRA-sim ignores flags that it does not know, so its users' scripts still pass those of earlier releases.
bool SkipAsAstraSimDoes(const std::string& word, SimulateOptions& options) {
  const size_t equals = word.find('=');
  if (!options.inputs.world_from_dimensions || !word.starts_with("--") || equals == std::string::npos) return false;
  options.notes.push_back(absl::StrCat(word.substr(0, equals), " has no effect: Orrery has no such flag"));
  return true;
}

absl::Status SetModel(SimulateOptions& options) {
  RETURN_IF_ERROR(CheckModel(options.request));
  if (!options.collective.empty() || options.size || !options.inputs.workload.empty() ||
      !options.inputs.model_tag.empty()) {
    return BadInput(
        "a generated model is a workload, so --workload, --model-tag, --collective and --size do not go with it");
  }
  options.request.mutable_model()->mutable_layout()->set_world(options.world);
  return absl::OkStatus();
}

absl::Status SetCollective(SimulateOptions& options) {
  if (options.request.has_model()) return SetModel(options);
  if (options.collective.empty()) {
    if (options.inputs.workload.empty())
      return BadInput("give a workload: --workload PATH, --model NAME, or --collective KIND --size BYTES");
    if (options.size) return BadInput("--size goes with --collective; --comm-scale changes a workload's sizes");
    if (options.world > 0) return BadInput("--world goes with --collective; --virtual-world expands a workload");
    return absl::OkStatus();
  }
  if (!options.inputs.workload.empty()) return BadInput("give --workload or --collective, not both");
  if (!options.inputs.model_tag.empty()) return BadInput("--model-tag goes with --workload");
  if (!options.size && !absl::EqualsIgnoreCase(options.collective, "barrier")) {
    return BadInput("--collective needs a --size, such as 64MiB");
  }
  v1::CollectiveWorkload& collective = *options.request.mutable_collective();
  collective.set_kind(options.collective);
  collective.set_size_bytes(options.size.value_or(0));
  collective.set_world(options.world);
  return absl::OkStatus();
}

absl::Status SetTimeline(SimulateOptions& options) {
  if (options.output.timeline.empty()) {
    return options.timeline_ranks.empty() ? absl::OkStatus() : BadInput("--timeline-ranks needs --timeline FILE");
  }
  if (options.request.dry_run()) {
    options.notes.emplace_back("--timeline has no effect: a dry run simulates nothing");
    options.output.timeline.clear();
    return absl::OkStatus();
  }
  if (IsFolder(options.output.timeline)) return BadInput("--timeline: ", options.output.timeline, " is a folder");
  options.request.mutable_timeline()->mutable_ranks()->Assign(options.timeline_ranks.begin(),
                                                              options.timeline_ranks.end());
  return absl::OkStatus();
}

absl::Status Simulate(Session& session, SimulateOptions& options) {
  RETURN_IF_ERROR(SetCollective(options));
  RETURN_IF_ERROR(SetTimeline(options));
  for (const std::string& note : options.notes) Say("note", note);
  ASSIGN_OR_RETURN(std::vector<std::string> defaults, AddInputs(options.inputs, options.request));
  RETURN_IF_ERROR(AddMeasuredTraces(options.trace_dir, options.request, defaults));
  for (const std::string& note : defaults) Say("note", note);
  const bool names_calib_db = !options.output.calib_db.empty();
  if (!names_calib_db) options.output.calib_db = kDefaultRunTable;

  std::string fetch_options = "--log-dir " + ShellWord(options.output.log_dir);
  if (!options.output.timeline.empty()) fetch_options += " --timeline " + ShellWord(options.output.timeline);
  if (options.request.has_kineto() || options.request.has_measured())
    fetch_options += " --calib-db " + ShellWord(options.output.calib_db);
  // Scripts written for ASTRA-sim read the ranks' times from its standard output.
  options.output.print_log = options.inputs.world_from_dimensions && !session.prints_json();
  const Delivery deliver = [&](const v1::Job& job, v1::JobResult& result) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(client::Client* const client, session.Connect());
    if (!names_calib_db && !SimulationIn(result).has_calibration()) options.output.calib_db.clear();
    return WriteRunFolder(*client, job, session.command_line(), options.output, SimulationIn(result));
  };
  v1::JobRequest request;
  if (options.target) *request.mutable_calibrate_step()->mutable_target() = *options.target;
  *(options.inputs.only_profiler_traces ? request.mutable_calibrate_step()->mutable_run()
                                        : request.mutable_simulate()) = std::move(options.request);
  return session.RunJob(std::move(request), deliver, fetch_options);
}

}  // namespace

absl::StatusOr<Request> ParseSimulation(const std::vector<std::string>& arguments) {
  SimulateOptions options = {.output = {}};
  Command command("orrery simulate", "", "");
  DeclareWorkload(command, options);
  DeclareCluster(command, options);
  DeclarePackets(command, options.request);
  DeclareModelAndOutput(command, options);
  DeclareAstraSimFlags(command, options);
  RETURN_IF_ERROR(ParseWords(command, arguments));
  if (!options.output.log_dir.empty() || !options.output.timeline.empty() || !options.timeline_ranks.empty()) {
    return BadInput("these simulations write no run folder and no timeline");
  }
  RETURN_IF_ERROR(SetCollective(options));
  ASSIGN_OR_RETURN(const std::vector<std::string> defaults, AddInputs(options.inputs, options.request));
  static std::set<std::string> said;  // a sweep comes here once for each point
  for (const std::string& note : defaults) {
    if (said.insert(note).second) Say("note", note);
  }
  return std::move(options.request);
}

void AddSimulateCommand(Command& program, Session& session) {
  Command& command = program.Subcommand(
      "simulate", "Predict how long a workload takes on a cluster",
      "orrery simulate --collective all_reduce --size 1GiB --phys-topo fattree:128\n"
      "orrery simulate --model llama3-70b --cluster dgx-h100 --tp 8 --pp 4 --dp 8 --zero 1 --global-batch 512\n"
      "orrery simulate --workload traces --model-tag resnet50 --virtual-world 128 --phys-topo torus:4x4x8");
  const auto options = std::make_shared<SimulateOptions>();
  DeclareWorkload(command, *options);
  DeclareCluster(command, *options);
  DeclarePackets(command, options->request);
  DeclareModelAndOutput(command, *options);
  DeclareAutocalibration(command, *options);
  DeclareAstraSimFlags(command, *options);
  DeclareFlagsWithoutEffect(command, options->notes);
  command.Unknown([options](const std::string& word) { return SkipAsAstraSimDoes(word, *options); });
  command.Action([&session, options] { return Simulate(session, *options); });
}

void AddCalibrateStepCommand(Command& calibrate, Session& session) {
  Command& command =
      calibrate.Subcommand("step", "Simulate a traced run, and score that against its steps",
                           "orrery calibrate step traces --name resnet50\n"
                           "orrery calibrate step traces --phys-topo switch:2,bw=65Gbps --name resnet50-pcie");
  const auto options = std::make_shared<SimulateOptions>();
  options->inputs.only_profiler_traces = true;
  command.Argument("PATH", Command::Count::kOne, "A profiler trace, or a folder of them",
                   [options](const std::string& path) {
                     options->inputs.workload = path;
                     return absl::OkStatus();
                   });
  command.Option("--model-tag", "TAG", "Which device_<rank>_<tag>.json of a folder", options->inputs.model_tag);
  DeclareTarget(command, [options] { return options->target ? &*options->target : &options->target.emplace(); });
  DeclareCluster(command, *options);
  DeclareModelAndOutput(command, *options);
  DeclareCalibDb(command, *options);
  command.Action([&session, options] { return Simulate(session, *options); });
}

}  // namespace orrery::cli
