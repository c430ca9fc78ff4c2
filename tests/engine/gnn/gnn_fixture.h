#pragma once

#include <string>
#include <vector>

#include "engine/gnn/io/workspace.h"
#include "orrery/v1/gnn.pb.h"
#include "tests/support/arrays.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace orrery::gnn {

// Calls the engine's front doors on one graph at a time.
class GnnTest : public testing::Test {
 protected:
  GnnTest();

  static orrery::v1::InputFile Recorded(const std::string& name);
  orrery::v1::InputFile Write(const std::string& name, std::string_view bytes) const;

  // Starts `import` from these files' contents, or from the recorded graph.
  void UseGraph(std::string_view edges, std::string_view features);
  void UseRecordedGraph();

  // Bare weights, as a plain stack. `settings` is a GnnSettings in text format.
  void UseModel(const orrery::v1::InputFile& file, const std::string& settings = "");

  absl::StatusOr<orrery::v1::GnnImportResult> Import();

  // The rows, by position. It also fills in `result`, and first empties the workspace unless it `resumes`.
  absl::StatusOr<std::vector<float>> Infer(bool resumes = false);

  // Sets the budget to within 4 KiB of the least that the model runs in.
  void UseLeastMemory();

  TempFolder folder;
  const Path graph = folder.path() / "graph";
  Workspace workspace;
  orrery::v1::GnnImportRequest import;
  orrery::v1::GnnInferRequest infer;
  orrery::v1::GnnInferResult result;
};

}  // namespace orrery::gnn
