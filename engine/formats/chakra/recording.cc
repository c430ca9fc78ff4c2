#include "engine/formats/chakra/recording.h"

#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/v1/input.pb.h"

namespace orrery::cluster {
namespace {

size_t HashOf(const Graph& graph) {
  size_t hash = 0;
  for (const Op& op : graph.ops()) hash = absl::HashOf(hash, op.id, op.duration, op.bytes, op.name, op.tag);
  return hash;
}

class RecordingReader {
 public:
  RecordingReader(const ChakraOptions& options, FileSource& files) : options_(options), files_(files) {}

  absl::Status Add(const v1::InputFile& file) {
    ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> content, files_.Open(file));
    const size_t hash = absl::HashOf(content->bytes());
    if (const auto seen = files_by_hash_.find(hash); seen != files_by_hash_.end()) {
      ASSIGN_OR_RETURN(const std::unique_ptr<FileContent> earlier, files_.Open(*seen->second.file));
      if (earlier->bytes() == content->bytes()) {
        Append(file, recording_.ranks[seen->second.rank], seen->second.notes);
        return absl::OkStatus();
      }
    }
    ASSIGN_OR_RETURN(ChakraTrace trace, ReadChakra(file.name(), content->bytes(), options_));
    RETURN_IF_ERROR(Merge(trace.defined_groups));
    ASSIGN_OR_RETURN(const uint32_t graph, Share(std::move(trace.graph)));
    files_by_hash_[hash] = {&file, recording_.ranks.size(), trace.notes};
    Append(file, {.graph = graph, .roles = std::move(trace.roles)}, trace.notes);
    return absl::OkStatus();
  }

  Recording Finish(Warnings& warnings) {
    if (control_faults_ > 0) {
      warnings.Add(first_control_fault_, ", so they are all ignored and only data_deps count",
                   control_faults_ > 1 ? "; likewise in " + Counted(control_faults_ - 1, "other file") : "");
    }
    if (sizeless_host_calls_ > 0) {
      warnings.Add(Counted(sizeless_host_calls_, "communication node"),
                   " on the CPU without a comm_size: counted as CPU work that sends nothing");
    }
    return std::move(recording_);
  }

 private:
  struct SeenFile {
    const v1::InputFile* file;
    size_t rank;
    TraceNotes notes;
  };

  void Append(const v1::InputFile& file, RecordedRank rank, const TraceNotes& notes) {
    rank.file = file.name();
    rank.timed_by_cycles = notes.timed_by_cycles;
    recording_.ranks.push_back(std::move(rank));
    sizeless_host_calls_ += notes.sizeless_host_calls;
    if (!notes.control_fault.empty() && control_faults_++ == 0) {
      first_control_fault_ = absl::StrCat(file.name(), ": the ctrl_deps ", notes.control_fault);
    }
  }

  absl::Status Merge(const GroupDefinitions& groups) {
    for (const auto& [name, definition] : groups) {
      const GroupDefinition& first = recording_.defined_groups.try_emplace(name, definition).first->second;
      if (first.members != definition.members) {
        return BadInput(first.source, " and ", definition.source, " give group ", Quoted(name), " different ranks");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> Share(Graph graph) {
    const size_t hash = HashOf(graph);
    const auto seen = graphs_by_hash_.find(hash);
    if (seen != graphs_by_hash_.end() && recording_.graphs[seen->second].SameWork(graph)) return seen->second;
    nodes_ += graph.ops().size();
    if (nodes_ > kMostTraceNodes) {
      return OverLimit(graph.source(), ": the distinct traces of a workload may hold at most ", kMostTraceNodes,
                       " nodes in all; give fewer ranks and expand them with `virtual_world`");
    }
    recording_.graphs.push_back(std::move(graph));
    return graphs_by_hash_[hash] = recording_.graphs.size() - 1;
  }

  const ChakraOptions& options_;
  FileSource& files_;
  Recording recording_;
  absl::flat_hash_map<size_t, SeenFile> files_by_hash_;
  absl::flat_hash_map<size_t, uint32_t> graphs_by_hash_;
  size_t nodes_ = 0;
  uint64_t sizeless_host_calls_ = 0;
  uint64_t control_faults_ = 0;
  std::string first_control_fault_;
};

}  // namespace

absl::StatusOr<Recording> ReadRecording(std::span<const v1::InputFile* const> files, const ChakraOptions& options,
                                        const JobContext& context, Warnings& warnings) {
  RecordingReader reader(options, context.files);
  for (size_t i = 0; i < files.size(); ++i) {
    if (context.stop.stop_requested()) return absl::CancelledError("cancelled");
    context.progress("reading traces", static_cast<double>(i) / static_cast<double>(files.size()));
    RETURN_IF_ERROR(reader.Add(*files[i]));
  }
  return reader.Finish(warnings);
}

}  // namespace orrery::cluster
