#include "client/cli/result_flags.h"

#include <algorithm>
#include <vector>

#include "base/options/field_names.h"
#include "google/protobuf/message.h"

namespace orrery::cli {
namespace {

using options::WithFlags;

constexpr std::string_view kProseFields[] = {"warnings", "error", "caveats", "reason", "obstacle"};

}  // namespace

void UseFlags(google::protobuf::Message& result, const Command& program) {
  const google::protobuf::Reflection& reflection = *result.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(result, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    const bool is_prose = field->type() == google::protobuf::FieldDescriptor::TYPE_STRING &&
                          std::ranges::count(kProseFields, field->name()) > 0;
    if (!is_prose && field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      is_prose ? reflection.SetString(&result, field, WithFlags(reflection.GetString(result, field), program))
               : UseFlags(*reflection.MutableMessage(&result, field), program);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(result, field); ++i) {
      is_prose ? reflection.SetRepeatedString(&result, field, i,
                                              WithFlags(reflection.GetRepeatedString(result, field, i), program))
               : UseFlags(*reflection.MutableRepeatedMessage(&result, field, i), program);
    }
  }
}

}  // namespace orrery::cli
