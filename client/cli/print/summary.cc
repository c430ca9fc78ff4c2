#include "client/cli/print/summary.h"

#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "orrery/v1/jobs.pb.h"

namespace orrery::cli {
namespace {

auto& Printers() {
  static absl::NoDestructor<std::map<std::type_index, std::function<std::string(const google::protobuf::Message&)>>>
      all;
  return *all;
}

}  // namespace

void AddPrinter(std::type_index type, std::function<std::string(const google::protobuf::Message&)> print) {
  Printers().emplace(type, std::move(print));
}

std::string Summary(const v1::JobResult& result) {
  const auto* const field = v1::JobResult::descriptor()->FindFieldByNumber(result.kind_case());
  if (field == nullptr) return "";
  const google::protobuf::Message& body = v1::JobResult::GetReflection()->GetMessage(result, field);
  return Printers().at(typeid(body))(body);
}

std::string Summary(const v1::Calibration& calibration) {
  switch (calibration.kind_case()) {
    case v1::Calibration::kSpot:
      return Summary(calibration.spot());
    case v1::Calibration::kLink:
      return Summary(calibration.link());
    case v1::Calibration::kNetwork:
      return Summary(calibration.network());
    case v1::Calibration::kStep:
      return Summary(calibration.step());
    case v1::Calibration::kTable:
      return Summary(calibration.table());
    case v1::Calibration::kRuns:
      return Summary(calibration.runs());
    case v1::Calibration::KIND_NOT_SET:
      break;
  }
  return "This version of orrery does not know that kind of calibration.\n";
}

}  // namespace orrery::cli
