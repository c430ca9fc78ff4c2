// What one rank's profiler trace holds, reduced to the events that bear on time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "engine/cluster/workload/workload.h"

namespace orrery::trace {

using cluster::CollectiveKind;
using cluster::Rank;

using NameId = uint32_t;  // index into Trace::names
inline constexpr uint32_t kNone = UINT32_MAX;

struct Interval {
  Nanos start = 0;
  Nanos end = 0;

  Nanos length() const { return end - start; }
  bool Contains(Nanos time) const { return start <= time && time <= end; }
};

struct Step : Interval {
  int32_t number = 0;
};

enum class ActivityKind : uint8_t { kCompute, kCommunication, kMemory };

// Work on a GPU.
struct Activity : Interval {
  int64_t correlation = -1;
  NameId name = 0;
  uint32_t stream = 0;      // numbered from 0, over all devices
  uint32_t launch = kNone;  // index into Trace::calls
  uint32_t facts = kNone;   // index into Trace::facts
  ActivityKind kind = ActivityKind::kCompute;
};

enum class CallKind : uint8_t {
  kLaunch,
  kCopy,  // or a fill
  kStreamWait,
  kStreamSync,
  kEventSync,
  kDeviceSync,
  kFree,  // waits for the device, unless it has nothing to free
  kOther,
};

// A call of the CUDA or HIP runtime or driver.
struct Call : Interval {
  int64_t correlation = -1;
  NameId name = 0;
  uint32_t thread = 0;
  CallKind kind = CallKind::kOther;
};

// A cuda_sync record, which says what the call with the same correlation waited for.
struct SyncRecord {
  int64_t correlation = -1;
  uint32_t stream = kNone;
  uint32_t awaited_stream = kNone;
  int64_t awaited_record = -1;  // the correlation of the call that recorded the event
};

// Host spans that the collectives and their waits are inferred from.
enum class Landmark : uint8_t {
  kFrontEnd,    // c10d::allreduce_
  kParameters,  // record_param_comms
  kAnnotation,  // nccl:all_reduce
  kTag,         // nccl:all_reduce|bytes=N|pg=dp0
  kGloo,        // gloo:all_reduce
  kWaitTensor,
  kCustom,      // an operator that launches a collective of its own, such as symm_mem::one_shot_all_reduce
  kSharding,    // FSDP gathers weights or reduces gradients
  kBackward,    // one function of the autograd engine
  kAccumulate,  // the one of those in which DDP starts an all-reduce
  kOptimizer,
};

// What an event says about a collective. Each part may be missing.
struct CommFacts {
  std::string operation;
  std::optional<Bytes> input_bytes;
  std::string group;
  uint32_t group_size = 0;
  std::string description;  // of the group
  std::vector<Rank> members;
  std::optional<Rank> peer;        // an index into the group, as annotations give it
  std::optional<Rank> world_peer;  // a rank of the world, as "Dst Rank" and "Src Rank" are
  std::optional<bool> blocking;
};

struct HostSpan : Interval {
  uint32_t thread = 0;
  uint32_t facts = kNone;  // index into Trace::facts
  Landmark kind = Landmark::kFrontEnd;
};

// The autograd engine adds one parameter's gradient.
struct Gradient : Interval {
  std::optional<Bytes> bytes;
};

// A process group that the file's header lists.
struct ListedGroup {
  std::string description;
  std::vector<Rank> members;
};

// An aten:: operator.
struct Operator : Interval {
  NameId name = 0;
  uint32_t thread = 0;
};

enum class Transfer : uint8_t { kCollective, kSend, kReceive, kUnknown };

// One rank's part in one collective, or in a point-to-point transfer. The interval includes any wait for other ranks.
struct Communication : Interval {
  Transfer transfer = Transfer::kUnknown;
  CollectiveKind kind = CollectiveKind::kAllReduce;
  CommFacts facts;
  std::optional<Interval> issue;  // the host call that asked for it
  uint32_t activity = kNone;      // its kernel, which a batch of sends and receives shares; none with gloo
  uint32_t lane = 0;              // the kernel's stream, or gloo's thread
  bool on_calling_thread = false;
  bool is_custom = false;  // its kernel is not NCCL's
  cluster::Subject subject = cluster::Subject::kUnknown;

  // "all_reduce" and so on; "send", "recv" or "unknown".
  std::string_view KindName() const;
};

// Times are in ns from `base`. Every list of intervals is in order of start.
struct Trace {
  std::string file;
  std::optional<Rank> rank;
  uint32_t world = 0;  // 0 if the file does not say
  std::string device;
  std::string backend;
  Nanos base = 0;
  std::map<std::string, ListedGroup> groups;

  std::vector<std::string> names;
  std::vector<Step> steps;
  std::vector<Activity> activities;
  std::vector<Call> calls;  // only those that launch or wait
  std::vector<SyncRecord> syncs;
  std::vector<Operator> operators;  // kept only if there is no GPU activity
  std::vector<HostSpan> spans;
  std::vector<Gradient> gradients;
  std::vector<CommFacts> facts;
  std::vector<Communication> communications;  // in the order of issue
  uint32_t stream_count = 0;

  uint64_t event_count = 0;
  uint64_t untimed_events = 0;  // left out, because the profiler gave them no time
  bool has_dtensors = false;    // their recorded shapes are of the whole tensor, not of this rank's part
  std::string unknown_device;   // the category of an event from an accelerator other than a GPU

  bool on_gpu() const { return !activities.empty(); }
  bool has_work() const { return on_gpu() || !operators.empty() || !communications.empty(); }
};

}  // namespace orrery::trace
