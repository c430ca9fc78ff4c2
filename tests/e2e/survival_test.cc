#include <csignal>

#include "absl/strings/str_cat.h"
#include "orrery/v1/calibration.pb.h"
#include "orrery/v1/jobs.pb.h"
#include "tests/e2e/jobs.h"
#include "tests/support/arrays.h"
#include "tests/support/eventually.h"
#include "tests/support/matchers.h"

namespace orrery {
namespace {

using testing::HasSubstr;

// What the commands of tests/data/store-format-1.md leave in a store.
void ExpectTheFixturesContent(Sandbox& box) {
  EXPECT_EQ(box.Json<v1::TopologyResult>("jobs result 1 --artifacts files").hosts(), 8);
  EXPECT_EQ(box.Json<v1::TopologyResult>("topology files/topology.txt").hosts(), 8);
  EXPECT_THAT(box.Orrery("calibration show pcie").out, HasSubstr("12.5 us"));
  ASSERT_THAT(box.Orrery("gnn export e -o e.npy"), Succeeds());
  // The model adds a node's features to the mean of its neighbours', on the cycle 0, 1, 2.
  EXPECT_TRUE(IsClose(NpyFloats(box.folder() / "e.npy"), {6, 8, 4, 6, 8, 10}));
}

void UseTheFixture(Sandbox& box) {
  ASSERT_THAT(MakeFolders(box.data_dir()), IsOk());
  std::filesystem::copy(GnnData("../store-format-1"), box.data_dir() / "store",
                        std::filesystem::copy_options::recursive);
}

TEST(StoreFixture, Format1OpensAndItsGraphStillServes) {
  Sandbox box;
  UseTheFixture(box);
  ExpectTheFixturesContent(box);
  box.Write("model", Safetensors({{"conv.lin_l.weight", {{2, 2}, {1, 0, 0, 1}}}}));
  ASSERT_THAT(
      box.Orrery(
          "gnn infer --graph g --model model --plain-stack --name means && orrery gnn export means -o means.npy"),
      Succeeds());
  EXPECT_TRUE(IsClose(NpyFloats(box.folder() / "means.npy"), {5, 6, 1, 2, 3, 4}));
}

TEST(Backup, ARestoredStoreHasAllThatWasAcknowledgedAndResumesTheRest) {
  Sandbox box;
  UseTheFixture(box);
  box.Write("w.0.et", TrainingTrace(5000));  // The upload and the timeline are large enough for files.
  auto server = StartSharedServer(box, "orreryd --workers 1");
  const std::string simulate = "simulate --workload w --virtual-world 2";
  const auto simulated = box.Json<v1::SimulateResult>(simulate + " --timeline before.json");
  box.Orrery(kLongSimulation + " --detach");
  ASSERT_EQ(box.Orrery(simulate + " --detach").out, "7\n");
  ASSERT_THAT(box.Orrery("admin backup saved"), Succeeds());
  EXPECT_THAT(box.Shell("cd saved && sha256sum --check SHA256SUMS"), Succeeds());
  EXPECT_THAT(box.Orrery("admin backup saved"), Exits(2, "saved is not empty"));
  EXPECT_THAT(box.Orrery("admin restore saved"), Exits(2, "on the server's machine"));
  server.reset();

  box.SetEnvironment("ORRERY_SERVER", "");
  EXPECT_THAT(box.Orrery("admin restore saved"), Exits(2, "has a store already"));
  RemoveTree(box.data_dir());
  ASSERT_THAT(box.Orrery("admin restore saved"), Succeeds());
  EXPECT_THAT(box.Orrery("jobs cancel 6").out, HasSubstr("is cancelled"));
  ASSERT_THAT(box.Orrery("jobs result 5 --timeline after.json"), Succeeds());
  EXPECT_TRUE(box.Read("after.json") == box.Read("before.json"));
  EXPECT_EQ(box.Json<v1::SimulateResult>("jobs result 7").wall_ns(), simulated.wall_ns());
  ExpectTheFixturesContent(box);
}

TEST(StoreFixture, WithoutItsDatabaseItIsRefusedUntouched) {
  Sandbox box;
  UseTheFixture(box);
  const Path store = box.data_dir() / "store";
  std::filesystem::rename(store / "db", box.folder() / "aside");
  const std::vector<Path> before = ListTree(store).value();
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "is missing: there is no db/CURRENT"));
  ASSERT_THAT(MakeFolders(store / "db"), IsOk());
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "is missing: there is no db/CURRENT"));
  EXPECT_THAT(ListTree(store), IsOkAndHolds(before));
  std::filesystem::rename(box.folder() / "aside", store / "db");
  ExpectTheFixturesContent(box);
}

