#include "base/trace_name.h"

#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace orrery {
namespace {

// A word, perhaps a separator, and a number: "rank3", "rank-3" or "epoch_1".
struct Numbered {
  uint32_t number;
  size_t begin;
  size_t end;
};

std::optional<Numbered> FindNumbered(std::string_view name, std::string_view word) {
  for (size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
    if (at > 0 && absl::ascii_isalpha(name[at - 1])) continue;
    size_t digits = at + word.size();
    if (digits < name.size() && (name[digits] == '_' || name[digits] == '-')) ++digits;
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(name.data() + digits, name.data() + name.size(), number);
    if (error == std::errc()) return Numbered{number, at, static_cast<size_t>(end - name.data())};
  }
  return std::nullopt;
}

}  // namespace

TraceName ParseTraceName(std::string_view path) {
  std::string name(path.substr(path.rfind('/') + 1));
  const std::string lower_name = absl::AsciiStrToLower(name);
  std::string_view stem = absl::StripSuffix(lower_name, ".gz");
  TraceName parsed{.is_json = absl::ConsumeSuffix(&stem, ".json")};
  const bool tensorboard = absl::ConsumeSuffix(&stem, ".pt.trace");
  name.resize(stem.size());

  if (const auto epoch = FindNumbered(stem, "epoch")) {
    parsed.epoch = epoch->number;
    const size_t begin = epoch->begin - (epoch->begin > 0 ? 1 : 0);
    name.erase(begin, epoch->end - begin);
  }
  const auto host = FindNumbered(stem, "host");
  parsed.is_host_trace = !tensorboard && host && host->begin == 0 && stem.starts_with("host_");
  if (const auto device = FindNumbered(stem, "device"); device && device->begin == 0) {
    parsed.rank = device->number;
    if (device->end + 1 < name.size() && name[device->end] == '_') parsed.tag = name.substr(device->end + 1);
  } else if (const auto rank = FindNumbered(stem, "rank")) {
    parsed.rank = rank->number;
  } else if (const auto worker = FindNumbered(stem, "worker")) {
    parsed.rank = worker->number;
  }
  return parsed;
}

std::optional<RankFile> ParseRankFile(std::string_view name) {
  std::string_view stem = absl::StripSuffix(name, ".gz");
  // macOS leaves a "._" file beside each file that it copies.
  if (name.starts_with("._") || !absl::ConsumeSuffix(&stem, ".et")) return std::nullopt;
  const size_t dot = stem.rfind('.');
  uint32_t rank = 0;
  if (dot == std::string_view::npos || !absl::SimpleAtoi(stem.substr(dot + 1), &rank)) return std::nullopt;
  return RankFile{stem.substr(0, dot), rank};
}

}  // namespace orrery
