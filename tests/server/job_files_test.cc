#include "server/execution/job_files.h"

#include "orrery/v1/input.pb.h"
#include "tests/support/eventually.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace orrery::server {
namespace {

class StampedFile : public testing::Test {
 protected:
  StampedFile() {
    EXPECT_THAT(WriteFile(path, "good"), IsOk());
    std::filesystem::last_write_time(path, written);
    file.set_name("edges");
    file.set_server_path(path.native());
    EXPECT_THAT(files.Stamp(file), IsOk());
  }

  static auto HasChanged() { return FailsWith(absl::StatusCode::kFailedPrecondition, "edges: the file has changed"); }

  TempFolder folder;
  const Path path = folder.path() / "edges";
  const std::filesystem::file_time_type written = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  JobFiles files{nullptr, {"/"}};
  v1::InputFile file;
};

TEST_F(StampedFile, IsRefusedOnceItIsRewritten) {
  EXPECT_EQ(files.Read(file)->view(), "good");
  EXPECT_THAT(CheckNotRewritten(file), IsOk());
  ASSERT_THAT(WriteFile(path, "evil"), IsOk());
  EXPECT_THAT(files.Read(file), HasChanged());
  EXPECT_THAT(CheckNotRewritten(file), HasChanged());
}

TEST_F(StampedFile, IsRefusedEvenIfItsSizeAndDateAreKept) {
  ASSERT_THAT(WriteFile(path, "evil"), IsOk());
  EXPECT_TRUE(Eventually([&] {  // A file's times move in ticks.
    std::filesystem::last_write_time(path, written);
    return !files.Read(file).ok();
  }));
}

TEST_F(StampedFile, MayBeReplacedOrDeletedOnceItHasBeenRead) {
  ASSERT_THAT(WriteFile(folder.path() / "next", "newer"), IsOk());
  std::filesystem::rename(folder.path() / "next", path);
  EXPECT_THAT(files.Read(file), HasChanged());
  EXPECT_THAT(CheckNotRewritten(file), IsOk());
  RemoveTree(path);
  EXPECT_THAT(CheckNotRewritten(file), IsOk());
}

}  // namespace
}  // namespace orrery::server
