#include <csignal>

#include "base/os/process.h"
#include "orrery/v1/server.pb.h"
#include "tests/e2e/jobs.h"
#include "tests/support/eventually.h"

namespace orrery {
namespace {

using std::filesystem::perms;
using testing::HasSubstr;

// What this host sees of a server on another: its record, and a socket that leads nowhere.
void MoveServerToAnotherHost(Sandbox& box) {
  box.Write(box.data_dir() / "run/owner", "login2\norreryd (pid 7 on host login2), a private server\n");
  RemoveTree(box.data_dir() / "run/orreryd.sock");
}

TEST(PrivateServer, StartsUnaskedForItsUserAloneAndStops) {
  Sandbox box;
  EXPECT_FALSE(box.Json<v1::ServerStatus>("server status").running());
  EXPECT_THAT(box.Orrery("jobs list"), Succeeds());
  const pid_t server = ServerPid(box);
  ASSERT_GT(server, 0);
  EXPECT_EQ(std::filesystem::status(box.data_dir() / "run").permissions(), perms::owner_all);
  EXPECT_THAT(box.Orrery("server stop"), Succeeds());
  EXPECT_TRUE(HasExited(server));
}

TEST(PrivateServer, LivesUnderXdgDataHomeByDefault) {
  Sandbox box;
  const Finished finished =
      box.Shell("unset ORRERY_DATA_DIR; export XDG_DATA_HOME=$PWD/xdg; orrery jobs list; orrery server stop");
  EXPECT_THAT(finished.out, HasSubstr("Stopped"));
  EXPECT_EQ(box.Read("xdg/orrery/store/FORMAT"), "orrery store 1\n");
}

TEST(PrivateServer, CommandsThatStartAtOnceShareOneServerButNoRunFolder) {
  constexpr size_t kCommands = 8;
  Sandbox box;
  std::vector<std::unique_ptr<Process>> commands(kCommands);
  for (auto& command : commands) command = box.Start("orrery simulate --collective barrier --world 2");
  for (auto& command : commands) EXPECT_THAT(command->Wait(), Succeeds());
  EXPECT_EQ(box.Shell("grep -c listening $ORRERY_DATA_DIR/orreryd.log").out, "1\n");
  const std::vector<std::string> runs = NamesIn(box.folder() / "runs");
  EXPECT_EQ(runs.size(), kCommands);
  for (const std::string& run : runs)
    EXPECT_THAT(box.Read("runs/" + run + "/out/metrics.csv"), HasSubstr(",runs/" + run + ","));
}

TEST(PrivateServer, AStaleSocketIsReplaced) {
  Sandbox box;
  box.Orrery("topology switch:2");
  KillServer(box);
  ASSERT_TRUE(std::filesystem::is_socket(box.data_dir() / "run/orreryd.sock"));
  EXPECT_FALSE(box.Json<v1::ServerStatus>("server status").running());
  EXPECT_THAT(box.Orrery("jobs result 1").out, HasSubstr("2 hosts"));
}

TEST(PrivateServer, WorksInADataDirectoryTooLongForASocket) {
  Sandbox box;
  box.SetEnvironment("ORRERY_DATA_DIR", box.folder() / std::string(200, 'd') / "with space ä");
  EXPECT_THAT(box.Orrery("topology switch:2"), Succeeds());
}

TEST(PrivateServer, KeepsNoPipeOfTheCommand) {
  Sandbox box;
  // `cat` ends only when nothing holds its pipe, through any descriptor.
  EXPECT_EQ(box.Shell("orrery jobs list 2>&1 7>&1 | cat").out, "There are no jobs.\n");
  EXPECT_GT(ServerPid(box), 0);
}

TEST(PrivateServer, ExitsWhenIdleButNotDuringADetachedJob) {
  Sandbox box;
  box.SetEnvironment("ORRERY_IDLE_TIMEOUT", "1ms");
  box.Orrery(UseScriptedServer(box) + " --detach");
  const pid_t server = ServerPid(box);
  ASSERT_GT(server, 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));  // Two of its checks.
  EXPECT_FALSE(HasExited(server));
  box.Write("gate", "");
  EXPECT_TRUE(Eventually([&] { return HasExited(server); }));
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
}

TEST(PrivateServer, ExitsWhenItsDataDirectoryIsDeleted) {
  Sandbox box;
  box.Orrery("jobs list");
  const pid_t server = ServerPid(box);
  RemoveTree(box.data_dir());
  EXPECT_THAT(box.Orrery("topology switch:2"), Succeeds());
  EXPECT_TRUE(Eventually([&] { return HasExited(server); }));
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
}

TEST(PrivateServer, AnotherBuildIsReplacedOnceItIsIdle) {
  Sandbox box;
  const std::string real = box.Shell("printf %s \"$(command -v orrery)\"").out;
  box.Orrery(UseScriptedServer(box) + " --detach");
  const pid_t other = ServerPid(box);
  EXPECT_THAT(box.Shell(real + " jobs list"), Exits(0, "another build"));
  EXPECT_FALSE(HasExited(other));

  box.Orrery("jobs cancel 1");
  ASSERT_TRUE(Eventually([&] { return box.Json<v1::ServerStatus>("server status").running_jobs() == 0; }));
  EXPECT_THAT(box.Shell(real + " topology switch:3").out, HasSubstr("3 hosts"));
  EXPECT_TRUE(HasExited(other));
}

TEST(PrivateServer, OneOnAnotherHostStepsAsideUnlessItIsBusy) {
  Sandbox box;
  box.Orrery(UseScriptedServer(box) + " --detach");
  const pid_t first = ServerPid(box);
  MoveServerToAnotherHost(box);
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "is in use by orreryd (pid 7 on host login2)"));

  box.Write("gate", "");
  ASSERT_TRUE(
      Eventually([&] { return box.Read(box.data_dir() / "orreryd.log").find("succeeded") != std::string::npos; }));
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
  EXPECT_NE(ServerPid(box), first);
}

