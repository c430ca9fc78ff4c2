// A cluster file: one kind of GPU, how hosts of them are joined, and what software makes of that.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/cluster/fabric/cluster.h"
#include "engine/cluster/nccl/settings.h"
#include "engine/core/job_context.h"
#include "engine/core/warnings.h"
#include "engine/training/precision.h"

namespace orrery::v1 {
class ClusterSource;
class RunsCalibration;
}  // namespace orrery::v1

namespace orrery::training {

inline constexpr double kUsualCollectiveStepUs = 2;

// All that a calibration may change.
struct Software {
  double matmul_efficiency = 0.8;  // of the peak, in a very large product
  double attention_efficiency = 0.5;
  double memory_efficiency = 0.75;
  double host_link_efficiency = 0.8;
  double network_efficiency = 0.93;
  double kernel_us = 4;                                // on the GPU, for each kernel
  double launch_us = 85;                               // on the CPU, for each operator
  double collective_step_us = kUsualCollectiveStepUs;  // the latency of every step of a collective is in proportion
  double send_us = 50;                                 // for each message between stages
  double step_us = 2000;                               // once in a training step
  double narrow_efficiency = 0.9;                      // multiplies that of products in fewer than 16 bits
  double overlap_cost = 0.19;  // the share of the processors that an exchange holds at the full rate of a link

  // These multiply what the model says that a GPU holds.
  double state_scale = 1;
  double activation_scale = 1;
  double logit_scale = 1;
  double workspace_gib = 0.1;  // besides
};

struct SoftwareKey {
  std::string_view name;
  double Software::* field;
  double limit;
  double spread;  // how far installations differ, as a standard deviation of the logarithm
};

inline constexpr double kSmallestSoftwareValue = 1e-3;
inline constexpr SoftwareKey kSoftwareKeys[] = {
    {"matmul_efficiency", &Software::matmul_efficiency, 1, 0.2},
    {"attention_efficiency", &Software::attention_efficiency, 1, 0.4},
    {"memory_efficiency", &Software::memory_efficiency, 1, 0.3},
    {"host_link_efficiency", &Software::host_link_efficiency, 1, 0.4},
    {"network_efficiency", &Software::network_efficiency, 1, 0.5},
    {"kernel_us", &Software::kernel_us, 1e4, 1},
    {"launch_us", &Software::launch_us, 1e4, 1.5},
    {"collective_step_us", &Software::collective_step_us, 1e4, 1.2},
    {"send_us", &Software::send_us, 1e6, 1.5},
    {"step_us", &Software::step_us, 1e7, 1.5},
    {"narrow_efficiency", &Software::narrow_efficiency, 2, 0.2},
    {"overlap_cost", &Software::overlap_cost, 1, 0.7},
    {"state_scale", &Software::state_scale, 100, 0.2},
    {"activation_scale", &Software::activation_scale, 100, 0.5},
    {"logit_scale", &Software::logit_scale, 100, 1},
    {"workspace_gib", &Software::workspace_gib, 1e3, 2.5},
};
inline constexpr std::span<const SoftwareKey> kTimeKeys = std::span(kSoftwareKeys).first(12);
inline constexpr std::span<const SoftwareKey> kMemoryKeys = std::span(kSoftwareKeys).subspan(kTimeKeys.size());

// Rates are those of the data sheet, in bytes a ns.
struct Hardware {
  std::string name;
  std::string text;                 // of the file
  std::vector<std::string> doubts;  // about how the text was meant
  bool is_default = false;          // the request names none
  std::string gpu;
  std::optional<cluster::nccl::Constants> generation;         // nothing if neither it nor the GPU's name is known
  std::array<double, kPrecisionNames.size()> flops_per_ns{};  // 0 for a precision that it lacks
  double memory_bytes = 0;
  double memory_rate = 0;
  double processors = 100;

  uint32_t host_gpus = 8;
  uint32_t domain_gpus = 0;  // a multiple of the above
  cluster::DomainWiring wiring = cluster::DomainWiring::kSwitch;
  double link_rate = 0;
  double host_network_rate = 0;
  bool has_other_host_rate = false;  // than the file's
  double network_latency_ns = 1000;
  double oversubscription = 1;
  uint32_t switch_ports = 64;
  bool adaptive = true;

  double cpu_link_rate = 25;     // of one GPU
  double cpu_memory_rate = 300;  // of a host
  double host_storage_rate = 2;
  double storage_rate = 100;  // for all hosts together

  Software software;

  double Peak(Precision precision) const { return flops_per_ns[static_cast<size_t>(precision)]; }
};

// How many GPUs of each NVLink domain a training job gets. Schedulers give a job equal parts of the racks, as Slurm's
// --segment does, so that its groups do not straddle them.
uint32_t SegmentOf(const Hardware& hardware, uint32_t world);

absl::StatusOr<Hardware> ParseHardware(std::string_view file, std::string_view text);

// Without a preset or a file, the cluster of `calibration`, else kDefaultCluster. `calibration` may be null.
inline constexpr std::string_view kDefaultCluster = "dgx-h100";
absl::StatusOr<Hardware> ReadHardware(const v1::ClusterSource& source, const v1::RunsCalibration* calibration,
                                      FileSource& files, Warnings& warnings);

// Its links have the rates that software achieves.
cluster::Cluster ClusterOf(const Hardware& hardware, uint32_t domain_gpus);
cluster::nccl::Settings NcclOf(const Hardware& hardware);

}  // namespace orrery::training
