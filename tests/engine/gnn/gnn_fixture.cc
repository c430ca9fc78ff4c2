#include "tests/engine/gnn/gnn_fixture.h"

#include <map>

#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/import/import.h"
#include "engine/gnn/infer/infer.h"
#include "google/protobuf/text_format.h"

namespace orrery::gnn {
namespace {

orrery::v1::InputFile FileAt(const Path& path) {
  orrery::v1::InputFile file;
  file.set_name(path.filename());
  file.set_server_path(path);
  return file;
}

}  // namespace

GnnTest::GnnTest() : workspace{.folder = folder.path() / "work", .threads = 2} {
  EXPECT_THAT(MakeFolders(workspace.folder), IsOk());
}

orrery::v1::InputFile GnnTest::Recorded(const std::string& name) { return FileAt(GnnData(name)); }

orrery::v1::InputFile GnnTest::Write(const std::string& name, std::string_view bytes) const {
  EXPECT_THAT(WriteFile(folder.path() / name, bytes), IsOk());
  return FileAt(folder.path() / name);
}

void GnnTest::UseGraph(std::string_view edges, std::string_view features) {
  import.Clear();
  *import.mutable_edges() = Write("edges", edges);
  *import.mutable_features() = Write("x", features);
}

void GnnTest::UseRecordedGraph() {
  import.Clear();
  *import.mutable_edges() = Recorded("edges.npy");
  *import.mutable_features() = Recorded("x.npy");
}

void GnnTest::UseModel(const orrery::v1::InputFile& file, const std::string& settings) {
  infer.Clear();
  *infer.mutable_model()->mutable_file() = file;
  infer.mutable_model()->set_plain_stack(true);
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(settings, infer.mutable_model()->mutable_settings()));
}

absl::StatusOr<orrery::v1::GnnImportResult> GnnTest::Import() {
  RemoveTree(graph);
  return gnn::Import(import, graph, workspace);
}

absl::StatusOr<std::vector<float>> GnnTest::Infer(bool resumes) {
  if (!resumes) {
    RemoveTree(workspace.folder);
    RETURN_IF_ERROR(MakeFolders(workspace.folder));
  }
  std::map<uint32_t, std::vector<float>> by_slot;
  const Publisher keep = [&](uint32_t slot, std::span<const float> row) {
    EXPECT_TRUE(by_slot.empty() || slot > by_slot.rbegin()->first);
    by_slot[slot].assign(row.begin(), row.end());
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(result, gnn::Infer(infer, graph, workspace, keep));
  ASSIGN_OR_RETURN(const NodeIndex index, NodeIndex::Open(graph));
  EXPECT_EQ(by_slot.size(), index.nodes());
  std::vector<float> rows;
  for (int64_t position = 0; position < index.nodes(); ++position) {
    const std::vector<float>& row = by_slot[index.SlotAt(position)];
    rows.insert(rows.end(), row.begin(), row.end());
  }
  return rows;
}

void GnnTest::UseLeastMemory() {
  // Memory is checked before the disk, so with no disk a trial does no work.
  workspace.disk_space = [](const Path&) { return DiskSpace(); };
  Bytes refused = 0;
  Bytes accepted = kGiB;
  while (accepted - refused > 4 * kKiB) {
    workspace.memory = (refused + accepted) / 2;
    (absl::IsInvalidArgument(Infer().status()) ? refused : accepted) = workspace.memory;
  }
  workspace.memory = accepted;
  workspace.disk_space = DiskSpaceAt;
}

}  // namespace orrery::gnn
