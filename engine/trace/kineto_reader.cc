#include "engine/trace/kineto_reader.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/text.h"
#include "base/trace_kinds.h"
#include "engine/trace/collector.h"
#include "engine/trace/communications.h"
#include "engine/trace/processes.h"
#include "engine/trace/text_window.h"

namespace orrery::trace {
namespace {

using Mode = JsonScanner::Mode;

// Calls `visit(key, value)` for each member of an object that has been scanned before.
template <typename Visit>
void ForEachMember(std::string_view object, Visit visit) {
  JsonScanner scanner(object, Mode::kStrict);
  scanner.Object([&](std::string_view key) {
    std::string_view value;
    if (!scanner.Value(value)) return false;
    visit(key, value);
    return true;
  });
}

template <typename Visit>
void ForEachItem(std::string_view array, Visit visit) {
  JsonScanner(array, Mode::kStrict).Array(visit);
}

class Reader {
 public:
  // `take` is given each event, and returns how many are kept so far.
  Reader(const FileContent& content, const ReadOptions& options, absl::FunctionRef<size_t(const Event&)> take)
      : window_(content), options_(options), take_(take) {}

  // False for a file of another kind.
  absl::StatusOr<bool> Read() {
    RETURN_IF_ERROR(window_.Extend().status());
    head_ = window_.text().substr(0, 4 * kKiB);
    if (window_.text().starts_with("\xff\xfe") || window_.text().starts_with("\xfe\xff")) {
      return BadInput("is UTF-16, but the profiler writes UTF-8; copy the file again without converting it");
    }
    if (window_.text().starts_with("\xef\xbb\xbf")) window_.ConsumeUpTo(window_.text().data() + 3);
    const char first = JsonScanner(window_.text(), Mode::kStrict).Peek();
    if (first == '\0')
      return BadInput("is empty; the job probably ended before the profiler wrote it, so record it again");
    if (first == '[') return ReadBareList();
    if (first != '{') return false;
    RETURN_IF_ERROR(Scan([](JsonScanner& scanner) { return scanner.Take('{'); }));
    while (true) {
      std::string key;
      bool closed = false;
      RETURN_IF_ERROR(Scan([&](JsonScanner& scanner) {
        scanner.Take(',');
        std::string_view text;
        closed = scanner.Take('}');
        if (!closed && !scanner.Key(text)) return false;
        key = text;
        return true;
      }));
      if (closed) return has_events_;
      if (key == "nodes" && !has_events_) return false;  // an execution trace, which can be very large
      RETURN_IF_ERROR(key == "traceEvents" ? ReadEvents() : ReadHeaderValue(key));
    }
  }

  // A trace without events, which has what the keys beside them say.
  const Trace& header() const { return header_; }
  const std::string& head() const { return head_; }
  uint64_t repairs() const { return repairs_; }
  uint64_t first_repair() const { return first_repair_; }

 private:
  // Runs `parse` on the unread text, again with more text if it runs out, and forgivingly if it fails.
  template <typename Parse>
  absl::Status Scan(Parse parse) {
    while (true) {
      JsonScanner strict(window_.text(), Mode::kStrict);
      if (parse(strict)) return Accept(strict);
      JsonScanner forgiving(window_.text(), Mode::kForgiving);
      if (!strict.ran_out() && parse(forgiving)) return Accept(forgiving);
      if (!strict.ran_out() && !forgiving.ran_out()) return Damaged(strict.position());
      if (std::ssize(window_.text()) > kLargestEvent) {
        return OverLimit("the value at byte ", window_.offset(), " is longer than the limit of ",
                         FormatBytes(kLargestEvent));
      }
      ASSIGN_OR_RETURN(const bool more, window_.Extend());
      if (!more) return CutShort();
      if (options_.stop.stop_requested()) return absl::CancelledError("cancelled");
      if (kept_ > kMostKeptEvents) {
        return OverLimit("holds more than ", kMostKeptEvents, " kernels, calls and operators; record fewer steps");
      }
      options_.progress(window_.fraction_read());
    }
  }

  absl::Status Accept(const JsonScanner& scanner) {
    if (scanner.repaired() && repairs_++ == 0) first_repair_ = window_.offset();
    window_.ConsumeUpTo(scanner.position());
    return absl::OkStatus();
  }

  absl::Status Damaged(const char* position) const {
    const std::string_view text = window_.text();
    return BadInput("byte ", window_.OffsetOf(position), ": is not JSON at ",
                    Quoted(text.substr(position - text.data(), 40)), ", after ", Counted(events_, "event"),
                    "; copy or record the trace again");
  }

  absl::Status CutShort() const {
    return BadInput("is cut short after ", Counted(events_, "event"),
                    ", as when a job is killed while the profiler writes or a copy is incomplete; record it again ",
                    "and let the profiler finish");
  }

  absl::Status ReadEvents() {
    has_events_ = true;
    RETURN_IF_ERROR(Scan([](JsonScanner& scanner) { return scanner.Take('['); }));
    Event event;
    bool closed = false;
    while (true) {
      RETURN_IF_ERROR(Scan([&](JsonScanner& scanner) {
        while (scanner.Take(',')) continue;
        closed = scanner.Take(']');
        if (closed) return true;
        // What follows shows whether a quote in a name has made the event seem to end early.
        return ReadEvent(scanner, event) && (scanner.Peek() == ',' || scanner.Peek() == ']');
      }));
      if (closed) return absl::OkStatus();
      ++events_;
      kept_ = take_(event);
    }
  }

