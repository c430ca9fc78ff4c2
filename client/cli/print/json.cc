#include "client/cli/print/json.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "google/protobuf/util/field_mask_util.h"
#include "google/protobuf/util/json_util.h"
#include "orrery/v1/simulate.pb.h"

namespace orrery::cli {
namespace {

absl::StatusOr<std::string> ByReflection(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  std::string json;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(message, &json, options));
  return json;
}

}  // namespace

// Reflection takes as long for the ranks of a large run as their simulation did, so they are printed here.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  using google::protobuf::util::FieldMaskUtil;
  const auto* result = google::protobuf::DynamicCastMessage<v1::SimulateResult>(&message);
  if (result == nullptr || result->ranks().empty()) return ByReflection(message);
  google::protobuf::FieldMask mask = FieldMaskUtil::GetFieldMaskForAllFields<v1::SimulateResult>();
  mask.mutable_paths()->erase(std::ranges::find(mask.paths(), "ranks"));
  v1::SimulateResult rest;
  FieldMaskUtil::MergeMessageTo(*result, mask, {}, &rest);
  ASSIGN_OR_RETURN(const std::string frame, ByReflection(rest));

  constexpr std::string_view kOpening = "\n \"ranks\": [";
  constexpr size_t kUsualRankBytes = 200;
  const size_t gap = frame.find(kOpening) + kOpening.size();
  std::string json = frame.substr(0, gap);
  json.reserve(frame.size() + kUsualRankBytes * result->ranks_size());
  for (const v1::RankTimes& rank : result->ranks()) {
    absl::StrAppend(&json, "\n  {\n   \"rank\": ", rank.rank(), ",\n   \"wall_ns\": \"", rank.wall_ns(),
                    "\",\n   \"compute_ns\": \"", rank.compute_ns(), "\",\n   \"comm_ns\": \"", rank.comm_ns(),
                    "\",\n   \"exposed_comm_ns\": \"", rank.exposed_comm_ns(), "\",\n   \"host_ns\": \"",
                    rank.host_ns(), "\"\n  },");
  }
  json.pop_back();
  absl::StrAppend(&json, "\n ", frame.substr(gap));
  return json;
}

}  // namespace orrery::cli
