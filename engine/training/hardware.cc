#include "engine/training/hardware.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/scalars.h"
#include "engine/formats/system_file.h"
#include "engine/training/presets.h"
#include "engine/training/settings_file.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

constexpr double kBitsPerSecond = 8e9;  // in one byte a ns
constexpr double kSlowestRate = 1e6;
constexpr double kFastestRate = 1e15;

template <typename T>
auto Quantity(double& target, absl::StatusOr<T> (*parse)(std::string_view), double low, double high, double per = 1) {
  return [&target, parse, low, high, per](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const T quantity, parse(text));
    RETURN_IF_ERROR(CheckRange(static_cast<double>(quantity), low, high).status());
    target = static_cast<double>(quantity) / per;
    return absl::OkStatus();
  };
}

auto Count(uint32_t& target, int64_t low, int64_t high) {
  return Parsed(target, [low, high](std::string_view text) { return ParseWhole(text, low, high); });
}

// "gb/s" and "GB/S" have had their case changed, so their b may stand for bits or bytes.
bool LostItsCase(std::string_view rate) {
  return absl::EndsWithIgnoreCase(rate, "b/s") &&
         (rate.ends_with('S') || rate.ends_with("gb/s") || rate.ends_with("tb/s"));
}

std::vector<Key> KeysOf(Hardware& hardware) {
  // Makers give the rates within a host in bytes, and those of networks in bits.
  const auto rate = [&hardware](double& target, bool usually_bytes) {
    return [&hardware, &target, usually_bytes](std::string text) {
      if (LostItsCase(text)) {
        hardware.doubts.push_back(absl::StrCat(Quoted(text), " is taken to be ", usually_bytes ? "bytes" : "bits",
                                               "; write GB/s for bytes and Gb/s for bits"));
        text.replace(text.size() - 3, 3, usually_bytes ? "B/s" : "b/s");
      }
      return Quantity(target, ParseBitsPerSecond, kSlowestRate, kFastestRate, kBitsPerSecond)(text);
    };
  };
  const auto peak = [&](Precision precision) {
    return Number(hardware.flops_per_ns[static_cast<size_t>(precision)], 0.01, 1e6, 1e3);
  };
  std::vector<Key> keys = {
      {"gpu", "name", false, Text(hardware.gpu)},
      {"gpu", "tflops", true, peak(Precision::kBf16)},
      {"gpu", "fp8_tflops", false, peak(Precision::kFp8)},
      {"gpu", "mxfp8_tflops", false, peak(Precision::kMxFp8)},
      {"gpu", "nvfp4_tflops", false, peak(Precision::kNvFp4)},
      {"gpu", "memory", true, Quantity(hardware.memory_bytes, ParseBytes, kMiB, 0x1p50)},
      {"gpu", "memory_bandwidth", true, rate(hardware.memory_rate, /*usually_bytes=*/true)},
      {"gpu", "processors", false, Number(hardware.processors, 1, 1e5)},
      {"gpu", "generation", false, Parsed(hardware.generation, cluster::nccl::FindConstants)},
      {"host", "gpus", true, Count(hardware.host_gpus, 1, 1024)},
      {"host", "domain_gpus", false, Count(hardware.domain_gpus, 1, 4096)},
      {"host", "wiring", false, Parsed(hardware.wiring, cluster::ParseDomainWiring)},
      {"host", "link_bandwidth", true, rate(hardware.link_rate, /*usually_bytes=*/true)},
      {"host", "network_bandwidth", true, rate(hardware.host_network_rate, /*usually_bytes=*/false)},
      {"host", "cpu_link_bandwidth", false, rate(hardware.cpu_link_rate, /*usually_bytes=*/true)},
      {"host", "cpu_memory_bandwidth", false, rate(hardware.cpu_memory_rate, /*usually_bytes=*/true)},
      {"storage", "host_bandwidth", false, rate(hardware.host_storage_rate, /*usually_bytes=*/true)},
      {"storage", "bandwidth", false, rate(hardware.storage_rate, /*usually_bytes=*/true)},
      {"network", "latency", false, Quantity(hardware.network_latency_ns, ParseNanos, 1, 1e9)},
      {"network", "oversubscription", false, Number(hardware.oversubscription, 1, 1024)},
      {"network", "switch_ports", false, Count(hardware.switch_ports, 4, cluster::kLargestRadix)},
      {"network", "routing", false, Parsed(hardware.adaptive, cluster::IsAdaptive)},
  };
  for (const SoftwareKey& key : kSoftwareKeys) {
    keys.push_back(
        {"software", key.name, false, Number(hardware.software.*key.field, kSmallestSoftwareValue, key.limit)});
  }
  return keys;
}

