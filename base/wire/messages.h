// What client and server know about the API's messages without knowing the kinds of job.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace google::protobuf {
class Descriptor;
class Message;
}  // namespace google::protobuf

namespace orrery {
namespace v1 {
class InputFile;
class Job;
class JobError;
}  // namespace v1

// How much a streamed message carries: well below the 4 MiB that a default gRPC client accepts.
inline constexpr size_t kPieceBytes = 1 << 20;

// Every message of one type in `message`, at any depth; a message comes before its parts.
std::vector<google::protobuf::Message*> PartsOf(google::protobuf::Message& message,
                                                const google::protobuf::Descriptor* type);

template <typename Part>
std::vector<Part*> PartsOf(google::protobuf::Message& message) {
  std::vector<Part*> parts;
  for (google::protobuf::Message* part : PartsOf(message, Part::descriptor()))
    parts.push_back(static_cast<Part*>(part));
  return parts;
}

template <typename Part>
std::vector<const Part*> PartsOf(const google::protobuf::Message& message) {
  // The walk changes nothing.
  const std::vector<Part*> parts = PartsOf<Part>(const_cast<google::protobuf::Message&>(message));
  return {parts.begin(), parts.end()};
}

// Every InputFile in `message`, at any depth.
std::vector<v1::InputFile*> InputFilesIn(google::protobuf::Message& message);

// The value of every string field in `message`, at any depth.
std::vector<std::string> TextsIn(const google::protobuf::Message& message);

// The name of a message within `message` that holds a field which this build does not know; empty if none does.
std::string FindUnknownField(google::protobuf::Message& message);

// The name of the field that is set in a JobRequest or JobResult, and its value; empty and null if none is.
std::string KindOf(const google::protobuf::Message& request_or_result);
const google::protobuf::Message* BodyOf(const google::protobuf::Message& request_or_result);

bool HasEnded(const v1::Job& job);

// "queued", "running", "succeeded", "failed" or "cancelled".
std::string StateName(const v1::Job& job);

// Success if the job has succeeded; else its error, kCancelled, or kFailedPrecondition if it has not ended.
absl::Status OutcomeOf(const v1::Job& job);

v1::JobError ToJobError(const absl::Status& status);
absl::Status FromJobError(const v1::JobError& error);

// Valid UTF-8 of about `limit` bytes at most, which ends in "..." if it was cut.
std::string Abridged(std::string_view text, size_t limit);

}  // namespace orrery
