#include "absl/strings/str_cat.h"
#include "orrery/v1/simulate.pb.h"
#include "tests/e2e/jobs.h"

namespace orrery {
namespace {

using testing::HasSubstr;

constexpr int kSteps = 20'000;
constexpr const char* kSimulate = "simulate --workload w --virtual-world 2 --timeline timeline.json";

void ExpectWholeOutputs(Sandbox& box, const v1::SimulateResult& result) {
  EXPECT_EQ(result.collectives_size(), kSteps);
  EXPECT_EQ(box.Shell("grep -o '\"backward\"' timeline.json | wc -l").out, absl::StrCat(2 * kSteps, "\n"));
  EXPECT_THAT(box.Shell("cat runs/*/stdout.log").out, HasSubstr(absl::StrCat("finished, ", result.wall_ns())));
}

TEST(Remote, NeitherSideSeesTheOthersFiles) {
  Sandbox box;
  if (box.Shell("unshare -rm mount -t tmpfs none .").status != 0) GTEST_SKIP() << "this system has no user namespaces";
  box.Write("w.0.et", TrainingTrace(kSteps));
  // To the server, the client's folder is an empty file system, which then holds its store.
  const auto server = StartSharedServer(
      box, R"(unshare -rm sh -c 'mount -t tmpfs none "$PWD" && cd "$PWD" && exec orreryd --data-dir hidden "$@"' sh)");
  ExpectWholeOutputs(box, box.Json<v1::SimulateResult>(kSimulate));
  EXPECT_THAT(NamesIn(box.folder()), testing::ElementsAre("runs", "timeline.json", "w.0.et"));
}

TEST(Remote, AJobNeedsNoFileOfTheClient) {
  Sandbox box;
  box.Write("w.0.et", TrainingTrace(kSteps));
  const auto server = StartSharedServer(box, "orreryd --workers 1");
  box.Orrery(kLongSimulation + " --detach");
  EXPECT_THAT(box.Orrery(absl::StrCat(kSimulate, " --detach")),
              Exits(0, "jobs result 2 --log-dir runs --timeline timeline.json"));
  RemoveTree(box.folder() / "w.0.et");
  box.Orrery("jobs cancel 1");
  ExpectWholeOutputs(box, box.Json<v1::SimulateResult>("jobs result 2 --log-dir runs --timeline timeline.json"));
}

}  // namespace
}  // namespace orrery
