// Reads the output of nccl-tests and rccl-tests: their text in every layout, their JSON, and CSV made from either.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"

namespace orrery::calibration {

// Out of place, where the log has both.
struct BenchmarkRow {
  int line = 0;
  double bytes = 0;
  double time_us = 0;
  std::optional<double> algorithm_gb_per_s;
  std::optional<double> bus_gb_per_s;
};

// One sweep over sizes. What the log does not say is empty or 0.
struct LogTable {
  std::string test;  // as written, such as "alltoall" or "AllReduce"
  uint32_t ranks = 0;
  uint32_t hosts = 0;
  std::vector<BenchmarkRow> rows;  // at least one
};

// `text` comes from DecodeText(). There is at least one table.
absl::StatusOr<std::vector<LogTable>> ReadBenchmarkLog(std::string_view file, std::string_view text,
                                                       Warnings& warnings);

// The readers that it chooses from, each of which gives no table for another format.
std::vector<LogTable> ReadLogText(std::string_view file, std::string_view text, Warnings& warnings);
absl::StatusOr<std::vector<LogTable>> ReadLogCsv(std::string_view file, std::string_view text, Warnings& warnings);
absl::StatusOr<std::vector<LogTable>> ReadLogJson(std::string_view file, std::string_view text, Warnings& warnings);

// Adds a row to the last table if it goes on with that sweep, and else to a new one like `heading`.
void AddRow(const LogTable& heading, const BenchmarkRow& row, std::vector<LogTable>& tables);

}  // namespace orrery::calibration
