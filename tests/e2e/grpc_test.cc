// The API as any gRPC client with default settings sees it.
#include <deque>

#include "absl/strings/str_cat.h"
#include "base/os/sha256.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "orrery/v1/files.grpc.pb.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "orrery/v1/server.pb.h"
#include "tests/e2e/jobs.h"

namespace orrery {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// A length-delimited field with a short value, in protobuf's wire format.
std::string Field(int number, const std::string& value) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(value.size())} + value;
}

class Grpc : public testing::Test {
 protected:
  Grpc() {
    box.Write("allowed/fabric.txt", "3 1 2\n2\n0 2 65Gbps 14us 0\n1 2 65Gbps 14us 0\n");
    server = StartSharedServer(box, "orreryd --insecure --allow-root allowed");
    channel =
        grpc::CreateChannel(box.Json<v1::ServerStatus>("server status").address(), grpc::InsecureChannelCredentials());
    jobs = v1::JobService::NewStub(channel);
    files = v1::FileService::NewStub(channel);
  }

  grpc::ClientContext* Context() { return &contexts.emplace_back(); }

  // One message each way, for services whose stubs gRPC does not install.
  std::string Exchange(const std::string& method, const std::string& request) {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    const auto call = grpc::GenericStub(channel).PrepareCall(&context, method, &queue);
    const auto await = [&] {
      void* tag = nullptr;
      bool ok = false;
      queue.Next(&tag, &ok);
    };
    grpc::Slice bytes(request);
    grpc::ByteBuffer response;
    grpc::Status status;
    call->StartCall(this);
    await();
    call->WriteLast(grpc::ByteBuffer(&bytes, 1), {}, this);
    await();
    call->Read(&response, this);
    await();
    call->Finish(&status, this);
    await();
    if (!status.ok() || !response.DumpToSingleSlice(&bytes).ok()) return absl::StrCat("status ", status.error_code());
    return {bytes.begin(), bytes.end()};
  }

  grpc::Status Submit(const v1::JobRequest& request, const std::string& request_id = "") {
    v1::SubmitJobRequest call;
    *call.mutable_request() = request;
    call.set_request_id(request_id);
    return jobs->SubmitJob(Context(), call, &submitted);
  }

  grpc::Status Upload(const std::string& sha256, const std::vector<std::string>& pieces, bool finish = true) {
    v1::UploadFilesResponse response;
    const auto stream = files->UploadFiles(Context(), &response);
    for (const std::string& data : pieces) {
      v1::UploadFilesRequest batch;
      v1::UploadPiece& piece = *batch.add_pieces();
      piece.set_sha256(sha256);
      piece.set_data(data);
      piece.set_more(!finish || &data != &pieces.back());
      stream->Write(batch);
    }
    stream->WritesDone();
    return stream->Finish();
  }

  Sandbox box;
  std::unique_ptr<Process> server;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::JobService::Stub> jobs;
  std::unique_ptr<v1::FileService::Stub> files;
  std::deque<grpc::ClientContext> contexts;
  v1::SubmitJobResponse submitted;
};

v1::JobRequest Describe(const v1::InputFile& file) {
  v1::JobRequest request;
  *request.mutable_topology()->mutable_fabric()->mutable_file() = file;
  return request;
}

TEST_F(Grpc, ReportsHealth) {
  const std::string serving = "\x08\x01";
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", ""), serving);
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", Field(1, "orrery.v1.JobService")), serving);
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", Field(1, "orrery.v1.Other")), "status 5");
}

TEST_F(Grpc, ReportsHealthWithoutAToken) {
  box.Write("tokens", "sesame\n");
  server.reset();
  server = StartSharedServer(box, "orreryd --token-file tokens");
  channel = grpc::CreateChannel(box.Json<v1::ServerStatus>("--token-file tokens server status").address(),
                                grpc::InsecureChannelCredentials());
  EXPECT_EQ(Exchange("/grpc.health.v1.Health/Check", ""), "\x08\x01");
  EXPECT_EQ(Exchange("/orrery.v1.JobService/ListJobs", ""), absl::StrCat("status ", grpc::UNAUTHENTICATED));
}

TEST_F(Grpc, DescribesItselfThroughReflection) {
  constexpr int kFileContainingSymbol = 4;
  constexpr int kListServices = 7;
  for (const char* version : {"v1", "v1alpha"}) {
    const std::string method = absl::StrCat("/grpc.reflection.", version, ".ServerReflection/ServerReflectionInfo");
    EXPECT_THAT(Exchange(method, Field(kListServices, "")),
                AllOf(HasSubstr("orrery.v1.JobService"), HasSubstr("orrery.v1.FileService")));
    EXPECT_THAT(Exchange(method, Field(kFileContainingSymbol, "orrery.v1.JobService")),
                AllOf(HasSubstr("StreamJobResult"), HasSubstr("exposed_comm_ns")));
  }
}

TEST_F(Grpc, StreamsResultsAndArtifactsLargerThanOneMessage) {
  constexpr int kSteps = 50'000;
  constexpr size_t kDefaultLimit = 4 << 20;
  box.Write("w.0.et", TrainingTrace(kSteps));
  ASSERT_THAT(box.Orrery("simulate --workload w --virtual-world 2 --timeline t.json"), Succeeds());

  v1::StreamJobResultRequest call;
  call.set_id("1");
  const auto stream = jobs->StreamJobResult(Context(), call);
  std::string bytes;
  for (v1::StreamJobResultResponse piece; stream->Read(&piece);) bytes += piece.data();
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_GT(bytes.size(), kDefaultLimit);
  v1::JobResult result;
  ASSERT_TRUE(result.ParseFromString(bytes));
  EXPECT_EQ(result.simulate().collectives_size(), kSteps);
  EXPECT_GT(box.Read("t.json").size(), kDefaultLimit);
}

