#include "engine/trace/collector.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/trace/kernel_names.h"

namespace orrery::trace {
namespace {

// Queries and settings are the bulk of the calls, and never own an activity. Any other call might.
std::optional<CallKind> KindOfCall(std::string_view name) {
  const auto has = [&](std::string_view part) { return absl::StrContains(name, part); };
  if (has("Launch")) return CallKind::kLaunch;
  if (has("Memcpy") || has("Memset")) return CallKind::kCopy;
  if (has("StreamWaitEvent")) return CallKind::kStreamWait;
  if (has("StreamSynchronize")) return CallKind::kStreamSync;
  if (has("EventSynchronize")) return CallKind::kEventSync;
  if (has("Synchronize")) return CallKind::kDeviceSync;
  if (name.ends_with("Free")) return CallKind::kFree;
  for (const std::string_view part : {"Query", "Get", "Attribute", "Occupancy", "Capturing", "Peek"}) {
    if (has(part)) return std::nullopt;
  }
  return CallKind::kOther;
}

template <typename T>
void SortByStart(std::vector<T>& list) {
  std::ranges::stable_sort(list,
                           [](const T& a, const T& b) { return std::tie(a.start, b.end) < std::tie(b.start, a.end); });
}

}  // namespace

uint32_t Collector::Numbering::Of(std::string_view text) {
  if (last_number_ != kNone && text == last_text_) return last_number_;
  last_text_ = text;
  return last_number_ = numbers_.try_emplace(text, numbers_.size()).first->second;
}

NameId Collector::Intern(std::string_view name) {
  const NameId id = names_.Of(name);
  if (id == trace_.names.size()) {
    trace_.names.push_back(Unescape(name));
    call_kinds_.push_back(KindOfCall(name));
    communicates_.push_back(IsLibraryKernel(name) || !CustomOperation(name).empty());
  }
  return id;
}

uint32_t Collector::StreamOf(const Event& event, std::string_view stream) {
  stream_key_.assign(event.device.empty() ? event.process : event.device).append("/").append(stream);
  return streams_.Of(stream_key_);
}

uint32_t Collector::Keep(CommFacts facts) {
  trace_.facts.push_back(std::move(facts));
  return trace_.facts.size() - 1;
}

size_t Collector::kept() const {
  return trace_.activities.size() + trace_.calls.size() + trace_.operators.size() + trace_.spans.size() +
         trace_.gradients.size();
}

void Collector::Add(const Event& event) {
  ++trace_.event_count;
  const std::string_view category = event.category;
  if (event.phase != "X" || category == "python_function" || category == "gpu_user_annotation") return;
  const std::optional<Nanos> start = ParseMicros(event.start);
  const std::optional<Nanos> duration = ParseMicros(event.duration);
  if (!start || !duration || *duration < 0 || *duration > cluster::kLongestOp) {
    ++trace_.untimed_events;
    return;
  }
  const Interval time{*start, *start + *duration};
  const auto is = [&](std::string_view name) { return absl::EqualsIgnoreCase(category, name); };
  if (is("kernel")) {
    AddActivity(event, time, true);
  } else if (is("cuda_runtime") || is("cuda_driver") || is("runtime")) {
    AddCall(event, time);
  } else if (is("gpu_memcpy") || is("gpu_memset") || is("memcpy") || is("memset")) {
    AddActivity(event, time, false);
  } else if (is("cuda_sync")) {
    AddSync(event);
  } else if (category.ends_with("_runtime") || category.ends_with("_driver") || category.starts_with("mtia_")) {
    trace_.unknown_device = Unescape(category);
  } else {
    AddHostEvent(event, time);
  }
}

void Collector::AddActivity(const Event& event, Interval time, bool kernel) {
  if (trace_.activities.empty()) trace_.operators = {};
  Activity activity{time};
  activity.correlation = ParseInteger(event.correlation).value_or(-1);
  activity.name = Intern(event.name);
  activity.stream = StreamOf(event, event.stream.empty() ? event.thread : event.stream);
  activity.kind = kernel ? ActivityKind::kCompute : ActivityKind::kMemory;
  if (kernel && communicates_[activity.name]) {
    activity.kind = ActivityKind::kCommunication;
    if (CommFacts facts = ParameterFacts(event); !facts.operation.empty()) activity.facts = Keep(std::move(facts));
  }
  trace_.activities.push_back(activity);
}

void Collector::AddCall(const Event& event, Interval time) {
  const NameId name = Intern(event.name);
  if (!call_kinds_[name]) return;
  trace_.calls.push_back(
      {time, ParseInteger(event.correlation).value_or(-1), name, threads_.Of(event.thread), *call_kinds_[name]});
}

void Collector::AddSync(const Event& event) {
  const auto stream = [&](std::string_view number) {
    return ParseInteger(number).value_or(-1) < 0 ? kNone : StreamOf(event, number);
  };
  trace_.syncs.push_back({ParseInteger(event.correlation).value_or(-1), stream(event.stream),
                          stream(Argument(event, "wait_on_stream")),
                          ParseInteger(Argument(event, "wait_on_cuda_event_record_corr_id")).value_or(-1)});
}

void Collector::AddHostEvent(const Event& event, Interval time) {
  std::string_view name = event.name;
  const auto add = [&](Landmark kind, uint32_t facts = kNone) {
    trace_.spans.push_back({time, threads_.Of(event.thread), facts, kind});
  };
  if (name.starts_with("aten::")) {
    if (!trace_.on_gpu()) trace_.operators.push_back({time, Intern(name), threads_.Of(event.thread)});
  } else if (name.starts_with("autograd::engine::evaluate_function")) {
    add(name.ends_with("AccumulateGrad") ? Landmark::kAccumulate : Landmark::kBackward);
  } else if (name == "torch::autograd::AccumulateGrad") {
    trace_.gradients.push_back({time, InputBytes(event, 1)});
  } else if (name == "Redistribute" || name == "_FromTorchTensor" || name == "_ToTorchTensor") {
    trace_.has_dtensors = true;
  } else if (name.starts_with("FSDP::") || name.starts_with("FullyShardedDataParallel._")) {
    add(Landmark::kSharding);
  } else if (name.starts_with("nccl:") || name.starts_with("gloo:")) {
    const Landmark plain = name[0] == 'n' ? Landmark::kAnnotation : Landmark::kGloo;
    add(absl::StrContains(name, '|') ? Landmark::kTag : plain, Keep(AnnotationFacts(event)));
  } else if (name == "record_param_comms") {
    add(Landmark::kParameters, Keep(ParameterFacts(event)));
  } else if (name.starts_with("c10d::")) {
    add(Landmark::kFrontEnd, Keep(FrontEndFacts(event)));
  } else if (name.ends_with("c10d_functional::wait_tensor")) {
    add(Landmark::kWaitTensor);
  } else if (IsCustomCollective(name)) {
    add(Landmark::kCustom, Keep({.input_bytes = InputBytes(event, 1)}));
  } else if (name.starts_with("Optimizer.step")) {
    add(Landmark::kOptimizer);
  } else if (absl::ConsumePrefix(&name, "ProfilerStep#")) {
    if (const std::optional<int64_t> number = ParseInteger(name); number && std::in_range<int32_t>(*number)) {
      trace_.steps.push_back({time, static_cast<int32_t>(*number)});
    }
  }
}

// The profiler writes 0 for a time that it lost. That can be told from a real 0 only by the other events being far off.
void Collector::DropUntimed() {
  constexpr Nanos kFarOff = 60'000'000'000;
  const auto each_list = [&](auto visit) {
    visit(trace_.steps);
    visit(trace_.activities);
    visit(trace_.calls);
    visit(trace_.operators);
    visit(trace_.spans);
    visit(trace_.gradients);
  };
  std::optional<Nanos> earliest;
  each_list([&](const auto& list) {
    for (const Interval& time : list) {
      if (time.start != 0) earliest = std::min(earliest.value_or(time.start), time.start);
    }
  });
  if (earliest.value_or(0) < kFarOff) return;
  each_list([&](auto& list) {
    trace_.untimed_events += std::erase_if(list, [](const Interval& time) { return time.start == 0; });
  });
}

// The branches of a CUDA graph run side by side, though all may be reported on the stream that launched it. Its
// communication then gets a stream of its own.
void Collector::SeparateOverlaps() {
  constexpr Nanos kEarlyStart = 10'000;  // a kernel may be let in while the one before it drains
  std::vector<std::array<Nanos, 2>> busy_until(trace_.stream_count, {INT64_MIN, INT64_MIN});
  std::vector<uint32_t> beside(trace_.stream_count, kNone);
  for (const Activity& activity : trace_.activities) {
    const bool communicates = activity.kind == ActivityKind::kCommunication;
    std::array<Nanos, 2>& busy = busy_until[activity.stream];
    if (activity.start + kEarlyStart < busy[!communicates] && beside[activity.stream] == kNone)
      beside[activity.stream] = trace_.stream_count++;
    busy[communicates] = std::max(busy[communicates], activity.end);
  }
  for (Activity& activity : trace_.activities) {
    if (activity.kind == ActivityKind::kCommunication && beside[activity.stream] != kNone)
      activity.stream = beside[activity.stream];
  }
}

void Collector::Finish() {
  DropUntimed();
  SortByStart(trace_.steps);
  SortByStart(trace_.activities);
  SortByStart(trace_.calls);
  SortByStart(trace_.operators);
  SortByStart(trace_.spans);
  SortByStart(trace_.gradients);
  trace_.stream_count = streams_.size();
  SeparateOverlaps();

  // A runtime call and the driver call inside it can share a correlation; the outer one comes first.
  absl::flat_hash_map<int64_t, uint32_t> call_of;
  call_of.reserve(trace_.calls.size());
  for (uint32_t i = 0; i < trace_.calls.size(); ++i) call_of.try_emplace(trace_.calls[i].correlation, i);
  call_of.erase(-1);
  for (Activity& activity : trace_.activities) {
    if (const auto call = call_of.find(activity.correlation); call != call_of.end()) activity.launch = call->second;
  }
}

}  // namespace orrery::trace