TEST(PrivateServer, SilenceOnAnotherHostIsNoProofOfDeath) {
  Sandbox box;
  box.Orrery("topology switch:2");
  KillServer(box);  // As seen from here, that is a paused server whose lock is local to its host.
  MoveServerToAnotherHost(box);
  EXPECT_THAT(box.Orrery("jobs result 1"), Exits(1, "may only be paused"));
  RemoveTree(box.data_dir() / "run");
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
}

TEST(PrivateServer, OnALocalDiskTheLockProvesAContainerOfAnotherNameDead) {
  Sandbox box;
  box.Orrery("topology switch:2");
  if (box.Read(box.data_dir() / "run/lock").empty()) GTEST_SKIP() << "the temporary folder is not on a local disk";
  KillServer(box);
  MoveServerToAnotherHost(box);
  box.Write(box.data_dir() / "run/lock", "login2");
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
}

TEST(PrivateServer, SaysWhyItCannotStart) {
  Sandbox box;
  box.Write(box.data_dir() / "store/FORMAT", "orrery store 2\n");
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "has format 2, from a newer Orrery"));
}

TEST(SharedServer, KeepsItsDirectoryAndStopsOnlyOnASignal) {
  Sandbox box;
  const auto server = StartSharedServer(box);
  EXPECT_THAT(box.Orrery("server stop"), Exits(1, "only a private server stops on request"));
  EXPECT_THAT(box.Shell("ORRERY_SERVER= orrery jobs list"), Exits(1, "which serves 127.0.0.1"));
  EXPECT_THAT(box.Shell("orreryd --data-dir second --listen $ORRERY_SERVER"), Exits(1, "cannot listen"));
  server->Signal(SIGTERM);
  EXPECT_THAT(server->Wait(), Succeeds());
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "cannot reach the server at 127.0.0.1"));
}

}  // namespace
}  // namespace orrery
