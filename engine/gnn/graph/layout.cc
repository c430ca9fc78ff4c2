#include "engine/gnn/graph/layout.h"

#include "base/status.h"
#include "engine/gnn/io/block_file.h"
#include "orrery/gnn/v1/records.pb.h"

namespace orrery::gnn {
namespace {

constexpr uint32_t kFormat = 2;
constexpr int64_t kFormat1RunAlignment = 64;

}  // namespace

absl::Status ReadHalo(int file, const Part& part, int64_t first, std::span<uint32_t> slots) {
  return ReadExactly(file, (part.first_halo_entry + first) * Bytes{sizeof(uint32_t)}, slots.data(),
                     static_cast<Bytes>(slots.size_bytes()), "the graph's halo file");
}

void Layout::Arrange() {
  nodes = slots = halo_rows = 0;
  for (Part& part : parts) {
    part.first_slot = slots;
    part.first_halo_entry = halo_rows;
    nodes += part.nodes;
    slots += part.slots();
    halo_rows += part.halo_rows;
  }
}

std::vector<Bytes> Layout::HaloOffsets(const RowFormat& format) const {
  std::vector<Bytes> offsets = {slots * format.row_bytes()};
  for (const Part& part : parts) {
    offsets.push_back(offsets.back() +
                      (format.has_halos ? RoundUp(part.halo_rows * format.row_bytes(), kBlockBytes) : 0));
  }
  return offsets;
}

absl::StatusOr<Layout> Layout::Load(const Path& folder) {
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(folder / kLayoutFile);
  if (IsShortage(bytes.status())) return bytes.status();
  v1::LayoutRecord record;
  if (!bytes.ok() || !record.ParseFromString(bytes->view()) || record.parts().empty()) {
    return absl::DataLossError(absl::StrCat((folder / kLayoutFile).native(), " is damaged; import the graph again"));
  }
  if (record.format() < 1 || record.format() > kFormat) {
    return absl::FailedPreconditionError(
        absl::StrCat("the graph has format ", record.format(), ", from a newer Orrery"));
  }
  Layout layout = {.features = static_cast<int>(record.features()),
                   .feature_precision = record.float16_features() ? Precision::kFloat16 : Precision::kFloat32,
                   .features_have_halos = !record.features_lack_halos(),
                   .edges = static_cast<int64_t>(record.edges()),
                   .cut_edges = static_cast<int64_t>(record.cut_edges()),
                   .classes = static_cast<int>(record.classes()),
                   .splits = {record.splits().begin(), record.splits().end()},
                   .unsigned_ids = record.unsigned_ids(),
                   .weighted = record.weighted()};
  if (record.has_text_id_seed()) layout.text_id_seed = record.text_id_seed();
  for (const v1::PartRecord& part : record.parts()) {
    int64_t rows = part.halo_rows();
    for (const uint32_t run : part.halo_from()) rows += RoundUp(run, kFormat1RunAlignment);
    layout.parts.push_back({part.nodes(), part.reads_all(), rows});
  }
  layout.Arrange();
  return layout;
}

absl::Status Layout::Save(Workspace& workspace, const Path& folder) const {
  v1::LayoutRecord record;
  record.set_format(kFormat);
  record.set_features(features);
  record.set_float16_features(feature_precision == Precision::kFloat16);
  record.set_features_lack_halos(!features_have_halos);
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
    stored.set_halo_rows(part.halo_rows);
  }
  const std::string bytes = record.SerializeAsString();
  return SaveBytes(workspace, folder / kLayoutFile, bytes.data(), std::ssize(bytes));
}

}  // namespace orrery::gnn
