// A first-in, first-out queue of packets, in a chain of small blocks. The queues of one thread share their spare
// blocks, and the last one freed is the next one used; so packets are written to memory that is in the cache, and all
// queues together take no more than their packets do. Not thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/cluster/network/packet/packet.h"

namespace orrery::cluster::packet {

struct alignas(512) PacketBlock {
  // Its size is also its alignment.
  static PacketBlock& Of(Packet* packet) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(packet) % sizeof(PacketBlock);
    return *reinterpret_cast<PacketBlock*>(reinterpret_cast<char*>(packet) - offset);
  }
  static bool IsEnd(Packet* packet) { return packet == Of(packet).packets.end(); }

  std::array<Packet, 15> packets;
  PacketBlock* next = nullptr;
};
static_assert(sizeof(PacketBlock) == alignof(PacketBlock));

class BlockPool {
 public:
  PacketBlock* Take() {
    if (spare_ == nullptr) [[unlikely]] {
      Grow();
    }
    return std::exchange(spare_, spare_->next);
  }

  void Give(PacketBlock& block) { block.next = std::exchange(spare_, &block); }

 private:
  [[gnu::noinline]] void Grow() {
    constexpr size_t kBlocksAtOnce = 128;
    for (PacketBlock& block : slabs_.emplace_back(kBlocksAtOnce)) Give(block);
  }

  PacketBlock* spare_ = nullptr;
  std::vector<std::vector<PacketBlock>> slabs_;
};

class PacketQueue {
 public:
  PacketQueue() = default;
  explicit PacketQueue(BlockPool& pool) : pool_(&pool) {}

  bool empty() const { return head_ == nullptr; }
  const Packet& front() const { return *head_; }

  void Push(const Packet& packet) {
    if (empty()) {
      head_ = tail_ = pool_->Take()->packets.data();
    } else if (PacketBlock::IsEnd(tail_)) {
      tail_ = (PacketBlock::Of(tail_).next = pool_->Take())->packets.data();
    }
    *tail_++ = packet;
  }

  Packet Pop() {
    const Packet packet = *head_;
    PacketBlock& block = PacketBlock::Of(head_);
    if (++head_ == tail_) {
      head_ = nullptr;
      pool_->Give(block);
    } else if (PacketBlock::IsEnd(head_)) {
      head_ = block.next->packets.data();
      pool_->Give(block);
      // The block after this one is needed soon, and the processor cannot guess where it lies.
      const auto* ahead = reinterpret_cast<const char*>(PacketBlock::Of(head_).next);
      for (size_t line = 0; ahead != nullptr && line < sizeof(PacketBlock); line += 64)
        __builtin_prefetch(ahead + line);
    }
    return packet;
  }

  // From the front.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (Packet* packet = head_; packet != nullptr && packet != tail_; ++packet) {
      if (PacketBlock::IsEnd(packet)) packet = PacketBlock::Of(packet).next->packets.data();
      visit(*packet);
    }
  }

 private:
  Packet* head_ = nullptr;
  Packet* tail_ = nullptr;
  BlockPool* pool_ = nullptr;
};

}  // namespace orrery::cluster::packet
