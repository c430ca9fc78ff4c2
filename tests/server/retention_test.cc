#include "server/queue/retention.h"

#include "orrery/v1/jobs.pb.h"
#include "tests/support/eventually.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace orrery::server {
namespace {

class Retention : public testing::Test {
 protected:
  std::string Upload(char letter, size_t size) {
    const std::string bytes(size, letter);
    storage::BlobStore::Upload upload(store->blobs());
    EXPECT_THAT(upload.Append(bytes), IsOk());
    EXPECT_THAT(upload.Commit(Sha256::Of(bytes)), IsOk());
    return Sha256::Of(bytes);
  }

  void AddJob(v1::JobState state, int64_t end_s, const std::string& upload) {
    v1::JobRequest request;
    request.mutable_topology()->mutable_fabric()->mutable_file()->set_sha256(upload);
    storage::JobRecord record;
    record.mutable_job()->set_state(state);
    record.mutable_job()->mutable_end_time()->set_seconds(end_s);
    ASSERT_THAT(store->jobs().Create(record, request.SerializeAsString()), IsOk());
  }

  TempFolder folder;
  std::unique_ptr<storage::Store> store = storage::Store::Open(folder.path()).value();
};

TEST_F(Retention, KeepsWhatIsUnfinishedRecentOrNamedByAJobThatStays) {
  const int64_t cutoff_s = store->clock().Now() + 3600;
  const std::vector uploads = {Upload('a', kMiB), Upload('b', kMiB), Upload('c', 10), Upload('d', 10)};
  AddJob(v1::JOB_STATE_QUEUED, 0, uploads[1]);
  AddJob(v1::JOB_STATE_FAILED, cutoff_s, uploads[2]);
  for (int i = 0; i < 1500; ++i) AddJob(v1::JOB_STATE_SUCCEEDED, cutoff_s - 1, uploads[i % 2]);
  ASSERT_THAT(WriteFile(folder.path() / "blobs" / Sha256::Of("left by a crash"), ""), IsOk());

  ASSERT_OK_AND_ASSIGN(const Collected collected, Collect(*store, {cutoff_s, cutoff_s}));
  EXPECT_EQ(collected.jobs, 1500);
  EXPECT_EQ(collected.uploads, 3);
  EXPECT_EQ(store->jobs().List("", 10)->size(), 2);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(store->blobs().Has(uploads[i]), i == 1 || i == 2) << i;
  EXPECT_THAT(NamesIn(folder.path() / "blobs"), testing::ElementsAre(uploads[1]));
}

TEST_F(Retention, AJobIsAsOldAsTheStoresClockSaysWhateverTheCalendarDoes) {
  constexpr int64_t kDayS = 86'400;
  const int64_t now_s = store->clock().Now();
  // The first ended just now, before the calendar was set a year ahead. The second ended long before it was set back.
  for (const auto& [by_store_s, by_calendar_s] : {std::pair(now_s, now_s - 365 * kDayS), {now_s - 31 * kDayS, now_s}}) {
    storage::JobRecord record;
    record.mutable_job()->set_state(v1::JOB_STATE_SUCCEEDED);
    record.mutable_job()->mutable_end_time()->set_seconds(by_calendar_s);
    record.set_end_clock_s(by_store_s);
    ASSERT_THAT(store->jobs().Create(record, ""), IsOk());
  }
  ASSERT_OK_AND_ASSIGN(const Collected collected, Collect(*store, {.jobs_s = now_s - 30 * kDayS}));
  EXPECT_EQ(collected.jobs, 1);
  EXPECT_EQ(collected.spared_jobs, 1);
  EXPECT_THAT(store->jobs().Get("1"), IsOk());
}

TEST_F(Retention, AClaimSavesAnUploadThatWasAboutToGo) {
  const std::string upload = Upload('a', 10);
  const int64_t cutoff_s = store->clock().Now() + 1;
  ASSERT_THAT(store->blobs().UnclaimedSince(cutoff_s), IsOkAndHolds(testing::ElementsAre(upload)));
  Eventually([&] { return store->clock().Now() >= cutoff_s; });
  store->blobs().Claim(upload);
  EXPECT_THAT(store->blobs().DeleteIfUnclaimedSince(upload, cutoff_s), IsOkAndHolds(false));
  EXPECT_TRUE(store->blobs().Has(upload));
}

}  // namespace
}  // namespace orrery::server
