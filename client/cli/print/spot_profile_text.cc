#include "client/cli/print/spot_profile_text.h"

#include <charconv>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "google/protobuf/reflection.h"
#include "orrery/v1/spot_profile.pb.h"

namespace orrery::cli {
namespace {

using google::protobuf::FieldDescriptor;

std::string Shortest(double number) {
  char digits[32];
  return {digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr};
}

std::string ModelText(const v1::TimingModel& model) {
  if (model.has_formula()) return JsonString(model.formula());
  if (model.has_recurrence()) {
    return absl::StrCat("{first: ", Shortest(model.recurrence().first()),
                        ", speedup: ", JsonString(model.recurrence().speedup()), "}");
  }
  if (!model.has_table()) return Shortest(model.constant());
  const auto write = [](std::string* out, const v1::TimingEntry& entry) {
    absl::StrAppend(out, entry.pipelines(), ": ", Shortest(entry.value()));
  };
  return absl::StrCat("{", absl::StrJoin(model.table().entries(), ", ", write), "}");
}

std::string FieldText(const v1::SpotProfile& profile, const FieldDescriptor* field) {
  const auto& reflection = *v1::SpotProfile::GetReflection();
  if (field->is_repeated())
    return absl::StrCat("[", absl::StrJoin(reflection.GetRepeatedFieldRef<uint32_t>(profile, field), ", "), "]");
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ModelText(static_cast<const v1::TimingModel&>(reflection.GetMessage(profile, field)));
    case FieldDescriptor::CPPTYPE_STRING:
      return JsonString(reflection.GetString(profile, field));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return Shortest(reflection.GetDouble(profile, field));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrCat(reflection.GetUInt64(profile, field));
    default:
      return absl::StrCat(reflection.GetUInt32(profile, field));
  }
}

}  // namespace

std::string ProfileText(const v1::SpotProfile& profile) {
  std::vector<const FieldDescriptor*> fields;
  v1::SpotProfile::GetReflection()->ListFields(profile, &fields);
  std::string yaml;
  for (const FieldDescriptor* field : fields)
    absl::StrAppend(&yaml, field->name(), ": ", FieldText(profile, field), "\n");
  return yaml;
}

}  // namespace orrery::cli
