#include "tests/e2e/jobs.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "orrery/v1/jobs.pb.h"
#include "tests/support/eventually.h"

namespace orrery {
namespace {

using testing::HasSubstr;
using testing::Not;

v1::Job NewestJob(Sandbox& box) { return box.Json<v1::ListJobsResponse>("jobs list --limit 1").jobs().at(0); }

TEST(Jobs, ADetachedJobCanBeFetchedAndDeleted) {
  Sandbox box;
  const std::string simulate = "simulate --collective all_gather --size 1MiB --world 4";
  const int64_t wall_ns = box.Json<v1::SimulateResult>(simulate).wall_ns();
  EXPECT_EQ(box.Orrery(simulate + " --log-dir later --detach").out, "2\n");
  EXPECT_EQ(box.Json<v1::SimulateResult>("jobs watch 2").wall_ns(), wall_ns);
  EXPECT_FALSE(IsFolder(box.folder() / "later"));
  EXPECT_THAT(box.Orrery("jobs result 2 --log-dir later --artifacts all"), Succeeds());
  EXPECT_EQ(box.Shell("cat later/*/stdout.log").out, box.Read("all/stdout.log"));
  EXPECT_THAT(box.Orrery("jobs list").out, HasSubstr("orrery " + simulate));

  EXPECT_THAT(box.Orrery("jobs delete 1 2"), Succeeds());
  EXPECT_THAT(box.Orrery("jobs result 2"), Exits(2, "there is no job"));
  EXPECT_EQ(box.Orrery(simulate + " --detach").out, "3\n");
}

TEST(Jobs, CtrlCCancelsASimulation) {
  Sandbox box;
  const auto cli = box.Start("orrery " + kLongSimulation);
  ASSERT_TRUE(JobReaches(box, "1", "simulating"));
  cli->Signal(SIGINT);
  EXPECT_THAT(cli->Wait(), Exits(130, "job 1 was cancelled"));
  EXPECT_EQ(NewestJob(box).state(), v1::JOB_STATE_CANCELLED);
}

// A terminal on which a test can read what a user would see.
class Terminal {
 public:
  Terminal() { EXPECT_TRUE(grantpt(master_.get()) == 0 && unlockpt(master_.get()) == 0); }

  std::string path() const { return ptsname(master_.get()); }

  bool Shows(const std::string& text) {
    return Eventually([&] {
      std::array<char, 4096> buffer;
      if (const ssize_t count = read(master_.get(), buffer.data(), buffer.size()); count > 0) {
        screen_.append(buffer.data(), count);
      }
      return screen_.find(text) != std::string::npos;
    });
  }

 private:
  UniqueFd master_{posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
  std::string screen_;
};

TEST(Jobs, WatchShowsProgressOnATerminalAndCtrlCOnlyDetaches) {
  Sandbox box;
  box.Orrery(UseScriptedServer(box) + " --detach");
  const auto piped = box.Start("orrery jobs watch 1");
  Terminal terminal;
  const auto watcher = box.Start("orrery jobs watch 1 2>" + terminal.path());
  ASSERT_TRUE(terminal.Shows("[#####               ]  25%"));
  watcher->Signal(SIGINT);
  EXPECT_TRUE(terminal.Shows("\r\x1b[Kstopped: job 1 goes on"));
  EXPECT_EQ(watcher->Wait().status, 130);

  EXPECT_EQ(NewestJob(box).state(), v1::JOB_STATE_RUNNING);
  box.Write("gate", "");
  const Finished finished = piped->Wait();
  EXPECT_THAT(finished, Succeeds());
  EXPECT_EQ(finished.err, "");
}

TEST(Jobs, ARunningJobMustBeCancelledBeforeItIsDeleted) {
  Sandbox box;
  box.Orrery(UseScriptedServer(box) + " --detach");
  EXPECT_THAT(box.Orrery("jobs delete 1"), Exits(1, "cancel it first"));
  EXPECT_EQ(box.Orrery("jobs cancel 1").out, "Job 1 is cancelled.\n");
  EXPECT_THAT(box.Orrery("jobs result 1"), Exits(130, "job 1 was cancelled"));
  EXPECT_THAT(box.Orrery("jobs delete 1"), Succeeds());
}

TEST(Jobs, AnExceptionFailsOnlyItsJob) {
  Sandbox box;
  UseScriptedServer(box);
  box.Orrery("jobs list");
  const pid_t server = ServerPid(box);
  EXPECT_THAT(box.Orrery("topology throw:"), Exits(1, "out of order"));
  EXPECT_EQ(ServerPid(box), server);
}

TEST(Recovery, ASimulationSurvivesKill9WithTheSameResult) {
  Sandbox box;
  box.Write("w.0.et", TrainingTrace(2000));
  const std::string simulate = "simulate --workload w --virtual-world 8 --no-shortcuts";
  // One worker, kept busy, so that the second job is still queued when the server dies.
  auto server = StartSharedServer(box, "orreryd --workers 1");
  box.Orrery(kLongSimulation + " --detach");
  ASSERT_EQ(box.Orrery(simulate + " --detach").out, "2\n");
  ASSERT_TRUE(JobReaches(box, "1", "simulating"));
  server.reset();

  server = StartSharedServer(box, "orreryd --workers 1");
  ASSERT_TRUE(JobReaches(box, "1", "simulating"));
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 2);
  const auto recovered = box.Json<v1::SimulateResult>("jobs result 2");
  EXPECT_GT(recovered.wall_ns(), 2000 * 10'000);
  EXPECT_EQ(recovered.wall_ns(), box.Json<v1::SimulateResult>(simulate).wall_ns());

  server.reset();
  server = StartSharedServer(box);
  EXPECT_EQ(box.Json<v1::SimulateResult>("jobs result 2").SerializeAsString(), recovered.SerializeAsString());
}

TEST(Recovery, AWaitingCommandOutlivesItsServer) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  const auto cli = box.Start("orrery " + hold + " -o artifact");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  KillServer(box);
  box.Write("gate", "");
  EXPECT_THAT(cli->Wait(), Succeeds());
  EXPECT_EQ("topology " + box.Read("artifact"), hold);
  EXPECT_EQ(NewestJob(box).attempts(), 2);
}

TEST(Recovery, AJobThatDiesFailsAloneOnAPrivateServerToo) {
  Sandbox box;
  box.Orrery(UseScriptedServer(box) + " --detach");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  const pid_t server = ServerPid(box);
  EXPECT_THAT(box.Orrery("topology kill:"), Exits(1, "in a process of its own, which was killed by signal 9"));
  box.Write("gate", "");
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
  EXPECT_EQ(ServerPid(box), server);
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 1);
}

TEST(Recovery, ACleanStopIsNoDeath) {
  Sandbox box;
  const auto cli = box.Start("orrery " + UseScriptedServer(box));
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  EXPECT_THAT(box.Orrery("server stop").out, HasSubstr("1 job will resume"));
  EXPECT_THAT(cli->Wait(), Exits(1, "job 1 resumes when it starts again"));
  box.Write("gate", "");
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
  EXPECT_THAT(box.Read(box.data_dir() / "orreryd.log"), Not(HasSubstr("died")));
}

}  // namespace
}  // namespace orrery
