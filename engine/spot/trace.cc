#include "engine/spot/trace.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/input/text_table.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"
#include "engine/spot/trace_header.h"
#include "engine/spot/trial/limits.h"

namespace orrery::spot {
namespace {

using Kind = MarketEvent::Kind;

absl::Status CheckSize(int64_t live, size_t events) {
  if (live > kMostInstances) return OverLimit("a trace may hold at most ", kMostInstances, " instances at once");
  if (events > kMostTraceEvents) return OverLimit("a trace may hold at most ", kMostTraceEvents, " events");
  return absl::OkStatus();
}

// Turns counts into events: a rise adds instances, and a fall removes the newest.
class CountedTrace {
 public:
  absl::Status SetCount(Nanos time, int64_t count) {
    if (count < 0) return BadInput("the count ", count, " is negative");
    RETURN_IF_ERROR(CheckSize(count, trace_.events.size()));
    for (; std::ssize(live_) > count; live_.pop_back()) trace_.events.push_back({time, Kind::kRemove, live_.back()});
    while (std::ssize(live_) < count)
      trace_.events.push_back({time, Kind::kAdd, live_.emplace_back(trace_.instances++)});
    trace_.peak = std::max(trace_.peak, static_cast<int>(count));
    return absl::OkStatus();
  }

  void SetPrice(Nanos time, double price) {
    if (!trace_.prices.empty() && trace_.prices.back() == price) return;
    trace_.events.push_back({time, Kind::kPrice, static_cast<int32_t>(trace_.prices.size())});
    trace_.prices.push_back(price);
  }

  Trace Finish(Nanos length) && {
    trace_.length = length;
    trace_.counted = true;
    trace_.loops = !trace_.events.empty() && trace_.events.back().time > 0;
    return std::move(trace_);
  }

