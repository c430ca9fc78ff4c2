#include "base/options/simulate_options.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/options/model_options.h"
#include "base/options/setters.h"

namespace orrery::options {
namespace {

using Request = v1::SimulateRequest;
using Overrides = v1::SettingOverrides;

bool MeansNoFile(const std::string& value) { return value == "empty" || value == "\"empty\"" || value == "'empty'"; }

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

void DeclareWorkload(Command& command, Simulation& options) {
  Request& request = options.request;
  command.Section("Workload");
  command.Option("--workload", "PATH",
                 "PyTorch profiler traces or Chakra files: a folder, one file, or a prefix of <prefix>.<rank>.et",
                 options.workload);
  command.Option("--model-tag", "TAG", "Which device_<rank>_<tag>.json or et.<tag>.<rank>.et of a folder",
                 options.model_tag);
  command.Option(
      "--collective", "KIND",
      "Instead, one all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or barrier",
      Into(options.collective, ParseText));
  command.Choices(kCollectiveChoices);
  command.Option("--size", "BYTES", "The collective's size as nccl-tests counts it, such as 64MiB",
                 Into(options.size, ParseBytes));
  command.Option("--world,--gpus", "N", "The collective's ranks [all of the network], or the GPUs of a generated model",
                 Into(options.world, ParseCount));
  command.Option("--virtual-world", "N", "Expand the workload to N ranks",
                 Field(request, &Request::set_virtual_world, ParseCount));
  command.Option("--grow", "GROUP", "The group that grows, by its name or description [the data-parallel one]",
                 Word(request, &Request::mutable_grow));
  command.Option("--gradients", "BYTES", "Add data parallelism to a workload without: the size of one rank's gradients",
                 Field(request, &Request::set_gradient_bytes, ParseBytes));
  command.Option("--scaling", "weak|strong", "Keep each rank's compute in an expansion, or divide it [weak]",
                 Word(request, &Request::mutable_scaling));
  command.Option("--comm-scale", "F", "Multiply message sizes [1]",
                 Field(request, &Request::set_comm_scale, ParseNonNegative));
  command.Option("--compute-scale", "F", "Multiply device compute times [1]",
                 Field(request, &Request::set_compute_scale, ParseNonNegative));
  command.Option("--cycle-clock", "RATE", "The clock for compute given only in cycles [1GHz]",
                 Field(request, &Request::set_cycle_clock_hz, ParseHertz));
  command.Option("--et-iters", "N", "How many training steps the workload holds [1]",
                 Field(request, &Request::set_steps, ParseCount));
  command.Option("--comm-group", "FILE", "Communicator groups, as JSON", options.comm_group);
  DeclareModel(command, request);
}

void DeclareCluster(Command& command, Simulation& options) {
  Request& request = options.request;
  command.Section("Cluster");
  DeclareClusterSource(command, [&request] { return request.mutable_cluster(); });
  command.Option("--network", "FILE", "Analytical network YAML or ns-3 configuration", options.network);
  command.Option("--phys-topo", "FILE_OR_SPEC",
                 "ns-3 or SimAI topology text, or a spec such as torus:4x4x8 or fattree:1024,bw=400Gbps",
                 options.phys_topo);
  command.Option("--calibration", "NAME", "Apply a stored link, network, step or runs calibration; repeatable",
                 [&request](const std::string& name) {
                   return Word(*request.add_calibrations(), &v1::CalibrationReference::mutable_name)(name);
                 });
  command.Option("--topo", "DIMS", "Logical dimensions: auto:1d, auto:2d, auto:3d, dims:4x4 or file:PATH",
                 options.topo);
  command.OneValueWith("--topo");
  command.Option("--system", "FILE", "ASTRA-sim's system JSON: algorithms, chunks and local delays", options.system);
  command.Option("--remote", "FILE", "ASTRA-sim's remote memory JSON", options.remote_memory);
  command.Option("--coll-opt", "NAME", "baseline, none or localBWAware", [&request](const std::string& value) {
    return Word(*request.mutable_overrides(), &Overrides::mutable_collective_optimization)(value);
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
                   return Word(*request.mutable_overrides(), &Overrides::mutable_rate_control)(value);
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

void DeclareNetworkModel(Command& command, Simulation& options) {
  Request& request = options.request;
  command.Section("Model");
  command.Option("--backend", "analytical|flow|packet", "The network model [follows from the inputs]",
                 Word(request, &Request::mutable_backend));
  command.Flag("--congestion-aware", "Make the analytical network queue messages on each link",
               [&request](bool on) { request.set_congestion_aware(on); });
  command.Option("--conventions", "astra-sim|physical",
                 "Keep or drop ASTRA-sim's timing oddities [astra-sim for Chakra or a system file]",
                 Word(request, &Request::mutable_conventions));
  command.Option("--nccl-algo", "LIST",
                 "As NCCL_ALGO: ring, tree, nvls, nvlstree, pat; ^ excludes, allreduce:tree picks",
                 Word(request, &Request::mutable_nccl_algo));
  command.Option("--nccl-proto", "LIST", "As NCCL_PROTO: LL, LL128, Simple",
                 Word(request, &Request::mutable_nccl_proto));
  command.Flag("--no-shortcuts", "Simulate every rank, reuse no earlier result, and move every packet",
               [&request](bool on) { request.set_no_shortcuts(on); });
  command.Flag("--what-if", "Also rank upgrades of the hardware by the time that they save",
               [&request](bool on) { request.set_what_if(on); });
  command.Option("--seeds", "N", "Give the mean and spread of so many draws of paths and timing [1; 5 for --what-if]",
                 Field(request, &Request::set_seeds, ParseCount));
  command.Option("--max-events", "N", "Give up after this many events",
                 Field(request, &Request::set_max_events, ParseLargeCount));

  command.Flag("--dry-run", "Check the inputs and show the settings, but do not simulate",
               [&request](bool on) { request.set_dry_run(on); });
}

void DeclareComparison(Command& command, Simulation& options) {
  command.Section("Comparison with the traced run");
  command.Option("--trace-dir", "DIR", "The profiler traces of a Chakra workload [data/chakra/pytorch_traces]",
                 options.trace_dir);
  command.Flag("--no-autocalib", "Do not compare", [&options](bool on) { options.request.set_no_autocalib(on); });
}

void DeclareAstraSimFlags(Command& command, Simulation& options) {
  Request& request = options.request;
  command.Section("ASTRA-sim's flags");
  command.Option("--workload-configuration", "PREFIX", "--workload, with the rank count taken from the network",
                 [&options](const std::string& prefix) {
                   options.workload = prefix;
                   options.world_from_dimensions = true;
                   return absl::OkStatus();
                 });
  command.OneValueWith("--workload");
  const auto alias = [&](const char* name, const char* value_name, const char* usual_name, std::string& target) {
    command.Option(name, value_name, usual_name, target);
    command.OneValueWith(usual_name);
  };
  alias("--system-configuration", "FILE", "--system", options.system);
  alias("--network-configuration", "FILE", "--network", options.network);
  alias("--remote-memory-configuration", "FILE", "--remote", options.remote_memory);
  alias("--comm-group-configuration", "FILE", "--comm-group", options.comm_group);
  command.Option("--logical-topology-configuration", "FILE", "--topo file:FILE", [&options](const std::string& path) {
    options.topo = MeansNoFile(path) ? path : "file:" + path;
    return absl::OkStatus();
  });
  command.OneValueWith("--topo");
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
bool SkipAsAstraSimDoes(const std::string& word, Simulation& options) {
  const size_t equals = word.find('=');
  if (!options.world_from_dimensions || !word.starts_with("--") || equals == std::string::npos) return false;
  options.notes.push_back(absl::StrCat(word.substr(0, equals), " has no effect: Orrery has no such flag"));
  return true;
}

absl::Status SetModel(Simulation& options) {
  RETURN_IF_ERROR(CheckModel(options.request));
  if (!options.collective.empty() || options.size || !options.workload.empty() || !options.model_tag.empty()) {
    return BadInput(
        "a generated model is a workload, so --workload, --model-tag, --collective and --size do not go with it");
  }
  if (options.world > 0) options.request.mutable_model()->mutable_layout()->set_world(options.world);
  return absl::OkStatus();
}

absl::Status SetCollective(Simulation& options) {
  if (options.request.has_model()) return SetModel(options);
  if (options.collective.empty()) {
    if (options.workload.empty() && options.request.workload_case() == Request::WORKLOAD_NOT_SET)
      return BadInput("give a workload: --workload PATH, --model NAME, or --collective KIND --size BYTES");
    if (options.size) return BadInput("--size goes with --collective; --comm-scale changes a workload's sizes");
    if (options.world > 0) return BadInput("--world goes with --collective; --virtual-world expands a workload");
    return absl::OkStatus();
  }
  if (!options.workload.empty()) return BadInput("give --workload or --collective, not both");
  if (!options.model_tag.empty()) return BadInput("--model-tag goes with --workload");
  if (!options.size && !absl::EqualsIgnoreCase(options.collective, "barrier")) {
    return BadInput("--collective needs a --size, such as 64MiB");
  }
  v1::CollectiveWorkload& collective = *options.request.mutable_collective();
  collective.set_kind(options.collective);
  collective.set_size_bytes(options.size.value_or(0));
  collective.set_world(options.world);
  return absl::OkStatus();
}

void SetPaths(Simulation& options) {
  Request& request = options.request;
  const auto is_given = [](const std::string& value) { return !value.empty() && !MeansNoFile(value); };
  if (is_given(options.system)) request.mutable_system()->set_name(ToValidUtf8(options.system));
  if (is_given(options.network)) request.mutable_network()->set_name(ToValidUtf8(options.network));
  if (is_given(options.remote_memory)) request.mutable_remote_memory()->set_name(ToValidUtf8(options.remote_memory));
  if (is_given(options.comm_group)) request.mutable_comm_group()->set_name(ToValidUtf8(options.comm_group));
  if (is_given(options.topo)) request.set_topo(ToValidUtf8(options.topo));
  if (!options.phys_topo.empty()) request.mutable_fabric()->set_spec(ToValidUtf8(options.phys_topo));
  if (options.workload.empty()) {
    if (!options.trace_dir.empty())
      options.notes.emplace_back("--trace-dir has no effect: it is for calibrating a Chakra workload");
    return;
  }
  v1::WorkloadPath& recorded = *request.mutable_recorded();
  recorded.set_path(ToValidUtf8(options.workload));
  recorded.set_tag(ToValidUtf8(options.model_tag));
  recorded.set_world_from_dimensions(options.world_from_dimensions);
  recorded.set_only_profiler_traces(options.only_profiler_traces);
  recorded.set_trace_dir(ToValidUtf8(options.trace_dir));
  recorded.set_no_default_system(MeansNoFile(options.system));
  recorded.set_no_default_network(MeansNoFile(options.network));
  recorded.set_no_default_remote_memory(MeansNoFile(options.remote_memory));
}

}  // namespace

void DeclareSimulation(Command& command, Simulation& options) {
  DeclareWorkload(command, options);
  DeclareCluster(command, options);
  DeclarePackets(command, options.request);
  DeclareNetworkModel(command, options);
  DeclareComparison(command, options);
  DeclareAstraSimFlags(command, options);
  DeclareFlagsWithoutEffect(command, options.notes);
  command.Unknown([&options](const std::string& word) { return SkipAsAstraSimDoes(word, options); });
}

void DeclareStepCalibration(Command& command, Simulation& options) {
  options.only_profiler_traces = true;
  command.Option("--model-tag", "TAG", "Which device_<rank>_<tag>.json of a folder", options.model_tag);
  DeclareCluster(command, options);
  DeclareNetworkModel(command, options);
}

absl::Status Finish(Simulation& options) {
  const Request& request = options.request;
  const bool has_other = request.workload_case() != Request::WORKLOAD_NOT_SET && !request.has_model();
  if (has_other && !(options.workload + options.collective + options.model_tag).empty())
    return BadInput("the request has a workload, so --workload, --model-tag and --collective do not go with it");
  RETURN_IF_ERROR(SetCollective(options));
  SetPaths(options);
  return absl::OkStatus();
}

}  // namespace orrery::options