absl::StatusOr<Hardware> ReadDescription(const v1::ClusterSource& source, const v1::RunsCalibration* calibration,
                                         FileSource& files) {
  if (source.has_file()) {
    ASSIGN_OR_RETURN(const std::string text, ReadText(files, source.file()));
    return ParseHardware(source.file().name(), text);
  }
  if (!source.has_preset() && calibration != nullptr) {
    ASSIGN_OR_RETURN(Hardware hardware, ParseHardware(calibration->cluster(), calibration->cluster_text()));
    ASSIGN_OR_RETURN(const double rate,
                     At("the calibration's host bandwidth",
                        CheckRange(calibration->host_bits_per_second(), kSlowestRate, kFastestRate)));
    hardware.host_network_rate = rate / kBitsPerSecond;
    return hardware;
  }
  ASSIGN_OR_RETURN(const Preset preset,
                   At("`cluster`", FindPreset("clusters", source.has_preset() ? source.preset() : kDefaultCluster)));
  return ParseHardware(preset.name, preset.text);
}

}  // namespace

absl::StatusOr<Hardware> ParseHardware(std::string_view file, std::string_view text) {
  Hardware hardware{.name = std::string(file), .text = std::string(text), .gpu = "GPU"};
  RETURN_IF_ERROR(ReadSettings(file, text, KeysOf(hardware), hardware.name));
  if (hardware.domain_gpus == 0) hardware.domain_gpus = hardware.host_gpus;
  if (hardware.domain_gpus % hardware.host_gpus != 0) {
    return BadInput(file, ": domain_gpus is ", hardware.domain_gpus, ", which is not whole hosts of ",
                    hardware.host_gpus);
  }
  if (hardware.domain_gpus > hardware.host_gpus && hardware.wiring != cluster::DomainWiring::kSwitch) {
    return BadInput(file, ": domain_gpus may be more than a host's gpus only with wiring: switch");
  }
  if (const auto named = cluster::nccl::FindConstants(hardware.gpu); named.ok() && !hardware.generation)
    hardware.generation = *named;
  return hardware;
}

absl::StatusOr<Hardware> ReadHardware(const v1::ClusterSource& source, const v1::RunsCalibration* calibration,
                                      FileSource& files, Warnings& warnings) {
  ASSIGN_OR_RETURN(Hardware hardware, ReadDescription(source, calibration, files));
  hardware.is_default = source.source_case() == v1::ClusterSource::SOURCE_NOT_SET;
  for (const std::string& doubt : hardware.doubts)
    warnings.Add(source.has_file() ? source.file().name() : hardware.name, ": ", doubt);
  if (source.has_host_bits_per_second()) {
    ASSIGN_OR_RETURN(const double rate, At("`host_bits_per_second`, in bits a second",
                                           CheckRange(source.host_bits_per_second(), kSlowestRate, kFastestRate)));
    hardware.has_other_host_rate = hardware.host_network_rate != rate / kBitsPerSecond;
    hardware.host_network_rate = rate / kBitsPerSecond;
  }
  if (calibration == nullptr) return hardware;
  for (const v1::FittedValue& fitted : calibration->values()) {
    const auto* key = std::ranges::find(kSoftwareKeys, fitted.name(), &SoftwareKey::name);
    if (key == std::end(kSoftwareKeys))
      return BadInput("the calibration has the unknown value ", Quoted(fitted.name()));
    ASSIGN_OR_RETURN(const double value, At(absl::StrCat("the calibration's ", key->name),
                                            CheckRange(fitted.value(), kSmallestSoftwareValue, key->limit)));
    // On another cluster, what carries over is how far the software falls short of the preset.
    double& own = hardware.software.*key->field;
    const bool elsewhere = calibration->cluster() != hardware.name && fitted.preset() > 0;
    own = elsewhere ? std::clamp(own * value / fitted.preset(), kSmallestSoftwareValue, key->limit) : value;
  }
  return hardware;
}

uint32_t SegmentOf(const Hardware& hardware, uint32_t world) {
  for (uint32_t gpus = hardware.domain_gpus; world > hardware.domain_gpus && 3 * gpus >= 2 * hardware.domain_gpus;
       gpus -= hardware.host_gpus) {
    if (world % gpus == 0) return gpus;
  }
  return hardware.domain_gpus;
}

cluster::Cluster ClusterOf(const Hardware& hardware, uint32_t domain_gpus) {
  const Software& software = hardware.software;
  const auto bits = [](double rate) { return std::ceil(rate * kBitsPerSecond); };
  const cluster::LinkType nic{bits(hardware.host_network_rate / hardware.host_gpus * software.network_efficiency),
                              hardware.network_latency_ns};
  return {.name = hardware.name,
          .host_gpus = hardware.host_gpus,
          .domain = {domain_gpus, hardware.wiring},
          .link = {bits(hardware.link_rate * software.host_link_efficiency), cluster::kNvLinkDelayNs},
          .network = {.host_link = nic,
                      .uplink = nic,
                      .leaf_hosts = hardware.switch_ports / 2,
                      .oversubscription = hardware.oversubscription,
                      .adaptive = hardware.adaptive}};
}

cluster::nccl::Settings NcclOf(const Hardware& hardware) {
  return {.constants = hardware.generation.value_or(cluster::nccl::DefaultConstants()),
          .nvls = hardware.generation.has_value(),
          .hop_scale = hardware.software.collective_step_us / kUsualCollectiveStepUs};
}

}  // namespace orrery::training
