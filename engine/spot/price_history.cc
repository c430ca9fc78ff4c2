#include "engine/spot/price_history.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::spot {
namespace {

constexpr std::string_view kHistoryKey = "SpotPriceHistory";

// Keeps the entries that have one value under `key`: `wanted`, or else the only one.
absl::Status Narrow(std::vector<const Value*>& entries, std::string_view key, std::string_view wanted,
                    std::string_view remedy) {
  const auto text_of = [&](const Value* entry) { return entry->Find(key) != nullptr ? entry->Find(key)->text : ""; };
  std::set<std::string> present;
  for (const Value* entry : entries) present.insert(text_of(entry));
  if (!wanted.empty())
    std::erase_if(entries, [&](const Value* entry) { return !absl::EqualsIgnoreCase(text_of(entry), wanted); });
  if (wanted.empty() ? present.size() == 1 : !entries.empty()) return absl::OkStatus();
  return BadInput("has prices for the ", key, " ", absl::StrJoin(present, ", "), "; ", remedy);
}

absl::StatusOr<absl::Time> ParseTimestamp(std::string_view text) {
  absl::Time time;
  // Python, which saves boto3's answer, puts a space for the T.
  if (absl::ParseTime(absl::RFC3339_full, absl::StrReplaceAll(text, {{" ", "T"}}), &time, nullptr) &&
      time != absl::InfiniteFuture() && time != absl::InfinitePast()) {
    return time;
  }
  return BadInput(Quoted(text), " is not a time such as 2026-01-31T09:30:00+00:00");
}

}  // namespace

bool IsPriceHistory(std::string_view text) {
  return absl::StripLeadingAsciiWhitespace(text).starts_with('{') && absl::StrContainsIgnoreCase(text, kHistoryKey);
}

absl::StatusOr<PriceCurve> ReadPriceHistory(std::string_view name, std::string_view text, std::string_view zone,
                                            std::string_view instance_type) {
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(name, text));
  const Value* history = root.Find(kHistoryKey);
  if (history == nullptr || history->items.empty())
    return BadInput(name, ": has no prices under ", kHistoryKey,
                    ", as `aws ec2 describe-spot-price-history` writes them");
  std::vector<const Value*> entries;
  entries.reserve(history->items.size());
  for (const Value& entry : history->items) entries.push_back(&entry);
  RETURN_IF_ERROR(At(name, Narrow(entries, "InstanceType", instance_type, "choose one with `instance_type`")));
  RETURN_IF_ERROR(At(name, Narrow(entries, "AvailabilityZone", zone, "choose one with `zone`")));
  if (!Narrow(entries, "ProductDescription", "", "").ok())
    RETURN_IF_ERROR(At(name, Narrow(entries, "ProductDescription", "Linux/UNIX", "ask AWS for one")));

  std::map<absl::Time, double> prices;
  for (const Value* entry : entries) {
    const Value* time = entry->Find("Timestamp");
    const Value* price = entry->Find("SpotPrice");
    if (time == nullptr || price == nullptr)
      return BadInput(name, ":", entry->line, ": an entry needs a Timestamp and a SpotPrice");
    ASSIGN_OR_RETURN(const absl::Time at, At(time->Place(name), ParseTimestamp(time->text)));
    ASSIGN_OR_RETURN(prices[at], At(price->Place(name), ParseNumber(price->text, 0, 1e9)));
  }
  const absl::Time start = prices.begin()->first;
  const Nanos span = absl::ToInt64Nanoseconds(prices.rbegin()->first - start);
  if (span > kLongestRun) return OverLimit(name, ": a history may last at most 10 years");
  PriceCurve curve;
  for (const auto& [time, price] : prices) curve.Append(absl::ToInt64Nanoseconds(time - start), price);
  // The last price holds as long as the mean one.
  curve.Close(prices.size() == 1 ? kHour : span + std::max<Nanos>(span / (std::ssize(prices) - 1), 1));
  return curve;
}

}  // namespace orrery::spot
