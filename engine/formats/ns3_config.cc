#include "engine/formats/ns3_config.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/config/transport.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

enum class Type : uint8_t {
  kWord,
  kSwitch,
  kWhole,
  kNumber,
  kRate,
  kTriple,  // three numbers
  kMap,     // a count, then that many pairs of numbers
};

struct Key {
  std::string_view name;
  Type type;
  std::string_view fallback;
  double low = 0;
  double high = 1e18;
};

constexpr Key kKeys[] = {
    {"TOPOLOGY_FILE", Type::kWord},
    {"FLOW_FILE", Type::kWord},
    {"TRACE_FILE", Type::kWord},
    {"TRACE_OUTPUT_FILE", Type::kWord},
    {"FCT_OUTPUT_FILE", Type::kWord},
    {"PFC_OUTPUT_FILE", Type::kWord},
    {"QLEN_MON_FILE", Type::kWord},
    {"ENABLE_TRACE", Type::kSwitch, "1"},
    {"QLEN_MON_START", Type::kNumber, "0"},
    {"QLEN_MON_END", Type::kNumber},
    {"SIMULATOR_STOP_TIME", Type::kNumber, "", 0, 1e30},
    {"PACKET_PAYLOAD_SIZE", Type::kWhole, "1000", 1, 1 << 20},
    {"BUFFER_SIZE", Type::kWhole, "16", 1, 1 << 20},
    {"CC_MODE", Type::kWhole, "1", 0, UINT32_MAX},
    {"ENABLE_QCN", Type::kSwitch, "1"},
    {"USE_DYNAMIC_PFC_THRESHOLD", Type::kSwitch, "1"},
    {"PAUSE_TIME", Type::kNumber},
    {"KMIN_MAP", Type::kMap},
    {"KMAX_MAP", Type::kMap},
    {"PMAX_MAP", Type::kMap},
    {"HAS_WIN", Type::kSwitch, "1"},
    {"GLOBAL_T", Type::kSwitch, "1"},
    {"VAR_WIN", Type::kSwitch, "0"},
    {"RATE_BOUND", Type::kSwitch, "1"},
    {"L2_ACK_INTERVAL", Type::kWhole, "0", 0, UINT32_MAX},
    {"L2_CHUNK_SIZE", Type::kWhole, "0", 0, UINT32_MAX},
    {"L2_BACK_TO_ZERO", Type::kSwitch, "0"},
    {"ACK_HIGH_PRIO", Type::kSwitch, "0"},
    {"ALPHA_RESUME_INTERVAL", Type::kNumber, "55"},
    {"RATE_DECREASE_INTERVAL", Type::kNumber, "4"},
    {"RP_TIMER", Type::kNumber, "1500"},
    {"EWMA_GAIN", Type::kNumber, "0.0625", 0, 1},
    {"FAST_RECOVERY_TIMES", Type::kWhole, "5", 0, UINT32_MAX},
    {"CLAMP_TARGET_RATE", Type::kSwitch, "0"},
    {"RATE_AI", Type::kRate, "5Mb/s"},
    {"RATE_HAI", Type::kRate, "50Mb/s"},
    {"MIN_RATE", Type::kRate, "100Mb/s"},
    {"DCTCP_RATE_AI", Type::kRate, "1000Mb/s"},
    {"U_TARGET", Type::kNumber, "0.95", 0.001, 1000},
    {"MI_THRESH", Type::kWhole, "5", 0, UINT32_MAX},
    {"FAST_REACT", Type::kSwitch, "1"},
    {"MULTI_RATE", Type::kSwitch, "1"},
    {"SAMPLE_FEEDBACK", Type::kSwitch, "0"},
    {"INT_MULTI", Type::kWhole, "1", 0, UINT32_MAX},
    {"PINT_LOG_BASE", Type::kNumber, "1.05", 1.0001, 1000},
    {"PINT_PROB", Type::kNumber, "1", 0, 1},
    {"ERROR_RATE_PER_LINK", Type::kNumber, "0", 0, 1},
    {"LINK_DOWN", Type::kTriple},
    {"NIC_TOTAL_PAUSE_TIME", Type::kNumber, "0"},
    {"DATA_RATE", Type::kWord},
    {"LINK_DELAY", Type::kWord},
};