 private:
  Trace trace_;
  std::vector<InstanceId> live_;
};

absl::StatusOr<Trace> ReadSkyPilot(std::string_view name, std::string_view text) {
  constexpr int64_t kLargestNumber = 1'000'000'000;
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(name, text));
  const Value* metadata = root.Find("metadata");
  const Value* gap_seconds = metadata != nullptr ? metadata->Find("gap_seconds") : nullptr;
  const Value* data = root.Find("data");
  if (gap_seconds == nullptr || data == nullptr || data->kind != Value::Kind::kList) {
    return BadInput(name, ": a SkyPilot trace needs metadata.gap_seconds, and a list of counts under \"data\"");
  }
  ASSIGN_OR_RETURN(const double gap_s,
                   At(gap_seconds->Place(name), ParseNumber(gap_seconds->text, 0.001, kLargestNumber)));
  const std::span<const Value> counts = data->items;
  if (counts.empty()) return BadInput(name, ": the trace is empty: \"data\" holds no counts");
  if (gap_s * static_cast<double>(counts.size()) > ToSeconds(kLongestRun)) {
    return OverLimit(name, ": a trace may last at most 10 years");
  }
  const Value* price_list = root.Find("prices");
  const std::span<const Value> prices = price_list != nullptr ? price_list->AsList() : std::span<const Value>();
  if (!prices.empty() && prices.size() != counts.size()) {
    return BadInput(name, ": \"data\" has ", counts.size(), " ticks, but \"prices\" has ", prices.size());
  }
  const Nanos gap = FromMillis(1000 * gap_s);
  CountedTrace trace;
  for (int64_t tick = 0; tick < std::ssize(counts); ++tick) {
    const auto at = [&](std::string_view list, const Value& item, const absl::Status& status) {
      return At(absl::StrCat(item.Place(name), ": ", list, "[", tick, "]"), status);
    };
    if (!prices.empty()) {
      const absl::StatusOr<double> price = ParseNumber(prices[tick].text, 0, kLargestNumber);
      if (!price.ok()) return at("prices", prices[tick], price.status());
      trace.SetPrice(tick * gap, *price);
    }
    const absl::StatusOr<int64_t> count = ParseWhole(counts[tick].text, 0, kLargestNumber);
    const absl::Status status = count.ok() ? trace.SetCount(tick * gap, *count) : count.status();
    if (!status.ok()) return at("data", counts[tick], status);
  }
  return std::move(trace).Finish(std::ssize(counts) * gap);
}

// All cells but the last make up the time. The year must come first, as other orders are ambiguous.
std::optional<absl::Time> TimeOf(const TableRow& row) {
  std::string text = absl::StrJoin(row.cells.begin(), row.cells.end() - 1, " ");
  if (text.size() < 10 || !std::all_of(text.begin(), text.begin() + 4, absl::ascii_isdigit)) return std::nullopt;
  std::ranges::replace(text, '/', '-');
  absl::AsciiStrToUpper(&text);
  std::ranges::replace(text, 'T', ' ');
  for (const char* format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S %Ez", "%Y-%m-%d %H:%M"}) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr)) return time;
  }
  return std::nullopt;
}

absl::StatusOr<Trace> ReadCountLog(const TextTable& table, std::span<const TableRow> rows, Warnings& warnings) {
  const absl::Time start = *TimeOf(rows[0]);
  Nanos latest = 0;
  const TableRow* first_late = nullptr;
  CountedTrace trace;
  for (const TableRow& row : rows) {
    const std::optional<absl::Time> stamp = TimeOf(row);
    if (!stamp || row.cells.size() != rows[0].cells.size()) {
      return BadInput(table.Place(row), ": expected 'YYYY-MM-DD, HH:MM:SS, count', not ",
                      Quoted(absl::StrJoin(row.cells, ", ")));
    }
    const Nanos time = absl::ToInt64Nanoseconds(*stamp - start);
    if (time > kLongestRun) return OverLimit(table.Place(row), ": a trace may last at most 10 years");
    if (time < latest && first_late == nullptr) first_late = &row;
    latest = std::max(latest, time);
    ASSIGN_OR_RETURN(const int64_t count, table.Integer(row, row.cells.size() - 1));
    if (const absl::Status status = trace.SetCount(latest, count); !status.ok()) return At(table.Place(row), status);
  }
  if (first_late != nullptr) {
    warnings.Add(table.Place(*first_late),
                 ": the time goes back; such rows keep their place and take the latest time seen");
  }
  return std::move(trace).Finish(latest);
}

std::optional<Kind> KindOf(const TableRow& row) {
  if (absl::EqualsIgnoreCase(row.cell(1), "add")) return Kind::kAdd;
  if (absl::EqualsIgnoreCase(row.cell(1), "remove")) return Kind::kRemove;
  return std::nullopt;
}

// The events in time order, each with its row's index as the subject.
absl::StatusOr<std::vector<MarketEvent>> ReadEventRows(const TextTable& table, std::span<const TableRow> rows,
                                                       std::optional<double> unit_ns, Warnings& warnings) {
  std::vector<MarketEvent> events;
  for (const TableRow& row : rows) {
    const std::optional<Kind> kind = KindOf(row);
    if (!kind || row.cell(2).empty()) {
      return BadInput(table.Place(row),
                      ": expected 'milliseconds,add|remove,name' or 'YYYY-MM-DD, HH:MM:SS, count', not ",
                      Quoted(absl::StrJoin(row.cells, ",")));
    }
    // Milliseconds are whole, so a fraction under no heading shows that the times are something else.
    if (!unit_ns) RETURN_IF_ERROR(table.Integer(row, 0).status());
    ASSIGN_OR_RETURN(const double count, table.Number(row, 0));
    const double unit = unit_ns.value_or(kMillisecond);
    if (count < 0 || count * unit > kLongestRun) {
      return BadInput(table.Place(row), ": the time ", Quoted(row.cell(0)),
                      " is not from 0 to 10 years; times count from the start ", "of the trace, in units of ",
                      FormatNanos(unit));
    }
    // A double cannot hold the nanoseconds of years.
    const Nanos time = std::llround(static_cast<long double>(count) * unit);
    events.push_back({time, *kind, static_cast<int32_t>(events.size())});
  }
  if (const auto late = std::ranges::is_sorted_until(events, {}, &MarketEvent::time); late != events.end()) {
    warnings.Add(table.Place(rows[late->subject]), ": the time goes back; the rows were sorted by time");
    std::ranges::stable_sort(events, {}, &MarketEvent::time);
  }
  return events;
}

absl::StatusOr<Trace> ReadEvents(const TextTable& table, std::span<const TableRow> rows, std::optional<double> unit_ns,
                                 Warnings& warnings) {
  struct Live {
    InstanceId id;
    int line;
  };
  Trace trace;
  ASSIGN_OR_RETURN(trace.events, ReadEventRows(table, rows, unit_ns, warnings));
  trace.length = trace.events.back().time;
  absl::flat_hash_map<std::string_view, Live> live;
  for (MarketEvent& event : trace.events) {
    const TableRow& row = rows[event.subject];
    const std::string_view name = row.cell(2);
    const auto found = live.find(name);
    if (event.kind == Kind::kAdd) {
      if (found != live.end()) {
        return BadInput(table.Place(row), ": adds ", Quoted(name), ", which line ", found->second.line,
                        " added and nothing has removed");
      }
      event.subject = trace.instances++;
      live[name] = {event.subject, row.line};
      trace.peak = std::max(trace.peak, static_cast<int>(live.size()));
    } else {
      if (found == live.end()) {
        return BadInput(table.Place(row), ": removes ", Quoted(name), ", which is not live at ",
                        event.time / kMillisecond, " ms");
      }
      event.subject = found->second.id;
      live.erase(found);
      trace.loops = trace.length > 0;
    }
    if (const absl::Status status = CheckSize(trace.peak, rows.size()); !status.ok())
      return At(table.Place(row), status);
  }
  return trace;
}

}  // namespace

