#include "engine/training/runs_table.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/layout_text.h"
#include "engine/training/presets.h"
#include "engine/training/read_model.h"
#include "orrery/v1/planning.pb.h"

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
  RunReader(const TextTable& table, const v1::CalibrateRunsRequest& request, const Framework& framework,
            FileSource& files, Warnings& warnings)
      : table_(table), request_(request), framework_(framework), files_(files), warnings_(warnings) {}

  absl::Status Read(const TableRow& row, std::vector<MeasuredRun>& runs) {
    row_ = &row;
    v1::TrainingWorkload workload;
    RETURN_IF_ERROR(ReadShape(workload));
    RETURN_IF_ERROR(ReadLayout(*workload.mutable_layout()));
    ASSIGN_OR_RETURN(const Model model, At(table_.Place(row), ReadModel(workload, files_, warnings_)));
    MeasuredRun run{.line = row.line, .model = model};
    RETURN_IF_ERROR(ReadMemory(run));
    if (SameName(Text("outcome"), "failed")) {
      warnings_.Add(table_.Place(row), ": failed, and is left out");
      return absl::OkStatus();
    }
    bool timed = false;
    for (const TimeColumn& time : kTimeColumns) {
      if (Text(time.key).empty() || run.out_of_memory || (timed && time.recompute.empty())) continue;
      timed = true;
      ASSIGN_OR_RETURN(const double value, table_.Number(row, *table_.Column(time.key)));
      RETURN_IF_ERROR(At(Place(time.key), CheckRange(value, 1e3 / time.ns, 1e15 / time.ns).status()));
      v1::Layout given = workload.layout();
      if (!time.recompute.empty()) given.set_recompute(time.recompute);
      if (time.recompute == "selective" && !given.has_sequence_parallel()) given.set_sequence_parallel(true);
      if (given.recompute().empty()) warnings_.Add("runs that do not say 'recompute' are taken to have none");
      ASSIGN_OR_RETURN(run.layout, At(table_.Place(row), ResolveLayout(given, model, framework_)));
      run.step_ns = value * time.ns;
      runs.push_back(run);
    }
    if (timed) return absl::OkStatus();
    if (run.out_of_memory || run.memory_bytes > 0) {
      ASSIGN_OR_RETURN(run.layout, At(table_.Place(row), ResolveLayout(workload.layout(), model, framework_)));
      runs.push_back(std::move(run));
    } else {
      warnings_.Add(table_.Place(row), ": has no time, and is left out");
    }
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

  // What a run held when it ran out of memory is not what it needed.
  absl::Status ReadMemory(MeasuredRun& run) {
    constexpr std::string_view kOutcomes[] = {"ok", "oom", "failed"};
    if (!Text("outcome").empty()) {
      ASSIGN_OR_RETURN(const size_t outcome, At(Place("outcome"), FindName(Text("outcome"), kOutcomes)));
      run.out_of_memory = outcome == 1;
    }
    if (Text("memory_gib").empty() || run.out_of_memory) return absl::OkStatus();
    ASSIGN_OR_RETURN(const double gib, table_.Number(*row_, *table_.Column("memory_gib")));
    run.memory_bytes = gib * kGiB;
    return At(Place("memory_gib"), CheckRange(gib, 1e-3, 1e5).status());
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
      if (name.empty()) return BadInput(table_.Place(*row_), ": needs hidden, heads and layers, or a model");
      const auto config = std::ranges::find(request_.configs(), name, &v1::ReferencedFiles::path);
      if (config != request_.configs().end() && !config->files().empty()) {
        *workload.mutable_config() = config->files(0);
      } else {
        workload.set_preset(name);
      }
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
    using google::protobuf::FieldDescriptor;
    for (int i = 0; i < v1::Layout::descriptor()->field_count(); ++i) {
      const FieldDescriptor& field = *v1::Layout::descriptor()->field(i);
      const std::string_view key = field.name() == "world" ? "gpus" : field.name();
      std::string text(Text(key));
      if (text.empty()) continue;
      if (field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
        ASSIGN_OR_RETURN(const uint32_t count, Count(key, field.has_presence() || key == "lora_rank" ? 0 : 1));
        text = absl::StrCat(count);
      } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
        ASSIGN_OR_RETURN(const double number, table_.Number(*row_, *table_.Column(key)));
        text = ExactText(number);
      }
      RETURN_IF_ERROR(At(Place(key), SetField(field.name(), text, layout)));
    }
    if (layout.global_batch() == 0) return BadInput(table_.Place(*row_), ": needs a global_batch");
    if (const absl::StatusOr<bool> on = ParseSwitch(layout.recompute()); on.ok())
      layout.set_recompute(*on ? "full" : "none");
    const std::string_view sharding = Text("sharding");
    if (sharding.empty() || SameName(sharding, "no_shard")) return absl::OkStatus();
    layout.set_zero(SameName(sharding, "full_shard") ? 3 : 2);
    if (layout.zero() == 3 || SameName(sharding, "shard_grad_op")) return absl::OkStatus();
    return BadInput(Place("sharding"), ": ", Quoted(sharding), " is not FULL_SHARD, SHARD_GRAD_OP or NO_SHARD");
  }

  const TextTable& table_;
  const v1::CalibrateRunsRequest& request_;
  const Framework& framework_;
  FileSource& files_;
  Warnings& warnings_;
  const TableRow* row_ = nullptr;
  std::set<std::string> read_;
};

}  // namespace

absl::StatusOr<std::vector<MeasuredRun>> ReadRuns(const v1::CalibrateRunsRequest& request, const Framework& framework,
                                                  FileSource& files, Warnings& warnings) {
  const v1::InputFile& file = request.runs();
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

  RunReader reader(table, request, framework, files, warnings);
  std::vector<MeasuredRun> runs;
  for (const TableRow& row : table.rows()) RETURN_IF_ERROR(reader.Read(row, runs));
  if (std::ranges::none_of(runs, &MeasuredRun::step_ns)) return BadInput(file.name(), ": holds no run with a time");
  std::vector<std::string> unread = table.header();
  std::erase_if(unread, [&](const std::string& key) { return key.empty() || reader.WasRead(key); });
  if (!unread.empty()) warnings.Add(file.name(), ": these columns are not used: ", absl::StrJoin(unread, ", "));
  return runs;
}

}  // namespace orrery::training