const Key* FindKey(std::string_view name) {
  const auto* key = std::ranges::find_if(kKeys, [&](const Key& k) { return absl::EqualsIgnoreCase(k.name, name); });
  return key == std::end(kKeys) ? nullptr : key;
}

absl::StatusOr<double> NumberIn(const Key& key, std::string_view word) {
  switch (key.type) {
    case Type::kWord:
      return 0.0;
    case Type::kSwitch:
      return ParseSwitch(word);
    case Type::kWhole:
      return ParseWhole(word, std::llround(key.low), std::llround(key.high));
    case Type::kRate:
      if (absl::StatusOr<double> rate = ParseBitsPerSecond(word); rate.ok()) return rate;
      if (absl::StatusOr<double> plain = ParseNumber(word, key.low, key.high); plain.ok()) return plain;
      return BadInput(Quoted(word), " is not a rate, such as 50Mb/s");
    default:
      return ParseNumber(word, key.low, key.high);
  }
}

// Every word is a view into the text, so its address gives its line.
void AppendWords(std::string_view line, std::vector<std::string_view>& words) {
  // A path may hold a comma, so that separates only where it follows the line's key.
  std::string gaps = " \t";
  if (const size_t end = line.find_first_of(",;|");
      end != std::string_view::npos && FindKey(line.substr(0, end)) != nullptr) {
    gaps += line[end];
  }
  for (std::string_view word : absl::StrSplit(line, absl::ByAnyChar(gaps), absl::SkipEmpty())) {
    const size_t sign = word.find_first_of("=:");
    if (sign != std::string_view::npos && (sign == 0 || FindKey(word.substr(0, sign)) != nullptr)) {
      if (sign > 0) words.push_back(word.substr(0, sign));
      word.remove_prefix(sign + 1);
    }
    if (word.size() > 1 && word.starts_with('"') && word.ends_with('"')) word = word.substr(1, word.size() - 2);
    if (!word.empty()) words.push_back(word);
  }
}

// In quotes only if it would not read back without, since ns-3 knows none.
std::string WrittenWord(const std::string& word) {
  std::vector<std::string_view> read;
  AppendWords(word, read);
  return word.starts_with('#') || read.empty() || read[0] != word ? absl::StrCat("\"", word, "\"") : word;
}

std::string Place(std::string_view file, std::string_view text, std::string_view word) {
  return absl::StrCat(file, ":", std::count(text.begin(), text.begin() + (word.data() - text.data()), '\n') + 1);
}

std::vector<std::string_view> WordsOf(std::string_view file, std::string_view text, Warnings& warnings) {
  std::vector<std::string_view> words;
  std::vector<std::string_view> commented;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const size_t hash = line.starts_with('#') ? 0 : std::min(line.find(" #"), line.find("\t#"));
    AppendWords(line.substr(0, hash), words);
    if (hash != std::string_view::npos) AppendWords(line.substr(hash), commented);
  }
  if (const auto key = std::ranges::find_if(commented, FindKey); key != commented.end()) {
    warnings.Add(Place(file, text, *key), ": ", *key,
                 " follows a '#' and is skipped; ns-3 has no comments and reads it");
  }
  return words;
}

}  // namespace

absl::StatusOr<Ns3Config> Ns3Config::Parse(std::string_view file, std::string_view text, Warnings& warnings) {
  if (std::ssize(text) > kMiB) return OverLimit(file, ": a network configuration may hold at most 1 MiB");
  const std::vector<std::string_view> words = WordsOf(file, text, warnings);
  Ns3Config config;
  std::vector<std::string_view> skipped;
  for (std::span<const std::string_view> rest = words; !rest.empty();) {
    const std::string_view word = rest.front();
    rest = rest.subspan(1);
    const Key* key = FindKey(word);
    if (key == nullptr) {
      skipped.push_back(word);
    } else if (const absl::Status status = config.Take(key->name, rest); !status.ok()) {
      return At(Place(file, text, word), status);
    }
  }
  if (config.values_.empty()) {
    const bool topology = !words.empty() && absl::ascii_isdigit(words[0][0]);
    return BadInput(file, ": holds neither network YAML (topology: ...) nor ns-3 keys (such as CC_MODE)",
                    topology ? "; if it is ns-3 topology text, give it to `fabric`" : "");
  }
  if (!skipped.empty()) {
    warnings.Add(Place(file, text, skipped[0]), ": ", Quoted(skipped[0]), " is not a key of ns-3; ",
                 Counted(skipped.size(), "such word"), " skipped");
  }
  return config;
}

