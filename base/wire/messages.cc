#include "base/wire/messages.h"

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "orrery/v1/input.pb.h"
#include "orrery/v1/job.pb.h"

namespace orrery {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void VisitAll(const Message& message, const std::function<void(const Message&)>& visit) {
  visit(message);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      VisitAll(reflection.GetMessage(message, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      VisitAll(reflection.GetRepeatedMessage(message, field, i), visit);
    }
  }
}

const FieldDescriptor* KindField(const Message& message) {
  return message.GetReflection()->GetOneofFieldDescriptor(message, message.GetDescriptor()->FindOneofByName("kind"));
}

}  // namespace

std::vector<Message*> PartsOf(Message& message, const google::protobuf::Descriptor* type) {
  std::vector<Message*> parts;
  VisitAll(message, [&](const Message& part) {
    if (part.GetDescriptor() == type) parts.push_back(const_cast<Message*>(&part));
  });
  return parts;
}

std::vector<v1::InputFile*> InputFilesIn(Message& message) { return PartsOf<v1::InputFile>(message); }

std::vector<std::string> TextsIn(const Message& message) {
  std::vector<std::string> texts;
  VisitAll(message, [&](const Message& part) {
    const google::protobuf::Reflection& reflection = *part.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(part, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->type() != FieldDescriptor::TYPE_STRING) continue;
      if (!field->is_repeated()) texts.push_back(reflection.GetString(part, field));
      for (int i = 0; field->is_repeated() && i < reflection.FieldSize(part, field); ++i)
        texts.push_back(reflection.GetRepeatedString(part, field, i));
    }
  });
  return texts;
}

std::string FindUnknownField(Message& message) {
  std::string holder;
  VisitAll(message, [&](const Message& part) {
    if (!part.GetReflection()->GetUnknownFields(part).empty()) holder = part.GetDescriptor()->name();
  });
  return holder;
}

std::string KindOf(const Message& request_or_result) {
  const FieldDescriptor* field = KindField(request_or_result);
  return field != nullptr ? std::string(field->name()) : "";
}

const Message* BodyOf(const Message& request_or_result) {
  const FieldDescriptor* field = KindField(request_or_result);
  return field != nullptr ? &request_or_result.GetReflection()->GetMessage(request_or_result, field) : nullptr;
}

bool HasEnded(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_SUCCEEDED || job.state() == v1::JOB_STATE_FAILED ||
         job.state() == v1::JOB_STATE_CANCELLED;
}

std::string StateName(const v1::Job& job) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(job.state()), "JOB_STATE_"));
}

absl::Status OutcomeOf(const v1::Job& job) {
  switch (job.state()) {
    case v1::JOB_STATE_SUCCEEDED:
      return absl::OkStatus();
    case v1::JOB_STATE_FAILED:
      return FromJobError(job.error());
    case v1::JOB_STATE_CANCELLED:
      return absl::CancelledError(absl::StrCat("job ", job.id(), " was cancelled"));
    default:
      return absl::FailedPreconditionError(absl::StrCat("job ", job.id(), " is still ", StateName(job)));
  }
}

v1::JobError ToJobError(const absl::Status& status) {
  // A page of 100 jobs with the longest errors and descriptions still fits one message.
  constexpr size_t kLongestMessage = 16 << 10;
  v1::JobError error;
  error.set_code(status.raw_code());
  error.set_message(Abridged(status.message(), kLongestMessage));
  return error;
}

absl::Status FromJobError(const v1::JobError& error) {
  return {error.code() == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(error.code()),
          error.message()};
}

std::string Abridged(std::string_view text, size_t limit) {
  std::string valid = ToValidUtf8(text.substr(0, limit + 4));
  if (valid.size() <= limit) return valid;
  while (limit > 0 && (valid[limit] & 0xc0) == 0x80) --limit;
  return valid.replace(limit, std::string::npos, "...");
}

}  // namespace orrery