  // Chrome's format also allows just the list of events.
  absl::StatusOr<bool> ReadBareList() {
    JsonScanner scanner(window_.text(), Mode::kStrict);
    Event event;
    if (!scanner.Take('[') || !ReadEvent(scanner, event) || event.phase.empty()) return false;
    RETURN_IF_ERROR(ReadEvents());
    return has_events_;
  }

  absl::Status ReadHeaderValue(std::string_view key) {
    std::string_view value;
    RETURN_IF_ERROR(Scan([&](JsonScanner& scanner) {
      return scanner.Value(value) && (scanner.Peek() == ',' || scanner.Peek() == '}');
    }));
    if (key == "distributedInfo") return ReadDistributedInfo(value);
    if (key == "baseTimeNanoseconds") header_.base = std::max<Nanos>(ParseInteger(value).value_or(0), 0);
    if (key != "deviceProperties") return absl::OkStatus();
    ForEachItem(value, [&](std::string_view device) {
      ForEachMember(device, [&](std::string_view name, std::string_view text) {
        if (name == "name" && header_.device.empty()) header_.device = Unescape(text);
      });
    });
    return absl::OkStatus();
  }

  absl::Status ReadDistributedInfo(std::string_view info) {
    int64_t rank = -1;
    int64_t world = 0;
    ForEachMember(info, [&](std::string_view key, std::string_view value) {
      if (key == "rank") rank = ParseInteger(value).value_or(-1);
      if (key == "world_size") world = std::max<int64_t>(ParseInteger(value).value_or(0), 0);
      if (key == "backend") header_.backend = Unescape(value);
      if (key == "pg_config") ForEachItem(value, [&](std::string_view group) { ReadGroup(group); });
    });
    if (std::max(rank + 1, world) > cluster::kLargestWorld) {
      return OverLimit("distributedInfo: more ranks than the limit of ", cluster::kLargestWorld);
    }
    if (world > 0 && rank >= world) return BadInput("distributedInfo: rank ", rank, " is not in a world of ", world);
    if (rank >= 0) header_.rank = rank;
    header_.world = world;
    return absl::OkStatus();
  }

  void ReadGroup(std::string_view group) {
    std::string name;
    ListedGroup listed;
    ForEachMember(group, [&](std::string_view key, std::string_view value) {
      if (key == "pg_name") name = Unescape(value);
      if (key == "pg_desc") listed.description = Unescape(value);
      if (key == "ranks") listed.members = ParseRankList(value);
    });
    header_.groups[name] = std::move(listed);
  }

  TextWindow window_;
  const ReadOptions& options_;
  absl::FunctionRef<size_t(const Event&)> take_;
  Trace header_;
  std::string head_;
  bool has_events_ = false;
  uint64_t events_ = 0;
  size_t kept_ = 0;
  uint64_t repairs_ = 0;
  uint64_t first_repair_ = 0;
};

// One rank's trace while its events come in.
struct RankEvents {
  Trace Finish(std::string_view file, const Trace& header) && {
    collector.Finish();
    trace.file = file;
    trace.rank = header.rank;
    trace.world = header.world;
    trace.device = header.device;
    trace.backend = header.backend;
    trace.base = header.base;
    trace.groups = header.groups;
    trace.communications = FindCommunications(trace);
    return std::move(trace);
  }

  Trace trace;
  Collector collector{trace};
};

absl::StatusOr<std::vector<Trace>> ReadMerged(std::string_view file, const FileContent& content,
                                              const ReadOptions& options, const Processes& processes,
                                              const std::vector<Rank>& ranks) {
  std::map<Rank, RankEvents> parts;
  for (const Rank rank : ranks) parts[rank];
  const auto take = [&](const Event& event) -> size_t {
    const auto part = parts.find(processes.RankOf(event).value_or(kNone));
    if (part == parts.end()) return 0;
    part->second.collector.Add(event);
    return part->second.collector.kept();
  };
  Reader reader(content, options, take);
  RETURN_IF_ERROR(reader.Read().status());
  std::vector<Trace> traces;
  traces.reserve(parts.size());
  for (auto& [rank, part] : parts) traces.emplace_back(std::move(part).Finish(file, reader.header())).rank = rank;
  return traces;
}

}  // namespace

absl::StatusOr<std::vector<Trace>> ReadKineto(std::string_view file, const FileContent& content,
                                              const ReadOptions& options, Warnings& warnings) {
  std::optional<RankEvents> whole(std::in_place);
  Processes processes;
  const auto take = [&](const Event& event) {
    processes.See(event);
    whole->collector.Add(event);
    return whole->collector.kept();
  };
  Reader reader(content, options, take);
  const absl::StatusOr<bool> is_trace = At(file, reader.Read());
  std::vector<Trace> traces;
  if (is_trace.value_or(false)) {
    ASSIGN_OR_RETURN(const std::vector<Rank> ranks, At(file, processes.Settle()));
    if (ranks.empty()) {
      traces.push_back(std::move(*whole).Finish(file, reader.header()));
    } else {
      whole.reset();
      ASSIGN_OR_RETURN(traces, At(file, ReadMerged(file, content, options, processes, ranks)));
    }
  }
  if (std::ranges::none_of(traces, &Trace::has_work)) RETURN_IF_ERROR(RefuseOtherProfile(file, reader.head()));
  RETURN_IF_ERROR(is_trace.status());
  if (reader.repairs() > 0) {
    warnings.Add(file, ": is not valid JSON, with unescaped quotes, backslashes or stray bytes in ",
                 Counted(reader.repairs(), "place"), " (the first near byte ", reader.first_repair(),
                 "); it was read all the same");
  }
  return traces;
}

}  // namespace orrery::trace