TEST(StoreFixture, WithADamagedLogItIsRefusedAndLosesNothing) {
  Sandbox box;
  ASSERT_THAT(box.Shell("orrery topology switch:2 && orrery topology switch:4 && orrery server stop"), Succeeds());
  ASSERT_THAT(box.Shell("log=$(ls $ORRERY_DATA_DIR/store/db/*.log) && cp $log whole && echo $log > name && "
                        "printf XXXXXXXX | dd of=$log bs=1 seek=20 conv=notrunc"),
              Succeeds());
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "checksum"));
  EXPECT_THAT(box.Shell("cp whole $(cat name) && orrery jobs list | grep switch:4"), Succeeds());
}

TEST(Backup, AFolderThatIsGoneOrCannotBeListedFailsIt) {
  // A link to itself cannot be listed even by root.
  for (const std::string damage :
       {"rm -r graphs/3", "rm -r embeddings/4/rows", "mv graphs aside && ln -s graphs graphs"}) {
    Sandbox box;
    UseTheFixture(box);
    ASSERT_THAT(box.Shell("orrery jobs list && cd $ORRERY_DATA_DIR/store && " + damage), Succeeds());
    EXPECT_THAT(box.Orrery("admin backup saved"), Exits(1, "/store/")) << damage;
    EXPECT_FALSE(IsFile(box.folder() / "saved/SHA256SUMS"));
  }
}

TEST(Backup, FoldersThatWereOpenToAllAreClosed) {
  Sandbox box;
  UseTheFixture(box);
  ASSERT_THAT(box.Shell("mkdir saved && chmod -R a+rX saved $ORRERY_DATA_DIR && orrery admin backup saved"),
              Succeeds());
  EXPECT_EQ(box.Shell("stat -c %a saved $ORRERY_DATA_DIR/store").out, "700\n700\n");
}

TEST(Survival, AWaitingCommandTakesNoOtherJobForItsOwn) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  auto server = StartSharedServer(box);
  const auto cli = box.Start("orrery " + hold);
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  ASSERT_THAT(box.Shell("export ORRERY_SERVER= ORRERY_DATA_DIR=other; orrery topology ok: && orrery server stop"),
              Succeeds());
  server.reset();
  server = box.Start("orreryd --data-dir other --listen $ORRERY_SERVER");
  const Finished finished = cli->Wait();
  EXPECT_THAT(finished, Exits(2, "another job has that id"));
  EXPECT_EQ(finished.out, "");
}

TEST(Survival, ASharedServersDeathsNeverFailAJob) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  auto server = StartSharedServer(box);
  box.Orrery(hold + " --detach");
  for (int deaths = 0; deaths < 7; ++deaths) {
    ASSERT_TRUE(JobReaches(box, "1", "holding"));
    server.reset();
    server = StartSharedServer(box);
  }
  box.Write("gate", "");
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());
}

TEST(Backup, ItsChecksumsMayBeAsAnotherToolWritesThem) {
  Sandbox box;
  ASSERT_THAT(box.Orrery("topology switch:2 && orrery admin backup saved"), Succeeds());
  ASSERT_THAT(box.Shell(R"(sed -i -E 's|^(\w+)  (.*)|\U\1\E *./\2\r\n|; 1s|^|# Monday\n|' saved/SHA256SUMS)"),
              Succeeds());
  EXPECT_THAT(box.Orrery("admin restore saved --data-dir new"), Succeeds());
  EXPECT_THAT(box.Shell("cmp saved/FORMAT new/store/FORMAT"), Succeeds());
}

TEST(Backup, ADamagedOrNewerOneRestoresNothing) {
  Sandbox box;
  UseTheFixture(box);
  ASSERT_THAT(box.Orrery("admin backup saved"), Succeeds());
  for (const auto& [damage, complaint] :
       std::map<std::string, std::string>{{"echo >>db/CURRENT", "copy/db/CURRENT has changed"},
                                          {"rm db/CURRENT", "copy/db/CURRENT"},
                                          {"rm SHA256SUMS", "not finished"},
                                          {"sed -i '$d' SHA256SUMS", "is cut short"},
                                          {"sed -i 's|  db/|  ../|' SHA256SUMS", "SHA256SUMS:1: expected"},
                                          {"rm -r graphs; sed -i /graphs/d SHA256SUMS", "the record graph/g"},
                                          {"echo orrery store 2 >FORMAT", "from a newer Orrery"}}) {
    ASSERT_THAT(box.Shell("rm -rf copy && cp -r saved copy && cd copy && " + damage), Succeeds());
    EXPECT_THAT(box.Orrery("admin restore copy --data-dir new").err, HasSubstr(complaint));
    EXPECT_THAT(NamesIn(box.folder() / "new"), testing::ElementsAre("run"));
  }
}

