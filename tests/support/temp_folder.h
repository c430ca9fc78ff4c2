#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "gtest/gtest.h"

namespace orrery {

// A new, empty folder, removed with all in it at the end.
class TempFolder {
 public:
  TempFolder() {
    std::string name = testing::TempDir() + "orrery-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) std::abort();
    path_ = std::filesystem::canonical(name);
  }
  TempFolder(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// The names in a folder, which must be readable.
inline std::vector<std::string> NamesIn(const Path& folder) {
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
  EXPECT_TRUE(names.ok()) << names.status();
  return names.value_or(std::vector<std::string>());
}

}  // namespace orrery
