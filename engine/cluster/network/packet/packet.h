#pragma once

#include <cstdint>
#include <limits>

#include "engine/cluster/routing/router.h"

namespace orrery::cluster::packet {

// A packet takes a few ns on a fast link, so whole ns would bend its rate.
using Picos = int64_t;

inline constexpr Picos kPicosPerNano = 1000;
inline constexpr Picos kMicrosecond = 1'000'000;
inline constexpr Picos kForever = std::numeric_limits<Picos>::max();

inline Picos Delayed(Picos time, Picos delay) { return time == kForever ? kForever : time + delay; }
inline int64_t CeilNanos(Picos time) { return (time + kPicosPerNano - 1) / kPicosPerNano; }

// One link of a round trip. A packet's hops lie one after the other, and then those of its acknowledgement, so
// a switch forwards without a table.
struct Hop {
  LinkId link = 0;
  uint32_t queue_pair = 0;
  double queued_byte_ps = 0;  // how much its packets have waited for the link
};

enum class Kind : uint8_t {
  kData,       // asks for an acknowledgement
  kQuietData,  // does not
  kAck,        // of all packets before `sequence`
  kFinalAck,   // the same, of the whole message
  kNack,       // the same, and a later one has overtaken packet `sequence`
  kPause,      // the PFC frames, which concern the opposite direction of their link
  kResume,
  kShortPause,  // ends by itself
};

inline bool IsData(Kind kind) { return kind <= Kind::kQuietData; }
inline bool IsPfc(Kind kind) { return kind >= Kind::kPause; }

inline constexpr uint32_t kPfcFrameBytes = 64;

struct Telemetry;

class Packet {
 public:
  Packet() = default;
  Packet(Kind kind, uint32_t bytes) { Set(kind, bytes, false); }

  // Field by field. A copy of the whole has to wait for the stores to its fields, which doubles the time of a hop.
  // For the same reason rare calls take a copy: a reference would keep the packet out of registers on all paths.
  Packet(const Packet& other) { *this = other; }
  Packet& operator=(const Packet& other) {  // NOLINT(*-use-equals-default,*-self-assignment)
    time = other.time;
    hop = other.hop;
    telemetry = other.telemetry;
    sequence = other.sequence;
    header_ = other.header_;
    return *this;
  }

  Kind kind() const { return static_cast<Kind>(header_ & (kMark - 1)); }
  uint32_t bytes() const { return header_ >> 8; }         // headers included
  bool marked() const { return (header_ & kMark) != 0; }  // ECN, or its echo

  void Set(Kind kind, uint32_t bytes, bool marked) {
    header_ = bytes << 8 | (marked ? kMark : 0) | static_cast<uint32_t>(kind);
  }
  void Mark() { header_ |= kMark; }

  Picos time = 0;                  // on a wire, when it will have arrived; in a queue, when it joined
  Hop* hop = nullptr;              // where it is, or what it waits for; null in a PFC frame
  Telemetry* telemetry = nullptr;  // null unless the rate control needs it
  uint32_t sequence = 0;

 private:
  static constexpr uint32_t kMark = 0x80;

  uint32_t header_ = 0;
};

}  // namespace orrery::cluster::packet