TEST(Survival, AWatcherOutlastsAStopAndACrashOfASharedServer) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  auto server = StartSharedServer(box);
  const std::string same_port = "orreryd --listen \"$ORRERY_SERVER\"";
  const auto cli = box.Start("orrery " + hold + " -o artifact");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  server->Signal(SIGTERM);
  EXPECT_THAT(server->Wait(), Succeeds());
  cli->AwaitLine("waiting for it to come back");

  server = box.Start(same_port);
  server->AwaitLine("is listening");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  server.reset();
  box.Write("gate", "");
  server = box.Start(same_port);
  EXPECT_THAT(cli->Wait(), Succeeds());
  EXPECT_EQ("topology " + box.Read("artifact"), hold);
  EXPECT_EQ(box.Json<v1::Job>("jobs cancel 1").attempts(), 3);
}

TEST(Survival, AWatcherWaitsForAServerThatHasWithdrawnItsToken) {
  Sandbox box;
  const std::string hold = UseScriptedServer(box);
  box.SetEnvironment("XDG_STATE_HOME", box.folder() / "state");
  const auto server = StartSharedServer(box);
  const auto cli = box.Start("orrery " + hold + " -o artifact");
  ASSERT_TRUE(JobReaches(box, "1", "holding"));
  ASSERT_THAT(box.Shell("mv state withdrawn"), Succeeds());
  box.Write("gate", "");
  cli->AwaitLine("waiting for it to come back");
  ASSERT_THAT(box.Shell("mv withdrawn state"), Succeeds());
  EXPECT_THAT(cli->Wait(), Succeeds());
  EXPECT_EQ("topology " + box.Read("artifact"), hold);
}

TEST(Survival, AFullDiskGivesErrorsAndThenRecovery) {
  Sandbox box;
  if (box.Shell("unshare -rm mount -t tmpfs none .").status != 0) GTEST_SKIP() << "this system has no user namespaces";
  const std::string hold = UseScriptedServer(box);
  auto server = StartSharedServer(box, R"(unshare -rm sh -c 'mkdir disk && mount -t tmpfs -o size=80m none disk &&
      cd disk && exec orreryd --workers 1 --data-dir data "$@"' sh)");
  const std::string filler = absl::StrCat("/proc/", ServerPid(box), "/cwd/filler");
  ASSERT_THAT(box.Orrery("topology ok: && orrery topology ok:"), Succeeds());
  box.Write("large.txt", std::string(20 << 20, '\n'));
  EXPECT_THAT(box.Orrery("topology large.txt"), Exits(1, "the store's disk is full"));

  // Within the reserve, new work is refused, and old work can be read and deleted.
  box.Orrery(hold + " --detach");
  box.Orrery("topology --detach ok:" + std::string(7000, 'x'));  // Its record is longer than a page.
  box.Orrery("topology --detach ok:");
  ASSERT_TRUE(JobReaches(box, "3", "holding"));
  ASSERT_THAT(box.Shell("head -c 40M /dev/zero >" + filler), Succeeds());
  EXPECT_THAT(box.Orrery("topology ok:"), Exits(1, "the store's disk is full"));
  EXPECT_THAT(box.Orrery("jobs delete 2"), Succeeds());

  // With no byte left, the database fails as soon as its log needs another page.
  ASSERT_THAT(box.Shell("cat /dev/zero >>" + filler), Exits(1, "No space left"));
  box.Orrery("jobs cancel 4");
  EXPECT_THAT(server->AwaitLine("cannot record the end of job 4"), HasSubstr("the store's disk is full"));
  box.Write("gate", "");
  EXPECT_THAT(server->AwaitLine("job 3 goes back to the queue"),
              testing::AnyOf(HasSubstr("No space"), HasSubstr("full")));
  EXPECT_TRUE(JobReaches(box, "5", "waiting until the store can be written"));
  EXPECT_THAT(box.Orrery("jobs result 1"), Succeeds());

  RemoveTree(filler);
  EXPECT_THAT(box.Orrery("jobs watch 3 && orrery jobs watch 5"), Succeeds());
  EXPECT_THAT(box.Orrery("topology ok:"), Succeeds());
  for (const std::string id : {"3", "4"}) {
    EXPECT_TRUE(Eventually([&] { return box.Orrery("jobs delete " + id).status == 0; }));
  }
}

}  // namespace
}  // namespace orrery
