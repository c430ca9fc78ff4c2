#include "server/queue/job_queue.h"

#include <atomic>
#include <functional>
#include <random>

#include "base/wire/messages.h"
#include "orrery/v1/jobs.pb.h"
#include "server/embeddings/embedding_sets.h"
#include "server/execution/job_folder.h"
#include "tests/support/eventually.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace orrery::server {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

// Runs jobs named by a word: "hold" waits for `gate`, "short" finds no thread until then, "fail" fails, and any other
// succeeds. Each writes an artifact.
class Runner {
 public:
  absl::StatusOr<v1::JobResult> Run(const v1::JobRequest& request, const JobContext& context) const {
    const std::string& word = request.topology().fabric().spec();
    RETURN_IF_ERROR(context.artifacts.Write(absl::StrCat("run-", ++runs), word));
    if (word == "fail") return BadInput("a.txt:3: wrong");
    if (word == "short" && !gate)
      throw std::system_error(std::make_error_code(std::errc::resource_unavailable_try_again));
    if (word == "hold") {
      context.progress("holding", 0.5);
      Eventually([&] { return gate || context.stop.stop_requested(); });
      if (!gate) return absl::CancelledError();
    }
    return v1::JobResult();
  }

  std::atomic<bool> gate = false;
  mutable std::atomic<int> runs = 0;
};

class JobQueueTest : public testing::Test {
 protected:
  void Restart(int workers) {
    queue.emplace(store->jobs(), executor, metrics, Limits{.workers = workers});
    ASSERT_THAT(queue->Recover(), IsOk());
    queue->StartWorkers();
  }

  std::string Submit(const std::string& word) {
    v1::JobRequest request;
    request.mutable_topology()->mutable_fabric()->set_spec(word);
    return queue->Submit({.kind = "topology", .request = request.SerializeAsString()}).value().id();
  }

  v1::Job Await(const std::string& id) {
    v1::Job last;
    EXPECT_THAT(queue->Watch(id, [&](const v1::Job& job) { last = job; }, [] { return false; }), IsOk());
    return last;
  }

  bool Holds(const std::string& id) {
    return Eventually([&] { return queue->Get(id)->stage() == "holding"; });
  }

  // Leaves in the store what a server that died would have.
  void LeaveRunning(bool cancel_requested) {
    storage::JobRecord record;
    record.mutable_job()->set_state(v1::JOB_STATE_RUNNING);
    record.set_cancel_requested(cancel_requested);
    ASSERT_THAT(store->jobs().Create(record, ""), IsOk());
  }

  TempFolder folder;
  std::unique_ptr<storage::Store> store = storage::Store::Open(folder.path()).value();
  Runner runner;
  JobFiles files{nullptr, {}};
  EmbeddingSets sets{*store};
  SpareChild spare{std::vector<Path>()};
  const JobKinds kinds = {{"topology", {.run = [this](const Execution& execution) {
                             return Computed(std::bind_front(&Runner::Run, &runner), execution.request,
                                             execution.context);
                           }}}};
  JobExecutor executor{{*store, files, sets, spare, {}}, kinds};
  Metrics metrics;
  std::optional<JobQueue> queue;
};

TEST_F(JobQueueTest, RunsJobsInOrderOfArrival) {
  Restart(1);
  for (const char* word : {"hold", "b", "c"}) Submit(word);
  ASSERT_TRUE(Holds("1"));
  EXPECT_EQ(queue->Get("1")->fraction(), 0.5);
  EXPECT_EQ(queue->load().queued, 2);
  EXPECT_FALSE(queue->CloseIfIdle());
  runner.gate = true;
  EXPECT_EQ(Await("3").state(), v1::JOB_STATE_SUCCEEDED);
  for (const std::string id : {"1", "2", "3"})
    EXPECT_THAT(store->jobs().ArtifactNames(id), IsOkAndHolds(ElementsAre("run-" + id)));
}

TEST_F(JobQueueTest, AFailedJobKeepsItsErrorAndNoOutput) {
  Restart(1);
  EXPECT_THAT(OutcomeOf(Await(Submit("fail"))), IsBadInput("a.txt:3: wrong"));
  EXPECT_THAT(store->jobs().ArtifactNames("1"), IsOkAndHolds(IsEmpty()));
}

TEST_F(JobQueueTest, AJobThatMeetsAShortageWaitsAndLetsOthersPass) {
  Restart(1);
  Submit("short");
  Submit("short");
  EXPECT_EQ(Await(Submit("c")).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(queue->Get("1")->state(), v1::JOB_STATE_QUEUED);
  EXPECT_THAT(queue->Get("1")->stage(), testing::StartsWith("waiting: cannot start a thread"));
  EXPECT_EQ(queue->Cancel("2")->state(), v1::JOB_STATE_CANCELLED);
  runner.gate = true;
  ASSERT_TRUE(Eventually([&] {
    queue->Tend();
    return HasEnded(*queue->Get("1"));
  }));
  EXPECT_EQ(queue->Get("1")->state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(store->jobs().ArtifactNames("1"), IsOkAndHolds(ElementsAre("run-4")));
}

TEST_F(JobQueueTest, AJobCancelledInTheQueueNeverRuns) {
  Restart(1);
  ASSERT_TRUE(Holds(Submit("hold")));
  EXPECT_EQ(queue->Cancel(Submit("b"))->state(), v1::JOB_STATE_CANCELLED);
  ASSERT_THAT(queue->Cancel("1"), IsOk());
  EXPECT_EQ(Await("1").state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(Await(Submit("c")).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(queue->Cancel("3")->state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(runner.runs, 2);
}

TEST_F(JobQueueTest, AStoppedJobResumesWithoutItsEarlierOutput) {
  Restart(1);
  ASSERT_TRUE(Holds(Submit("hold")));
  queue->Close();
  EXPECT_THAT(queue->Submit({}), FailsWith(StatusCode::kUnavailable, "stopping"));
  Restart(1);
  runner.gate = true;
  EXPECT_EQ(Await("1").attempts(), 2);
  EXPECT_THAT(store->jobs().ArtifactNames("1"), IsOkAndHolds(ElementsAre("run-2")));
}

TEST_F(JobQueueTest, RecoveryHonoursACancellation) {
  LeaveRunning(/*cancel_requested=*/true);
  LeaveRunning(false);
  Restart(0);
  EXPECT_EQ(queue->Get("1")->state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(queue->Get("2")->state(), v1::JOB_STATE_QUEUED);
}

TEST_F(JobQueueTest, UnderRacingClientsEveryWatcherSeesWhatTheStoreHolds) {
  constexpr int kClients = 4;
  Restart(2);
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (int seed = 0; seed < kClients; ++seed) {
    clients.emplace_back([this, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 25; ++round) {
        const std::string word = std::array{"hold", "fail", "ok"}[random() % 3];
        const std::string id = Submit(word);
        if (word == "hold" || random() % 2 == 0) {
          EXPECT_THAT(queue->Cancel(id), IsOk());
        }
        const v1::Job job = Await(id);
        EXPECT_EQ(job.SerializeAsString(), store->jobs().Get(id)->job().SerializeAsString());
        EXPECT_EQ(store->jobs().ReadResult(id).ok(), job.state() == v1::JOB_STATE_SUCCEEDED);
        EXPECT_THAT(queue->Delete(id), IsOk());
      }
    });
  }
  clients.clear();
  EXPECT_THAT(queue->List("", 10), IsOkAndHolds(IsEmpty()));
  EXPECT_TRUE(Eventually([&] { return queue->CloseIfIdle(); }));
}

}  // namespace
}  // namespace orrery::server
