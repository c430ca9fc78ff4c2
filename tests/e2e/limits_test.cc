#include "absl/strings/str_cat.h"
#include "base/os/process.h"
#include "orrery/v1/jobs.pb.h"
#include "tests/e2e/jobs.h"
#include "tests/support/eventually.h"

namespace orrery {
namespace {

std::string Eat(Sandbox& box, int mebibytes, const std::string& gate) {
  return absl::StrCat("topology eat:", mebibytes, ":", (box.folder() / gate).native());
}

TEST(Limits, ABudgetPastTheServersIsRefused) {
  Sandbox box;
  const auto server = StartSharedServer(box, "orreryd --max-job-memory 64MiB");
  box.Write("empty", "");
  EXPECT_THAT(box.Orrery("gnn infer --graph g --model empty --name e"), Exits(2, "give a smaller --memory"));
}

TEST(Limits, APrivateServerBoundsAJobsMemory) {
  Sandbox box;
  UseScriptedServer(box);
  const auto server = box.Start("orreryd --private --memory 64MiB");
  ASSERT_TRUE(Eventually([&] { return box.Orrery("server status").out.find("pid") != std::string::npos; }));
  EXPECT_THAT(box.Orrery(Eat(box, 100, "never")), Exits(2, "more memory than this server's limit of 64 MiB"));
}

TEST(Limits, AJobThatCrashesOrOutgrowsItsMemoryFailsAlone) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  const auto server = StartSharedServer(box, "orreryd --max-job-memory 64MiB");
  const pid_t pid = ServerPid(box);
  box.Orrery(hold + " --detach");
  EXPECT_THAT(box.Orrery("topology kill:"), Exits(1, "was killed by signal 9"));
  EXPECT_THAT(box.Orrery(Eat(box, 100, "never")), Exits(2, "limit of 64 MiB (--max-job-memory)"));
  box.Write("gate", "");
  EXPECT_NE(box.Json<v1::TopologyResult>("jobs result 1").source(), absl::StrCat(pid));
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 1);
  EXPECT_EQ(ServerPid(box), pid);
}

TEST(Limits, APointThatCrashesOrOutgrowsItsMemoryCostsOnlyItsRow) {
  Sandbox box;
  UseScriptedServer(box);
  const auto server = StartSharedServer(box, "orreryd --max-job-memory 64MiB");
  std::string points = "ok:,kill:,ok:,eat:100:never";
  for (int i = 0; i < AvailableCores() + 3; ++i) points += ",ok:";
  const auto sweep =
      box.Json<v1::SweepResult>("sweep --vary backend=" + points + " -- simulate --collective barrier --world 2");
  ASSERT_EQ(sweep.rows_size(), AvailableCores() + 7);
  EXPECT_THAT(sweep.rows(1).error(), testing::HasSubstr("was killed by signal 9"));
  EXPECT_THAT(sweep.rows(3).error(), testing::HasSubstr("limit of 64 MiB (--max-job-memory)"));
  for (int i = 0; i < sweep.rows_size(); ++i) EXPECT_EQ(sweep.rows(i).figures_size(), i == 1 || i == 3 ? 0 : 1) << i;
}

TEST(Limits, JobsThatOutgrowTheMemoryTogetherTakeTurns) {
  Sandbox box;
  UseScriptedServer(box);
  const auto server = StartSharedServer(box, "orreryd --memory 320MiB");
  box.Orrery(Eat(box, 165, "gate") + " --detach");
  box.Orrery(Eat(box, 165, "gate") + " --detach");
  ASSERT_TRUE(JobReaches(box, "2", "waiting for memory"));
  box.Write("gate", "");
  EXPECT_THAT(box.Orrery("jobs result 1 && orrery jobs result 2"), Succeeds());
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 1);
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 2").attempts(), 2);
}

TEST(Limits, AJobIsStoppedWhenItsTimeIsUpAndLaterForgotten) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  auto server = StartSharedServer(box, "orreryd --max-job-time 1s");
  EXPECT_THAT(box.Orrery(hold), Exits(2, "limit of 1 s (--max-job-time)"));
  server.reset();
  server = StartSharedServer(box, "orreryd --retention 1s");
  EXPECT_EQ(server->AwaitLine("past the retention: "), "jobs 1, uploads 0");
  EXPECT_THAT(box.Orrery("jobs result 1"), Exits(2, "there is no job"));
}

