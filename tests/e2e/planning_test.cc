#include <csignal>

#include "google/protobuf/util/json_util.h"
#include "orrery/v1/jobs.pb.h"
#include "orrery/v1/server.pb.h"
#include "tests/e2e/sandbox.h"
#include "tests/support/eventually.h"

namespace orrery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

TEST(SweepCommand, GivesTheRowsOfSingleRuns) {
  Sandbox box;
  const std::string run = "simulate --model llama3-8b --cluster dgx-h100 --gpus 16 --global-batch 32";
  const auto sweep = box.Json<v1::SweepResult>("sweep --vary tp=2,3,x --vary zero=1,3 -o rows.csv -- " + run);
  ASSERT_EQ(sweep.rows_size(), 6);
  EXPECT_THAT(sweep.rows(1).values(), ElementsAre("2", "3"));
  EXPECT_EQ(sweep.rows(1).figures(0).value(), box.Json<v1::SimulateResult>(run + " --tp 2 --zero 3").step_ms());
  EXPECT_THAT(sweep.rows(2).error(), HasSubstr("does not divide"));
  EXPECT_THAT(sweep.rows(4).error(), HasSubstr("--tp"));
  EXPECT_THAT(box.Read("rows.csv"), StartsWith("tp,zero,step_ms,world,"));
  EXPECT_THAT(box.Orrery("sweep --vary tpp=1,2 -- " + run), Exits(2, "did you mean --tp"));

  const auto full = box.Json<v1::SweepResult>("sweep --vary tp=1,2 -- " + run + " --json");
  EXPECT_THAT(full.warnings(), ElementsAre(StartsWith("2 of 2 points, such as: the model does not fit")));

  const auto spot = box.Json<v1::SweepResult>("sweep --vary p=0.1,0.2 -- spot --model BERT --removal-probability {p}");
  EXPECT_EQ(spot.rows(1).figures(0).value(),
            box.Json<v1::SpotResult>("spot --model BERT --removal-probability 0.2").samples_per_second());
}

TEST(SweepCommand, KeepsAnAxisApartFromTheFigureOfItsName) {
  Sandbox box;
  ASSERT_THAT(box.Orrery("sweep --vary world=2,4 -o rows.csv -- simulate --collective barrier"), Succeeds());
  EXPECT_THAT(box.Read("rows.csv"), StartsWith("world_given,step_ms,world,"));
  ASSERT_THAT(box.Orrery("report 1 -o page.html"), Succeeds());
  EXPECT_THAT(box.Read("page.html"), HasSubstr(">world_given<"));
}

TEST(SweepCommand, VariesPacketAndAstraSimOptions) {
  Sandbox box;
  const std::string run = "simulate --collective all_to_all --size 1MiB --phys-topo switch:4 --backend packet";
  const auto sweep = box.Json<v1::SweepResult>("sweep --vary payload=1000,4000 --vary injection-scale=100 -- " + run);
  EXPECT_NE(sweep.rows(0).figures(0).value(), sweep.rows(1).figures(0).value());
  EXPECT_EQ(sweep.rows(1).figures(0).value(),
            box.Json<v1::SimulateResult>(run + " --payload 4000 --injection-scale 100").step_ms());
  EXPECT_THAT(box.Orrery("sweep --vary payload=1000 -o rows.json -- " + run), Exits(2, "--json"));
}

TEST(SweepCommand, GoesOnAfterTheServerIsKilled) {
  Sandbox box;
  // The second point takes far longer than the first.
  const std::string sweep =
      "sweep --vary n=2,512 -- simulate --collective all_reduce --size 1GiB --phys-topo switch:{n} --topo auto:1d "
      "--no-shortcuts";
  const auto job = box.Json<v1::Job>("--detach " + sweep);
  const auto pid = box.Json<v1::ServerStatus>("server status").pid();
  ASSERT_TRUE(Eventually([&] { return box.Orrery("jobs list").out.find("running 50%") != std::string::npos; }));
  kill(static_cast<pid_t>(pid), SIGKILL);
  ASSERT_TRUE(Eventually([&] { return box.Orrery("jobs list").status == 0; }));
  const auto rows = box.Json<v1::SweepResult>("jobs result " + job.id());
  EXPECT_EQ(rows.resumed_points(), 1);
  for (const v1::SweepRow& row : rows.rows()) EXPECT_EQ(row.figures(1).value(), std::stod(row.values(0)));
}

TEST(TrainingCommands, PrintRanksAsProtobufWould) {
  Sandbox box;
  const std::string printed = box.Orrery("simulate --model llama3-8b --cluster dgx-h100 --pp 2 --dp 2 --json").out;
  v1::SimulateResult result;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(printed, &result).ok());
  ASSERT_EQ(result.ranks_size(), 4);
  EXPECT_GT(result.ranks(3).compute_ns(), result.ranks(0).compute_ns());
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = options.preserve_proto_field_names = options.always_print_fields_with_no_presence = true;
  std::string expected;
  ASSERT_TRUE(google::protobuf::util::MessageToJsonString(result, &expected, options).ok());
  EXPECT_EQ(printed, expected);
}

TEST(TrainingCommands, CalibrateThenSimulateThenReport) {
  Sandbox box;
  box.Write("runs.csv", "model,gpus,tp,zero,global_batch,iteration_s\nllama3-8b,8,2,1,32,8\n");
  EXPECT_THAT(box.Orrery("calibrate runs runs.csv --cluster dgx-a100 --name ours"), Succeeds());
  const auto run = box.Json<v1::SimulateResult>(
      "simulate --model llama3-8b --calibration ours --gpus 8 --tp 2 --zero 1 --global-batch 32");
  EXPECT_NEAR(run.step_ms(), 8000, 160);
  EXPECT_THAT(box.Orrery("report 1 2 -o page.html --charts charts"), Succeeds());
  EXPECT_THAT(box.Read("page.html"), HasSubstr("tokens a second"));
  EXPECT_THAT(box.Read("charts/01-fit.svg"), HasSubstr("Measured against predicted"));
  EXPECT_THAT(box.Orrery("simulate --model Qwen/Qwen2.5-7B"), Exits(2, "pass its config.json"));
  EXPECT_THAT(box.Orrery("report 99"), Exits(2, "99"));
  EXPECT_THAT(box.Orrery("simulate --collective barrier --world 2 --tp 2"), Exits(2, "give --model"));
}

}  // namespace
}  // namespace orrery
