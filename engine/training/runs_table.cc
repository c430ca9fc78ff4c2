#include "engine/training/runs_table.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/presets.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

constexpr size_t kMostRuns = 20'000;

struct TimeColumn {
  std::string_view key;
  double ns;
  std::string_view recompute;  // that the heading implies
};

constexpr TimeColumn kTimeColumns[] = {{"iteration_ms", 1e6, ""},
                                       {"iteration_s", 1e9, ""},
                                       {"derived_iteration_s", 1e9, ""},
                                       {"full_iteration_s", 1e9, "full"},
                                       {"selective_iteration_s", 1e9, "selective"}};

// A row of units below the header must not contradict it.
absl::Status CheckUnits(const TextTable& table, const TableRow& row) {
  for (const TimeColumn& time : kTimeColumns) {
    const std::optional<size_t> column = table.Column(time.key);
    if (column && TimeUnitOf(row.cell(*column)).value_or(time.ns) != time.ns)
      return BadInput(table.Place(row), ": the unit ", Quoted(row.cell(*column)), " is not that of ", time.key);
  }
  return absl::OkStatus();
}

class RunReader {
 public:
  RunReader(const TextTable& table, FileSource& files, Warnings& warnings)
      : table_(table), files_(files), warnings_(warnings) {}

  absl::Status Read(const TableRow& row, std::vector<MeasuredRun>& runs) {
    row_ = &row;
    v1::TrainingWorkload workload;
    RETURN_IF_ERROR(ReadShape(workload));
    RETURN_IF_ERROR(ReadLayout(*workload.mutable_layout()));
    ASSIGN_OR_RETURN(const Model model, At(table_.Place(row), ReadModel(workload, files_, warnings_)));
    bool timed = false;
    for (const TimeColumn& time : kTimeColumns) {
      if (Text(time.key).empty() || (timed && time.recompute.empty())) continue;
      timed = true;
      ASSIGN_OR_RETURN(const double value, table_.Number(row, *table_.Column(time.key)));
      RETURN_IF_ERROR(At(Place(time.key), CheckRange(value, 1e3 / time.ns, 1e15 / time.ns).status()));
      v1::Layout given = workload.layout();
      if (!time.recompute.empty()) given.set_recompute(time.recompute);
      if (time.recompute == "selective" && !given.has_sequence_parallel()) given.set_sequence_parallel(true);
      if (given.recompute().empty()) warnings_.Add("runs that do not say `recompute` are taken to have none");
      ASSIGN_OR_RETURN(const Layout layout, At(table_.Place(row), ResolveLayout(given, model)));
      runs.push_back({row.line, model, layout, value * time.ns});
    }
    if (!timed) warnings_.Add(table_.Place(row), ": has no time, and is left out");
    return absl::OkStatus();
  }

  bool WasRead(const std::string& key) const { return read_.contains(key); }

 private:
  std::string Place(std::string_view key) const { return absl::StrCat(table_.Place(*row_), ": ", key); }

  std::string_view Text(std::string_view key) {
    read_.emplace(key);
    const std::optional<size_t> column = table_.Column(key);
    return column ? row_->cell(*column) : std::string_view();
  }

  // 0 for an empty cell.
  absl::StatusOr<uint32_t> Count(std::string_view key, double least = 1) {
    if (Text(key).empty()) return 0U;
    ASSIGN_OR_RETURN(const int64_t count, table_.Integer(*row_, *table_.Column(key)));
    RETURN_IF_ERROR(At(Place(key), CheckRange(static_cast<double>(count), least, 1 << 30).status()));
    return static_cast<uint32_t>(count);
  }

  absl::Status ReadShape(v1::TrainingWorkload& workload) {
    std::vector<std::string> dimensions;
    for (const std::string_view key :
         {"hidden", "heads", "layers", "vocab", "kv_heads", "head_size", "ffn", "experts", "active_experts"}) {
      ASSIGN_OR_RETURN(const uint32_t count, Count(key));
      if (count > 0) dimensions.push_back(absl::StrCat(key, "=", count));
    }
    ASSIGN_OR_RETURN(const uint32_t sequence, Count("seq_len"));
    workload.set_sequence_length(sequence);
    workload.set_attention(Text("attention"));
    const std::string_view name = Text("model");
    if (dimensions.empty()) {
      if (name.empty()) return BadInput(table_.Place(*row_), ": needs hidden, heads and layers, or a built-in model");
      workload.set_preset(name);
      return absl::OkStatus();
    }
    if (Text("style").empty() && FindPreset("models", name).ok()) {
      warnings_.Add("runs of ", Quoted(name), " also give dimensions, so they are GPTs of those, not that preset");
    }
    if (sequence > 0) dimensions.push_back(absl::StrCat("seq=", sequence));
    if (!Text("style").empty()) dimensions.push_back(absl::StrCat("style=", Text("style")));
    workload.set_dimensions(absl::StrJoin(dimensions, ","));
    return At(table_.Place(*row_), ParseDimensions(workload.dimensions()).status());
  }