TEST(Limits, AFullQueueAndALargeUploadAreRefused) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  const auto server = StartSharedServer(box, "orreryd --workers 1 --max-queued 1 --max-upload 2MiB");
  box.Write("over.txt", std::string((2 << 20) + 1, '\n'));
  box.Write("within.txt", std::string(2 << 20, '\n'));
  EXPECT_THAT(box.Orrery("topology over.txt"), Exits(2, "over.txt: this server takes files of at most 2 MiB"));
  box.Orrery(hold + " --detach");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  EXPECT_THAT(box.Orrery("topology within.txt --detach"), Succeeds());
  EXPECT_THAT(box.Orrery("topology ok:"), Exits(2, "the queue is full"));
  box.Orrery("jobs cancel 2");
  EXPECT_EQ(box.Orrery("topology ok: --detach").out, "3\n");
}

TEST(Limits, TheCgroupsMemorySizesJobsAndRequests) {
  Sandbox box;
  if (box.Shell("unshare -rm mount -t tmpfs none /sys/fs/cgroup").status != 0) GTEST_SKIP() << "no user namespaces";
  const auto server = StartSharedServer(box, R"(unshare -rm sh -c 'mount -t tmpfs none /sys/fs/cgroup &&
      mkdir /sys/fs/cgroup/memory && echo 1073741824 | tee /sys/fs/cgroup/memory/memory.limit_in_bytes \
      >/sys/fs/cgroup/memory.max && exec orreryd "$@"' sh)");
  EXPECT_EQ(server->AwaitLine(" workers and "), "768 MiB of memory; a request may hold 32 MiB");
}

TEST(Limits, ASizePastAnEnginesLimitMakesNoJob) {
  Sandbox box;
  for (const char* command : {"simulate --collective barrier --world 2000000", "topology switch:2000000",
                              "plan --model llama3-8b --gpus 2000000", "spot compare --model BERT --runs 2000000"}) {
    EXPECT_EQ(box.Orrery(absl::StrCat("--detach ", command)).status, 2) << command;
  }
  EXPECT_EQ(box.Orrery("jobs list").out, "There are no jobs.\n");
}

TEST(Limits, PruningFreesOnlyTheUploadsThatNoJobNames) {
  Sandbox box;
  box.Write("a.txt", std::string(1 << 20, 'a'));
  box.Write("b.txt", std::string(1 << 20, 'b'));
  box.Shell("orrery topology a.txt; orrery topology b.txt; orrery jobs delete 1");
  EXPECT_EQ(box.Orrery("admin prune").out, "Deleted 0 uploads.\n");
  EXPECT_EQ(box.Orrery("admin prune --unused-for 0s").out, "Deleted 1 upload.\n");
  EXPECT_THAT(box.Shell("cmp b.txt \"$ORRERY_DATA_DIR\"/store/blobs/*"), Succeeds());
}

TEST(Limits, ASweepGivesItsMemoryToAJobThatWaits) {
  Sandbox box;
  UseScriptedServer(box);
  const auto server = StartSharedServer(box, "orreryd --memory 200MiB");
  const std::string gate = (box.folder() / "gate").native();
  box.Orrery("--detach sweep --vary backend=ok:,hold:" + gate + " -- simulate --collective barrier --world 2");
  // The stage appears before the first row does.
  ASSERT_TRUE(Eventually([&] { return box.Json<v1::ListJobsResponse>("jobs list").jobs(0).fraction() == 0.5; }));
  EXPECT_THAT(box.Orrery("topology ok:"), Succeeds());
  box.Write("gate", "");
  EXPECT_EQ(box.Json<v1::SweepResult>("jobs result 1").resumed_points(), 1);
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 2);
}

TEST(Limits, AShortJobOvertakesSweeps) {
  Sandbox box;
  const auto server = StartSharedServer(box, "orreryd --workers 1");
  box.Orrery("--detach sweep --vary compute-scale=1,2 -- " + kLongSimulation);
  const std::string barrier = "simulate --collective barrier --world ";
  box.Orrery("--detach sweep --vary n=2,4 -- " + barrier + "{n}");
  const double step_ms = box.Json<v1::SimulateResult>(barrier + "4").step_ms();
  EXPECT_TRUE(JobReaches(box, "1", "running"));
  EXPECT_TRUE(JobReaches(box, "2", "queued"));
  box.Orrery("jobs cancel 1");
  EXPECT_EQ(box.Json<v1::SweepResult>("jobs result 2").rows().at(1).figures(0).value(), step_ms);
}

}  // namespace
}  // namespace orrery