TEST_F(Grpc, StoresOnlyWholeUploadsThatMatchTheirHash) {
  const std::string abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";  // FIPS 180-2
  v1::InputFile file;
  file.set_sha256(abc);
  EXPECT_EQ(Upload(abc, {"ab", "d"}).error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(Upload(abc, {"ab", "c"}, /*finish=*/false).error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_THAT(Submit(Describe(file)).error_message(), HasSubstr("has been uploaded"));
  EXPECT_TRUE(Upload(abc, {"ab", "c"}).ok());
  EXPECT_TRUE(Submit(Describe(file)).ok());

  v1::FindMissingFilesRequest call;
  call.add_sha256(abc);
  call.add_sha256(Sha256::Of("abd"));
  v1::FindMissingFilesResponse response;
  ASSERT_TRUE(files->FindMissingFiles(Context(), call, &response).ok());
  EXPECT_THAT(response.missing(), ElementsAre(1));
}

TEST_F(Grpc, ReadsServerPathsOnlyBelowAnAllowedRoot) {
  box.Write("allowed-not/secret.txt", "secret");
  std::filesystem::create_symlink("../allowed-not/secret.txt", box.folder() / "allowed/link.txt");
  v1::InputFile file;
  for (const char* name :
       {"allowed-not/secret.txt", "allowed/../allowed-not/secret.txt", "allowed/link.txt", "absent"}) {
    file.set_server_path((box.folder() / name).native());
    EXPECT_EQ(Submit(Describe(file)).error_code(), grpc::PERMISSION_DENIED) << name;
  }
  file.set_server_path((box.folder() / "allowed/fabric.txt").native());
  ASSERT_TRUE(Submit(Describe(file)).ok());
  ASSERT_THAT(box.Orrery("jobs watch 1"), Succeeds());
  v1::GetJobResultRequest call;
  call.set_id("1");
  v1::GetJobResultResponse response;
  ASSERT_TRUE(jobs->GetJobResult(Context(), call, &response).ok());
  EXPECT_EQ(response.result().topology().hosts(), 2);
}

TEST_F(Grpc, ChecksAServerPathAgainWhenItsJobRuns) {
  server.reset();
  server = StartSharedServer(box, "orreryd --insecure --allow-root allowed --workers 1");
  jobs = v1::JobService::NewStub(
      grpc::CreateChannel(box.Json<v1::ServerStatus>("server status").address(), grpc::InsecureChannelCredentials()));
  box.Orrery(kLongSimulation + " --detach");
  v1::InputFile file;
  file.set_server_path((box.folder() / "allowed/fabric.txt").native());
  ASSERT_TRUE(Submit(Describe(file)).ok());
  ASSERT_THAT(box.Shell("mv allowed/fabric.txt . && ln -s ../fabric.txt allowed && orrery jobs cancel 1"), Succeeds());
  EXPECT_THAT(box.Orrery("jobs watch 2"), Exits(1, "is not below a folder that this server allows"));
}

TEST_F(Grpc, RefusesWhatItDoesNotUnderstand) {
  v1::JobRequest request;
  EXPECT_EQ(Submit(request).error_code(), grpc::INVALID_ARGUMENT);
  ASSERT_TRUE(request.mutable_topology()->ParseFromString(Field(15, "from a later release")));
  EXPECT_EQ(Submit(request).error_code(), grpc::UNIMPLEMENTED);
}

TEST_F(Grpc, ARetryFindsItsJobThoughTheJobHasTakenItsName) {
  v1::JobRequest request;
  request.mutable_calibrate_link()->set_latency_ns(25'000);
  request.mutable_calibrate_link()->set_hops(2);
  request.mutable_calibrate_link()->mutable_target()->set_name("pcie");
  ASSERT_TRUE(Submit(request, "first").ok());
  ASSERT_THAT(box.Orrery("jobs watch 1"), Succeeds());
  EXPECT_TRUE(Submit(request, "first").ok());
  EXPECT_EQ(submitted.job().id(), "1");
  EXPECT_EQ(Submit(request, "second").error_code(), grpc::ALREADY_EXISTS);
}

TEST_F(Grpc, ListsJobsInPages) {
  constexpr int kJobs = 105;
  v1::JobRequest request;
  request.mutable_topology()->mutable_fabric()->set_spec("switch:2");
  for (int i = 0; i < kJobs; ++i) ASSERT_TRUE(Submit(request, absl::StrCat("id-", i)).ok());
  ASSERT_TRUE(Submit(request, "id-6").ok());
  EXPECT_EQ(submitted.job().id(), "7");
  const auto list = box.Json<v1::ListJobsResponse>("jobs list");
  ASSERT_EQ(list.jobs_size(), kJobs);
  for (int i = 0; i < kJobs; ++i) EXPECT_EQ(list.jobs(i).id(), absl::StrCat(kJobs - i));
}

}  // namespace
}  // namespace orrery