absl::StatusOr<Trace> ReadTrace(std::string_view name, std::string_view text, Warnings& warnings) {
  const std::string_view content = absl::StripAsciiWhitespace(text);
  // A title may start with a bracket too, but a JSON list ends with one.
  if (content.starts_with('{') || (content.starts_with('[') && content.ends_with(']'))) return ReadSkyPilot(name, text);
  if (std::ranges::count(content, '\n') > 2 * kMostTraceEvents) return At(name, CheckSize(0, kMostTraceEvents + 1));
  ASSIGN_OR_RETURN(TextTable table, TextTable::Parse(name, text));
  // Titles and a header may come first. Anything that might be a mistyped row is left in, to be reported.
  const auto is_title = [&](const TableRow& row) {
    if (KindOf(row)) return false;
    if (row.cells.size() < 2 || row.cells[0].empty() || !absl::ascii_isdigit(row.cells[0][0])) return true;
    const bool ends_in_count = !row.cells.back().empty() && absl::ascii_isdigit(row.cells.back()[0]);
    return !ends_in_count && IsNumberedTitle(absl::StrJoin(row.cells, ","));
  };
  const std::span<const TableRow> titles(table.rows().begin(), std::ranges::find_if_not(table.rows(), is_title));
  if (titles.size() == table.rows().size()) {
    return BadInput(
        name, table.rows().size() > 1 ? ": is in no known format" : ": the trace is empty",
        ": it has no row 'milliseconds,add|remove,name' or 'YYYY-MM-DD, HH:MM:SS, count', and does not start with "
        "the '{' of SkyPilot's JSON");
  }
  table.SkipRows(titles.size());
  warnings.AddAll(table.DropTotalsAndCutRow());
  const std::span<const TableRow> rows = table.rows();
  if (TimeOf(rows[0])) return ReadCountLog(table, rows, warnings);
  ASSIGN_OR_RETURN(const std::optional<double> unit_ns, UnitOfEventTimes(table, titles, text));
  return ReadEvents(table, rows, unit_ns, warnings);
}

Trace Capped(const Trace& trace, int capacity) {
  constexpr InstanceId kNotHeld = -1;
  Trace capped{.prices = trace.prices, .length = trace.length, .counted = trace.counted, .loops = trace.loops};
  std::vector<InstanceId> held_as(trace.instances, kNotHeld);
  std::set<InstanceId> on_offer;
  int held = 0;
  const auto take = [&](InstanceId instance, Nanos time) {
    capped.events.push_back({time, Kind::kAdd, held_as[instance] = capped.instances++});
    capped.peak = std::max(capped.peak, ++held);
  };
  for (size_t i = 0; i < trace.events.size(); ++i) {
    const MarketEvent& event = trace.events[i];
    if (event.kind == Kind::kPrice) {
      capped.events.push_back(event);
    } else if (event.kind == Kind::kAdd && held < capacity && on_offer.empty()) {
      take(event.subject, event.time);
    } else if (event.kind == Kind::kAdd) {
      on_offer.insert(event.subject);
    } else if (on_offer.erase(event.subject) == 0) {
      capped.events.push_back({event.time, Kind::kRemove, held_as[event.subject]});
      --held;
    }
    // An instance that goes at this same time replaces none.
    if (i + 1 < trace.events.size() && trace.events[i + 1].time == event.time) continue;
    while (held < capacity && !on_offer.empty()) take(on_offer.extract(on_offer.begin()).value(), event.time);
  }
  return capped;
}

}  // namespace orrery::spot
