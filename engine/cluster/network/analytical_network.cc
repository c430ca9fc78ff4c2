#include "engine/cluster/network/analytical_network.h"

#include <algorithm>
#include <limits>

#include "absl/container/inlined_vector.h"
#include "absl/log/absl_check.h"
#include "engine/cluster/network/connection_table.h"
#include "engine/core/slot_pool.h"

namespace orrery::cluster {
namespace {

class AnalyticalNetwork final : public Network {
 public:
  AnalyticalNetwork(Contention contention, Router& router, Agenda& agenda, EventBudget& budget)
      : contention_(contention),
        router_(router),
        agenda_(agenda),
        connections_(router, budget, /*with_return_paths=*/false) {}

  void Send(const Message& message, double pace_ns) override {
    ABSL_CHECK(pace_ns == 0) << "streams are timed in closed form";
    auto* connection =
        connections_.Find(message, [&](const auto& opened) { return Summarise(connections_.ForwardPath(opened)); });
    if (connection == nullptr) return;
    const auto bytes = static_cast<double>(message.bytes);
    connection->forward_bytes += bytes;
    if (contention_ == Contention::kNone) {
      const PathSummary& path = connection->facts;
      return Arrive(agenda_.now() + FloorNanos(path.latency_ns + bytes / path.bytes_per_ns), message.id);
    }
    const std::span<const LinkId> path = connections_.ForwardPath(*connection);
    free_at_.resize(router_.links().size());
    if (contention_ == Contention::kCutThrough) return Arrive(BookPath(path, bytes), message.id);

    const uint32_t slot = parcels_.Acquire();
    parcels_[slot] = {message.id, bytes, {path.rbegin(), path.rend()}};
    Forward(slot);
  }

  void Handle(const Event& event) override { Forward(event.subject); }

  TrafficTotals Restart() override {
    std::vector<LinkTraffic> traffic = connections_.TakeTraffic();
    if (contention_ != Contention::kNone) {
      for (const LinkTraffic& used : traffic) free_at_[used.link] = 0;
    }
    return {std::move(traffic)};
  }

 private:
  struct PathSummary {
    double latency_ns = 0;
    double bytes_per_ns = std::numeric_limits<double>::infinity();
  };
  struct Parcel {
    uint32_t message = 0;
    double bytes = 0;
    absl::InlinedVector<LinkId, 4> links_ahead;  // the next one last
  };

  PathSummary Summarise(std::span<const LinkId> path) const {
    PathSummary summary;
    for (const LinkId link : path) {
      summary.latency_ns += router_.links()[link].latency_ns;
      summary.bytes_per_ns = std::min(summary.bytes_per_ns, router_.links()[link].bytes_per_ns);
    }
    return summary;
  }

  // Follows the message's first and last byte along the path; returns when the last arrives.
  Nanos BookPath(std::span<const LinkId> path, double bytes) {
    auto head = static_cast<double>(agenda_.now());
    double tail = head;
    for (const LinkId id : path) {
      const Link& link = router_.links()[id];
      head = std::max(head, free_at_[id]);
      free_at_[id] = head + bytes / link.bytes_per_ns;
      tail = std::max(tail, free_at_[id]) + link.latency_ns;
      head += link.latency_ns;
    }
    return std::max(agenda_.now(), FloorNanos(tail));
  }

  void Forward(uint32_t slot) {
    Parcel& parcel = parcels_[slot];
    const LinkId id = parcel.links_ahead.back();
    parcel.links_ahead.pop_back();
    const Link& link = router_.links()[id];
    const double crossing_ns = parcel.bytes / link.bytes_per_ns;
    const Nanos start = std::max(agenda_.now(), FloorNanos(free_at_[id]));
    free_at_[id] = static_cast<double>(start + FloorNanos(crossing_ns));
    const Nanos across = start + FloorNanos(link.latency_ns + crossing_ns);
    if (!parcel.links_ahead.empty()) return agenda_.Push(across, {.kind = EventKind::kNetwork, .subject = slot});
    Arrive(across, parcel.message);
    parcels_.Release(slot);
  }

  void Arrive(Nanos time, uint32_t message) { agenda_.Push(time, {.kind = EventKind::kArrival, .subject = message}); }

  Contention contention_;
  Router& router_;
  Agenda& agenda_;
  ConnectionTable<PathSummary> connections_;
  std::vector<double> free_at_;  // by link
  SlotPool<Parcel> parcels_;
};

}  // namespace

std::unique_ptr<Network> MakeAnalyticalNetwork(Contention contention, Router& router, Agenda& agenda,
                                               EventBudget& budget) {
  return std::make_unique<AnalyticalNetwork>(contention, router, agenda, budget);
}

}  // namespace orrery::cluster