  absl::Status ReadLayout(v1::Layout& layout) {
    using Set = void (v1::Layout::*)(uint32_t);
    const std::pair<std::string_view, Set> counts[] = {{"gpus", &v1::Layout::set_world},
                                                       {"tp", &v1::Layout::set_tp},
                                                       {"cp", &v1::Layout::set_cp},
                                                       {"dp", &v1::Layout::set_dp},
                                                       {"pp", &v1::Layout::set_pp},
                                                       {"ep", &v1::Layout::set_ep},
                                                       {"global_batch", &v1::Layout::set_global_batch},
                                                       {"micro_batch", &v1::Layout::set_micro_batch},
                                                       {"interleave", &v1::Layout::set_interleave}};
    for (const auto& [key, set] : counts) {
      ASSIGN_OR_RETURN(const uint32_t count, Count(key));
      (layout.*set)(count);
    }
    if (layout.global_batch() == 0) return BadInput(table_.Place(*row_), ": needs a global_batch");
    layout.set_schedule(Text("schedule"));
    const absl::StatusOr<bool> recomputes = ParseSwitch(Text("recompute"));
    layout.set_recompute(!recomputes.ok() ? Text("recompute") : *recomputes ? "full" : "none");
    for (const auto& [key, set] : {std::pair("sequence_parallel", &v1::Layout::set_sequence_parallel),
                                   std::pair("overlap", &v1::Layout::set_overlap)}) {
      if (Text(key).empty()) continue;
      ASSIGN_OR_RETURN(const bool on, At(Place(key), ParseSwitch(Text(key))));
      (layout.*set)(on);
    }
    ASSIGN_OR_RETURN(const uint32_t zero, Count("zero", 0));
    layout.set_zero(zero);
    const std::string_view sharding = Text("sharding");
    if (sharding.empty() || SameName(sharding, "no_shard")) return absl::OkStatus();
    layout.set_zero(SameName(sharding, "full_shard") ? 3 : 2);
    if (layout.zero() == 3 || SameName(sharding, "shard_grad_op")) return absl::OkStatus();
    return BadInput(Place("sharding"), ": ", Quoted(sharding), " is not FULL_SHARD, SHARD_GRAD_OP or NO_SHARD");
  }

  const TextTable& table_;
  FileSource& files_;
  Warnings& warnings_;
  const TableRow* row_ = nullptr;
  std::set<std::string> read_;
};

}  // namespace

absl::StatusOr<std::vector<MeasuredRun>> ReadRuns(const v1::InputFile& file, FileSource& files, Warnings& warnings) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, file));
  ASSIGN_OR_RETURN(TextTable table, TextTable::Parse(file.name(), text));
  std::vector<std::string_view> time_keys;
  for (const TimeColumn& time : kTimeColumns) time_keys.push_back(time.key);
  RETURN_IF_ERROR(table.TakeHeader(time_keys));
  std::vector<size_t> time_columns;
  for (const std::string_view key : time_keys) {
    if (const std::optional<size_t> column = table.Column(key)) time_columns.push_back(*column);
  }
  if (!table.rows().empty() && std::ranges::none_of(table.rows()[0].cells, TextTable::IsNumber)) {
    RETURN_IF_ERROR(CheckUnits(table, table.rows()[0]));
    table.SkipRows(1);
  }
  warnings.AddAll(table.DropTotalsAndCutRow(time_columns));
  if (table.rows().size() > kMostRuns) return OverLimit(file.name(), ": a table may hold at most ", kMostRuns, " runs");

  RunReader reader(table, files, warnings);
  std::vector<MeasuredRun> runs;
  for (const TableRow& row : table.rows()) RETURN_IF_ERROR(reader.Read(row, runs));
  if (runs.empty()) return BadInput(file.name(), ": holds no run with a time");
  std::vector<std::string> unread = table.header();
  std::erase_if(unread, [&](const std::string& key) { return key.empty() || reader.WasRead(key); });
  if (!unread.empty()) warnings.Add(file.name(), ": these columns are not used: ", absl::StrJoin(unread, ", "));
  return runs;
}

}  // namespace orrery::training
