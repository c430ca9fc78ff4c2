#include "engine/cluster/traffic/fabric_traffic.h"

namespace orrery::cluster {
namespace {

constexpr size_t kMostParts = 64;

// Each part has a network of the whole fabric's size, at about 650 bytes a link.
constexpr size_t kMostLinksInAllParts = 400'000;

Partition PartitionOf(const Scenario& scenario, const Router& router) {
  if (scenario.backend != Backend::kPacket || !BurstsRecur(scenario)) return {};
  const size_t affordable = kMostLinksInAllParts / std::max<size_t>(1, router.links().size());
  return {scenario, static_cast<uint32_t>(std::min(kMostParts, affordable))};
}

}  // namespace

FabricTraffic::FabricTraffic(const Scenario& scenario, Router& router, EventBudget& budget, int threads)
    : threads_(threads), partition_(PartitionOf(scenario, router)), next_times_(partition_.size(), kNever) {
  constexpr int kTicketBits = 56;
  if (scenario.backend == Backend::kPacket) finished_.packets = std::make_shared<PacketActivity>();
  for (Ticket part = 0; part < partition_.size(); ++part) {
    parts_.emplace_back(scenario, router, budget, threads_, part << kTicketBits, finished_);
  }
}

Nanos FabricTraffic::last_event_time() const {
  Nanos last = 0;
  for (const Traffic& part : parts_) last = std::max(last, part.last_event_time());
  return last;
}

double FabricTraffic::PartialWork() const {
  double work = 0;
  for (const Traffic& part : parts_) work += part.PartialWork();
  return work;
}

uint64_t FabricTraffic::messages_sent() const {
  uint64_t messages = 0;
  for (const Traffic& part : parts_) messages += part.messages_sent();
  return messages;
}

}  // namespace orrery::cluster
