#include "tests/fuzz/targets/target.h"

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "base/os/file.h"
#include "base/text.h"
#include "gtest/gtest.h"
#include "tests/support/temp_folder.h"

namespace orrery::fuzz {

std::vector<Target> AllTargets() {
  std::vector<Target> all;
  for (const auto part :
       {ClusterTargets, MeasurementTargets, PlanningTargets, GnnTargets, ProgramTargets, ServiceTargets}) {
    for (const Target& target : part()) all.push_back(target);
  }
  return all;
}

void Require(bool holds, std::string_view detail, std::source_location where) {
  if (holds) return;
  std::cerr << where.file_name() << ":" << where.line() << ": a promise is broken: " << detail << "\n";
  std::abort();
}

bool Accepted(const absl::Status& status, std::source_location where) {
  if (status.ok()) return true;
  const bool blames_input = absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status);
  Require(blames_input && !status.message().empty(), status.message(), where);
  return false;
}

std::string TextOf(std::string_view input) { return DecodeText(input).value_or(""); }

std::string SourceFile(std::string_view path) {
  return std::string(SharedBytes::Read(Path(ORRERY_SOURCE) / path).value().view());
}

std::string ScratchFile(std::string_view name, std::string_view bytes) {
  static const TempFolder folder;
  const Path path = folder.path() / name;
  std::filesystem::create_directories(path.parent_path());
  // Some file systems flush a file that is overwritten.
  std::filesystem::remove(path);
  std::ofstream file(path, std::ios::binary);
  Require((file << bytes).flush().good(), path.native());
  return path;
}

}  // namespace orrery::fuzz
