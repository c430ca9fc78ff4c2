#include "engine/gnn/graph/layout.h"

#include "base/status.h"
#include "engine/gnn/io/block_file.h"
#include "orrery/gnn/v1/records.pb.h"

namespace orrery::gnn {
namespace {
constexpr uint32_t kFormat = 1;
}

void Layout::Arrange() {
  nodes = slots = 0;
  for (Part& part : parts) {
    part.first_slot = slots;
    nodes += part.nodes;
    slots += part.slots();
  }
  rows = slots;
  for (Part& part : parts) {
    part.first_halo_row = rows;
    for (const uint32_t count : part.halo_from) rows += RoundUp(count, kHaloAlignment);
    part.halo_rows = rows - part.first_halo_row;
  }
}

absl::StatusOr<Layout> Layout::Load(const Path& folder) {
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(folder / kLayoutFile);
  if (IsShortage(bytes.status())) return bytes.status();
  v1::LayoutRecord record;
  if (!bytes.ok() || !record.ParseFromString(bytes->view()) || record.parts().empty()) {
    return absl::DataLossError(absl::StrCat((folder / kLayoutFile).native(), " is damaged; import the graph again"));
  }
  if (record.format() != kFormat) {
    return absl::FailedPreconditionError(
        absl::StrCat("the graph has format ", record.format(), ", from a newer Orrery"));
  }
  Layout layout = {.features = static_cast<int>(record.features()),
                   .edges = static_cast<int64_t>(record.edges()),
                   .cut_edges = static_cast<int64_t>(record.cut_edges()),
                   .classes = static_cast<int>(record.classes()),
                   .splits = {record.splits().begin(), record.splits().end()},
                   .unsigned_ids = record.unsigned_ids(),
                   .weighted = record.weighted()};
  if (record.has_text_id_seed()) layout.text_id_seed = record.text_id_seed();
  for (const v1::PartRecord& part : record.parts()) {
    layout.parts.push_back({part.nodes(), part.reads_all(), {part.halo_from().begin(), part.halo_from().end()}});
  }
  layout.Arrange();
  return layout;
}

absl::Status Layout::Save(Workspace& workspace, const Path& folder) const {
  v1::LayoutRecord record;
  record.set_format(kFormat);
  record.set_features(features);
  record.set_edges(edges);
  record.set_cut_edges(cut_edges);
  record.set_classes(classes);
  record.mutable_splits()->Assign(splits.begin(), splits.end());
  record.set_unsigned_ids(unsigned_ids);
  record.set_weighted(weighted);
  if (text_id_seed) record.set_text_id_seed(*text_id_seed);
  for (const Part& part : parts) {
    v1::PartRecord& stored = *record.add_parts();
    stored.set_nodes(part.nodes);
    stored.set_reads_all(part.reads_all);
    stored.mutable_halo_from()->Assign(part.halo_from.begin(), part.halo_from.end());
  }
  const std::string bytes = record.SerializeAsString();
  return SaveBytes(workspace, folder / kLayoutFile, bytes.data(), std::ssize(bytes));
}

}  // namespace orrery::gnn
