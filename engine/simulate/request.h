// A SimulateRequest, read once: its files are parsed and its defaults filled in. Nothing later sees the message, so a
// flag at its default changes nothing. docs/inputs.md gives the rules.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/calibration/curve_set.h"
#include "engine/cluster/config/scenario.h"
#include "engine/cluster/expansion/expand.h"
#include "engine/cluster/simulation/simulation.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/formats/chakra/reader.h"
#include "engine/formats/logical_topology.h"
#include "engine/formats/ns3_config.h"
#include "engine/formats/system_file.h"
#include "engine/training/hardware.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::simulate {

// This library speaks the simulator's vocabulary throughout.
using namespace cluster;  // NOLINT(google-build-using-namespace)

inline constexpr double kLargestFactor = 1e6;  // of a scale or a slowdown
inline constexpr uint32_t kMostSeeds = 1000;

struct ChakraInput {
  std::vector<const v1::InputFile*> files;
  bool world_from_dimensions = false;
};

struct CollectiveInput {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  double size = 0;
  uint32_t world = 0;  // 0 for as many as the network holds
};

struct WorkloadRequest {
  template <typename Input>
  bool Is() const {
    return std::holds_alternative<Input>(input);
  }

  ExpandOptions expansion() const { return {virtual_world, grow, gradients, comm_scale, strong_scaling}; }

  std::variant<ChakraInput, CollectiveInput, const v1::KinetoTraces*, const v1::TrainingWorkload*> input;
  std::string tag;
  uint32_t virtual_world = 0;  // 0 leaves it as it is
  std::string grow;
  std::optional<Bytes> gradients;
  bool strong_scaling = false;
  double compute_scale = 1;
  double comm_scale = 1;
  ChakraOptions chakra;
  bool states_clock = false;
  uint32_t steps = 0;  // 0 if not stated
  const v1::InputFile* groups = nullptr;
  // The traces of the run that the workload stands for, or null.
  const v1::KinetoTraces* traced_run = nullptr;
  bool compares_with_trace = true;
};

// Each pointer may be null.
struct Calibrations {
  std::vector<std::string> names;
  const v1::LinkCalibration* link = nullptr;
  const v1::NetworkCalibration* network = nullptr;
  const v1::StepCalibration* step = nullptr;
  const v1::RunsCalibration* runs = nullptr;
  // Those of `network`, or else of `step` if no network is described.
  calibration::CurveSet curves;
  std::string curves_name;
};

enum class NetworkKind : uint8_t {
  kDescribed,  // by a fabric or a grid
  kCluster,    // the fabric of the hardware
  kOneSwitch,  // for lack of anything else
  kCurves,     // of a calibration
  kOwnTrace,   // the workload's recorded times
};

// As given, before the size of the world is known.
struct NetworkRequest {
  bool is_measured() const { return kind >= NetworkKind::kCurves; }
  // How many ranks it holds; 0 if neither links nor explicit dimensions are given.
  uint32_t size() const;
  // The product of the dimensions that --topo or the YAML states; 0 if neither does.
  uint32_t stated_world() const;

  NetworkKind kind = NetworkKind::kOneSwitch;
  std::string file;  // the name of the YAML or the ns-3 configuration; empty if there is none
  std::optional<Fabric> fabric;
  std::vector<NetworkDimension> grid;
  std::optional<LogicalTopology> logical;
  Ns3Config config = Ns3Config::WithoutFile();  // with the flags that replace its keys
  bool sets_marking = false;                    // by a flag
  bool sprays = false;
  Backend backend = Backend::kAnalytical;
  bool states_backend = false;
  bool congestion_aware = false;
  std::vector<SlowLink> slow_links;
};

struct PolicyRequest {
  std::string file;   // the name of the system file; empty if there is none
  SystemFile system;  // with the flags that replace its keys, its custom algorithms and its conventions
  // The input that asks for collectives by dimension; empty if none does.
  std::string by_dimension;
  bool sets_local_memory = false;
  nccl::Filter algorithms;
  nccl::Filter protocols;
  const v1::InputFile* remote_memory = nullptr;
};

struct OutputRequest {
  bool dry_run = false;
  bool what_if = false;
  uint32_t seeds = 0;  // 0 if not stated
  bool timeline = false;
  std::vector<Rank> timeline_ranks;  // empty for the workload's usual ones
  bool queue_history = true;
  v1::SettingOverrides echoed;  // metrics.csv repeats them as they were given
};

// Points into the message.
struct Request {
  // Whether the workload is other than the one that was traced.
  bool ChangesWork() const;

  WorkloadRequest workload;
  std::optional<training::Hardware> hardware;  // with a cluster or a generated model
  Calibrations calibrations;
  NetworkRequest network;
  PolicyRequest policy;
  std::vector<std::pair<Rank, double>> slow_ranks;
  bool shortcuts = true;
  uint64_t max_events = kDefaultMaxEvents;
  OutputRequest output;
};

absl::StatusOr<Request> ReadRequest(const v1::SimulateRequest& message, const JobContext& context, Warnings& warnings);

}  // namespace orrery::simulate
