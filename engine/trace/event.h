// One entry of `traceEvents`, as views of its text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "engine/trace/json_scanner.h"
#include "engine/trace/trace.h"

namespace orrery::trace {

// A field that the event lacks is empty.
struct Event {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  std::string_view process;
  std::string_view thread;
  std::string_view start;
  std::string_view duration;
  std::string_view correlation;
  std::string_view device;
  std::string_view stream;
  std::string_view rank;       // tools that merge the ranks' files add it
  std::string_view arguments;  // the whole object, for the few events whose other arguments matter
};

bool ReadEvent(JsonScanner& scanner, Event& event);

// Decimal microseconds, exactly: a double cannot hold the nanoseconds since 1970.
std::optional<Nanos> ParseMicros(std::string_view text);

std::optional<int64_t> ParseInteger(std::string_view text);

// The value of one of an event's arguments; empty if it has none.
std::string_view Argument(const Event& event, std::string_view key);

// Of the tensors among an operator's first `most` inputs; nothing if their shapes were not recorded.
std::optional<Bytes> InputBytes(const Event& event, size_t most = SIZE_MAX);

// From the arguments of record_param_comms, which a kernel may repeat.
CommFacts ParameterFacts(const Event& event);

// From "nccl:all_reduce" or "gloo:all_reduce", with its shapes or its tag "|bytes=N|pg=NAME".
CommFacts AnnotationFacts(const Event& event);

// From "c10d::allreduce_" and the values of its inputs.
CommFacts FrontEndFacts(const Event& event);

// "[0, 1, 2]"; none if the profiler has shortened the list.
std::vector<Rank> ParseRankList(std::string_view text);

}  // namespace orrery::trace
