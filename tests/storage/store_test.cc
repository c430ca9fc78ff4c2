#include "storage/store.h"

#include <map>
#include <random>

#include "base/os/identity.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace orrery::storage {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

class StoreTest : public testing::Test {
 protected:
  StoreTest() { Reopen(); }

  void Reopen() {
    store.reset();
    store = Store::Open(folder.path()).value();
  }

  JobRecord NewJob(const std::string& request = "request") {
    JobRecord record;
    record.mutable_job()->set_state(v1::JOB_STATE_QUEUED);
    EXPECT_THAT(store->jobs().Create(record, request), IsOk());
    return record;
  }

  absl::Status PutBlob(std::string_view bytes, size_t piece = 50'000) {
    BlobStore::Upload upload(store->blobs());
    for (size_t at = 0; at < bytes.size(); at += piece) RETURN_IF_ERROR(upload.Append(bytes.substr(at, piece)));
    return upload.Commit(Sha256::Of(bytes));
  }

  absl::Status PutArtifact(const std::string& id, const std::string& name, std::string_view bytes) {
    ContentStore::Writer writer(store->content());
    RETURN_IF_ERROR(writer.Append(bytes));
    return store->jobs().CommitArtifact(id, name, writer);
  }

  TempFolder folder;
  std::unique_ptr<Store> store;
  std::mt19937 random{1};
};

std::string Noise(size_t size, std::mt19937& random) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::vector<std::string> Ids(const absl::StatusOr<std::vector<JobRecord>>& records) {
  std::vector<std::string> ids;
  for (const JobRecord& record : records.value()) ids.push_back(record.job().id());
  return ids;
}

TEST_F(StoreTest, GivesNoScratchNameThatAProcessOfTheLastServerMayStillUse) {
  const Path earlier = store->content().NewScratchPath();
  Reopen();
  EXPECT_NE(store->content().NewScratchPath(), earlier);
}