Ns3Config Ns3Config::WithoutFile() {
  Ns3Config config;
  config.values_ = {{"PACKET_PAYLOAD_SIZE", {absl::StrCat(Transport().payload)}},
                    {"CC_MODE", {"0"}},
                    {"GLOBAL_T", {"0"}},
                    {"L2_ACK_INTERVAL", {"1"}},
                    {"BUFFER_SIZE", {absl::StrCat(Switching().buffer / kMiB)}},
                    {"VAR_WIN", {"1"}},
                    {"ALPHA_RESUME_INTERVAL", {"1"}},
                    {"RP_TIMER", {"900"}},
                    {"EWMA_GAIN", {"0.00390625"}},
                    {"FAST_RECOVERY_TIMES", {"1"}},
                    {"RATE_AI", {"50Mb/s"}},
                    {"RATE_HAI", {"100Mb/s"}},
                    {"MI_THRESH", {"0"}},
                    {"MULTI_RATE", {"0"}}};
  return config;
}

absl::Status Ns3Config::Take(std::string_view key, std::span<const std::string_view>& words) {
  constexpr int64_t kMostPairs = 1000;
  const Key& known = *FindKey(key);
  if (words.empty() || FindKey(words[0]) != nullptr) return BadInput(key, " has no value");
  size_t count = known.type == Type::kTriple ? 3 : 1;
  if (known.type == Type::kMap) {
    ASSIGN_OR_RETURN(const int64_t pairs, At(key, ParseWhole(words[0], 0, kMostPairs)));
    count += 2 * pairs;
  }
  std::vector<std::string> values;
  for (; values.size() < count; words = words.subspan(1)) {
    if (words.empty() || FindKey(words[0]) != nullptr) {
      return BadInput(key, " needs ", count, " values, but has ", values.size());
    }
    std::string value(words[0]);
    if (known.type == Type::kRate && words.size() > 1 && ParseBitsPerSecond(absl::StrCat(value, words[1])).ok()) {
      words = words.subspan(1);
      value += words[0];
    }
    ASSIGN_OR_RETURN(const double number, At(key, NumberIn(known, value)));
    values.push_back(known.type == Type::kSwitch || known.type == Type::kWhole ? ExactText(number) : value);
  }
  values_[std::string(key)] = std::move(values);
  return absl::OkStatus();
}

absl::Status Ns3Config::Set(std::string_view key, std::string_view value) {
  std::span<const std::string_view> words(&value, 1);
  return Take(key, words);
}

std::string Ns3Config::Text(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::string(FindKey(key)->fallback) : absl::StrJoin(found->second, " ");
}

double Ns3Config::Number(std::string_view key) const {
  const Key& known = *FindKey(key);
  const auto found = values_.find(key);
  return NumberIn(known, found == values_.end() ? known.fallback : found->second[0]).value_or(0);
}

std::vector<double> Ns3Config::Numbers(std::string_view key) const {
  std::vector<double> numbers;
  if (const auto found = values_.find(key); found != values_.end()) {
    for (const std::string& word : found->second) numbers.push_back(NumberIn(*FindKey(key), word).value_or(0));
  }
  return numbers;
}

std::string Ns3Config::Write() const {
  std::string text;
  for (const Key& key : kKeys) {
    if (!values_.contains(key.name)) continue;
    absl::StrAppend(&text, key.name, " ", key.type == Type::kWord ? WrittenWord(Text(key.name)) : Text(key.name), "\n");
  }
  return text;
}

}  // namespace orrery::cluster
