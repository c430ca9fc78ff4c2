#include "engine/formats/chakra/attributes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "chakra/v1/trace.pb.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

using chakra::v1::Attribute;

constexpr std::pair<std::string_view, std::optional<double> ChakraAttributes::*> kNumbers[] = {
    {"is_cpu_op", &ChakraAttributes::is_cpu_op},
    {"comm_type", &ChakraAttributes::comm_type},
    {"comm_size", &ChakraAttributes::comm_size},
    {"comm_src", &ChakraAttributes::comm_src},
    {"comm_dst", &ChakraAttributes::comm_dst},
    {"comm_tag", &ChakraAttributes::comm_tag},
    {"comm_priority", &ChakraAttributes::comm_priority},
    {"num_ops", &ChakraAttributes::num_ops},
    {"tensor_size", &ChakraAttributes::tensor_size},
    {"orrery_ns", &ChakraAttributes::exact_ns},
    {"orrery_stream", &ChakraAttributes::stream},
    {"orrery_delay", &ChakraAttributes::delay},
    {"orrery_step_mark", &ChakraAttributes::step_mark},
    {"orrery_subject", &ChakraAttributes::subject},
    {"orrery_gradient_bytes", &ChakraAttributes::gradients}};

double NumberOf(const Attribute& attribute) {
  switch (attribute.value_case()) {
    case Attribute::kDoubleValue:
      return attribute.double_value();
    case Attribute::kFloatValue:
      return attribute.float_value();
    case Attribute::kInt32Value:
      return attribute.int32_value();
    case Attribute::kInt64Value:
      return static_cast<double>(attribute.int64_value());
    case Attribute::kUint32Value:
      return attribute.uint32_value();
    case Attribute::kUint64Value:
      return static_cast<double>(attribute.uint64_value());
    case Attribute::kSint32Value:
      return attribute.sint32_value();
    case Attribute::kSint64Value:
      return static_cast<double>(attribute.sint64_value());
    case Attribute::kFixed32Value:
      return attribute.fixed32_value();
    case Attribute::kFixed64Value:
      return static_cast<double>(attribute.fixed64_value());
    case Attribute::kSfixed32Value:
      return attribute.sfixed32_value();
    case Attribute::kSfixed64Value:
      return static_cast<double>(attribute.sfixed64_value());
    case Attribute::kBoolValue:
      return attribute.bool_value() ? 1 : 0;
    default:
      double number = 0;
      return absl::SimpleAtod(attribute.string_value(), &number) ? number : std::nan("");
  }
}

std::string GroupOf(const Attribute& attribute) {
  if (attribute.value_case() == Attribute::VALUE_NOT_SET) return "";
  std::string name =
      attribute.has_string_value() ? ToValidUtf8(attribute.string_value()) : ExactText(NumberOf(attribute));
  if (name == "0") name.clear();
  return name;
}

DimensionMask MaskOf(const chakra::v1::BoolList& involved) {
  DimensionMask mask = kAllDimensions;
  for (int d = 0; d < std::min(involved.values_size(), std::numeric_limits<DimensionMask>::digits); ++d) {
    if (!involved.values(d)) mask &= ~(1U << d);
  }
  return mask;
}

bool CountsCycles(std::string_view name) {
  return name == "compute_cycles" || name == "exec_cycles" || name == "cycles" || name == "duration_cycles";
}

}  // namespace

ChakraAttributes ReadAttributes(const chakra::v1::Node& node) {
  ChakraAttributes found;
  for (const Attribute& attribute : node.attributes()) {
    const std::string_view name = attribute.name();
    const auto* number = std::ranges::find_if(kNumbers, [&](const auto& entry) { return entry.first == name; });
    if (number != std::end(kNumbers)) {
      found.*number->second = NumberOf(attribute);
    } else if (name == "pg_name") {
      found.group = GroupOf(attribute);
    } else if (name == "orrery_group") {
      found.description = ToValidUtf8(attribute.string_value());
    } else if (name == "involved_dim") {
      found.dimensions = MaskOf(attribute.bool_list());
    } else if (CountsCycles(name) && found.cycles.value_or(0) == 0) {
      found.cycles = NumberOf(attribute);
    }
  }
  return found;
}

}  // namespace orrery::cluster