TEST_F(StoreTest, BlobsOfEverySizeReadBackAfterAReopen) {
  std::vector<std::string> blobs;
  for (const size_t size : {0, 1, 131'071, 131'072, 131'073, 262'144, 700'001}) {
    for (const size_t piece : {999, 50'000, 200'000})
      ASSERT_THAT(PutBlob(blobs.emplace_back(Noise(size, random)), piece), IsOk());
  }
  Reopen();
  for (const std::string& blob : blobs)
    EXPECT_TRUE(store->blobs().Read(Sha256::Of(blob)).value().view() == blob) << blob.size();
}

TEST_F(StoreTest, AnAbandonedUploadLeavesNothing) {
  ASSERT_THAT(BlobStore::Upload(store->blobs()).Append(Noise(300'000, random)), IsOk());
  EXPECT_THAT(NamesIn(store->content().scratch_folder()), IsEmpty());
}

TEST_F(StoreTest, ABlobThatWasCutShortIsMendedByTheNextUpload) {
  const std::string blob = Noise(300'000, random);
  const std::string hash = Sha256::Of(blob);
  ASSERT_THAT(PutBlob(blob), IsOk());
  std::filesystem::resize_file(folder.path() / "blobs" / hash, 5);
  EXPECT_FALSE(store->blobs().Has(hash));
  EXPECT_THAT(store->blobs().Read(hash), FailsWith(StatusCode::kDataLoss, "holds 5 bytes"));
  ASSERT_THAT(PutBlob(blob), IsOk());
  EXPECT_TRUE(store->blobs().Has(hash));
}

TEST_F(StoreTest, OnlyAnExactIdNamesAJob) {
  NewJob();
  for (const char* id : {"01", "+1", " 1", "0", "", "2", "../1"}) {
    EXPECT_THAT(store->jobs().Get(id), FailsWith(StatusCode::kNotFound, "there is no job")) << id;
  }
}

TEST_F(StoreTest, DeletingAJobFreesItsFilesAndNotItsId) {
  const JobRecord job = NewJob();
  ASSERT_THAT(PutArtifact("1", "out/large", Noise(300'000, random)), IsOk());
  EXPECT_THAT(NamesIn(folder.path() / "outputs"), ElementsAre("1"));
  ASSERT_THAT(store->jobs().Delete(job), IsOk());
  EXPECT_THAT(NamesIn(folder.path() / "outputs"), IsEmpty());
  EXPECT_THAT(store->jobs().ArtifactNames("1"), IsOkAndHolds(IsEmpty()));
  Reopen();
  EXPECT_EQ(NewJob().job().id(), "2");
}

TEST_F(StoreTest, OpeningClearsWhatACrashLeft) {
  NewJob();
  ASSERT_THAT(store->jobs().Delete(NewJob()), IsOk());
  for (const char* name : {"scratch/1", "outputs/1/result", "outputs/2/result"})
    ASSERT_THAT(WriteFile(folder.path() / name, "x"), IsOk());
  Reopen();
  EXPECT_THAT(NamesIn(folder.path() / "scratch"), IsEmpty());
  EXPECT_THAT(NamesIn(folder.path() / "outputs"), ElementsAre("1"));
}

TEST_F(StoreTest, FilesThatAreNewerThanTheDatabaseAreSetAside) {
  for (const char* name : {"graphs/1/edges", "outputs/2/result"})
    ASSERT_THAT(WriteFile(folder.path() / name, "x"), IsOk());
  Reopen();
  EXPECT_EQ(store->set_aside(), 2);
  EXPECT_EQ(ListTree(folder.path() / "lost+found")->size(), 2);
}

TEST_F(StoreTest, JobsAgreeWithAMapUnderRandomChanges) {
  std::map<int, JobRecord> model;
  for (int step = 1; step <= 300; ++step) {
    if (step % 100 == 0) Reopen();
    const auto action = random() % 4;
    if (model.empty() || action < 2) {
      const JobRecord record = NewJob();
      model[std::stoi(record.job().id())] = record;
      continue;
    }
    const auto chosen = std::next(model.begin(), static_cast<int>(random() % model.size()));
    chosen->second.mutable_job()->set_state(random() % 2 == 0 ? v1::JOB_STATE_RUNNING : v1::JOB_STATE_FAILED);
    ASSERT_THAT(action == 2 ? store->jobs().Update(chosen->second) : store->jobs().Delete(chosen->second), IsOk());
    if (action == 3) model.erase(chosen);
  }
  std::vector<std::string> newest_first;
  std::vector<std::string> unfinished;
  for (const auto& [number, record] : model) {
    newest_first.insert(newest_first.begin(), record.job().id());
    if (record.job().state() != v1::JOB_STATE_FAILED) unfinished.push_back(record.job().id());
  }
  EXPECT_EQ(Ids(store->jobs().List("", 1000)), newest_first);
  EXPECT_THAT(Ids(store->jobs().List(newest_first[5], 2)), ElementsAre(newest_first[5], newest_first[6]));
  EXPECT_EQ(Ids(store->jobs().Unfinished()), unfinished);
}

TEST_F(StoreTest, KeysAreThoseOfFormat1) {
  JobRecord record;
  record.set_request_id("retry");
  ASSERT_THAT(store->jobs().Create(record, "request"), IsOk());
  ASSERT_THAT(store->jobs().WriteResult("1", "result"), IsOk());
  ASSERT_THAT(PutArtifact("1", "out/a", "a"), IsOk());
  ASSERT_THAT(PutBlob("abc"), IsOk());
  store.reset();
  std::vector<std::string> keys;
  const auto collect = [&](std::string_view key, std::string_view) {
    keys.emplace_back(key);
    return true;
  };
  ASSERT_THAT(Database::Open(folder.path() / "db", Database::Mode::kExisting).value()->Scan("", collect), IsOk());
  EXPECT_THAT(keys, ElementsAre("artifact/00000000000000000001/out/a",
                                "blob/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
                                "job/00000000000000000001", "meta/clock/" + HostName(), "meta/last-job-id",
                                "request-id/retry", "request/00000000000000000001", "result/00000000000000000001",
                                "unfinished/00000000000000000001"));
}

TEST(StoreFormat, WhatIsNotOursIsRefusedUntouched) {
  for (const auto& [name, content, complaint] :
       std::vector<std::array<std::string, 3>>{{"FORMAT", "orrery store 2\n", "from a newer Orrery"},
                                               {"FORMAT", "something else", "does not name a store format"},
                                               {"thesis.tex", "", "it is not a store"}}) {
    const TempFolder folder;
    ASSERT_THAT(WriteFile(folder.path() / name, content), IsOk());
    EXPECT_THAT(Store::Open(folder.path()).status().message(), testing::HasSubstr(complaint));
    EXPECT_THAT(NamesIn(folder.path()), ElementsAre(name));
  }
}

}  // namespace
}  // namespace orrery::storage
