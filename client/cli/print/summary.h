// Results for people to read, the answer first.
#pragma once

#include <functional>
#include <string>
#include <typeindex>

#include "google/protobuf/message.h"

namespace orrery::v1 {
class Calibration;
class JobResult;
class LinkCalibration;
class ListGnnDataResponse;
class NetworkCalibration;
class ParallelLayout;
class Prediction;
class RunFigures;
class RunTable;
class RunsCalibration;
class SpotCalibration;
class StepCalibration;
class TrainingFigures;
}  // namespace orrery::v1

namespace orrery::cli {

// By the Printer of its kind.
std::string Summary(const v1::JobResult& result);

void AddPrinter(std::type_index type, std::function<std::string(const google::protobuf::Message&)> print);

template <typename Result>
struct Printer {
  explicit Printer(std::string (*print)(const Result&)) noexcept {
    AddPrinter(typeid(Result),
               [print](const google::protobuf::Message& result) { return print(static_cast<const Result&>(result)); });
  }
};

// Parts of several results.
std::string Summary(const v1::ParallelLayout& layout);
std::string Summary(const v1::Prediction& prediction);
std::string Summary(const v1::TrainingFigures& training);
std::string Summary(const v1::RunFigures& run);

std::string Summary(const v1::ListGnnDataResponse& list);

// What a stored calibration holds. A new kind has a case in summary.cc.
std::string Summary(const v1::Calibration& calibration);
std::string Summary(const v1::LinkCalibration& link);
std::string Summary(const v1::NetworkCalibration& network);
std::string Summary(const v1::StepCalibration& step);
std::string Summary(const v1::RunTable& table);
std::string Summary(const v1::RunsCalibration& runs);
std::string Summary(const v1::SpotCalibration& calibration);

}  // namespace orrery::cli
