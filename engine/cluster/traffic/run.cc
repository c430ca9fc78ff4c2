#include "engine/cluster/traffic/run.h"

#include <algorithm>

namespace orrery::cluster {

void Run::Join(uint32_t member, Ticket ticket) {
  tickets_[member] = ticket;
  ++joined_;
  Begin(member);
}

void Run::Handle(const Event& event) {
  if (event.kind != EventKind::kReceived) --outstanding_;
  if (event.kind == EventKind::kTimer) --context_.timers;
  OnEvent(event);
}

double Run::partial_work() const {
  const double sent =
      static_cast<double>(sent_) / static_cast<double>(std::max({plan_.message_count, sent_, uint64_t{1}}));
  return std::max(0.0, sent * static_cast<double>(tickets_.size()) - finished_);
}

void Run::Send(Address address, Bytes bytes, uint32_t lane, uint32_t subject, uint32_t detail) {
  address.owner = owner_;
  if (context_.port_per_message) lane = sent_by_pair_[uint64_t{address.source} << 32 | address.destination]++;
  ++outstanding_;
  ++sent_;
  context_.mailbox.Send(address, bytes, static_cast<uint16_t>(kFirstSourcePort + lane),
                        {EventKind::kDelivered, owner_, subject, detail});
}

bool Run::Receive(Address address, uint32_t subject, uint32_t detail) {
  address.owner = owner_;
  return context_.mailbox.Receive(address, {EventKind::kReceived, owner_, subject, detail}).has_value();
}

void Run::Stream(Rank source, Rank destination, Bytes bytes, double pace_ns) {
  ++outstanding_;
  ++sent_;
  context_.mailbox.Stream(source, destination, bytes, {EventKind::kDelivered, owner_}, pace_ns);
}

void Run::StartTimer(Nanos delay, uint32_t subject, uint32_t detail) {
  ++outstanding_;
  ++context_.timers;
  context_.agenda.Push(context_.agenda.now() + delay, {EventKind::kTimer, owner_, subject, detail});
}

void Run::Finish(uint32_t member) {
  ++finished_;
  context_.completions.push_back({tickets_[member], tickets_[member]});
}

}  // namespace orrery::cluster
