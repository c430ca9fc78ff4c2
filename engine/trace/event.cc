#include "engine/trace/event.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace orrery::trace {
namespace {

constexpr int64_t kLatestMicros = 4'000'000'000'000'000;  // the year 2096; two such times still add up

std::vector<std::string_view> Items(std::string_view array) {
  std::vector<std::string_view> items;
  JsonScanner(array, JsonScanner::Mode::kStrict).Array([&](std::string_view item) { items.push_back(item); });
  return items;
}

std::optional<Bytes> ElementBytes(std::string_view written) {
  const std::string type = absl::AsciiStrToLower(absl::StripPrefix(written, "c10::"));
  if (type.starts_with("float8") || type.starts_with("float4")) return 1;
  constexpr std::pair<std::string_view, Bytes> kTypes[] = {
      {"double", 8},   {"long", 8},         {"long int", 8},       {"long long", 8},      {"__int64", 8},
      {"uint64", 8},   {"complexfloat", 8}, {"complex<float>", 8}, {"complexdouble", 16}, {"complex<double>", 16},
      {"float", 4},    {"int", 4},          {"uint32", 4},         {"unsigned int", 4},   {"half", 2},
      {"bfloat16", 2}, {"short", 2},        {"short int", 2},      {"uint16", 2},         {"byte", 1},
      {"char", 1},     {"bool", 1},         {"signed char", 1},    {"unsigned char", 1}};
  for (const auto& [name, bytes] : kTypes) {
    if (name == type) return bytes;
  }
  return std::nullopt;
}

std::optional<Bytes> Times(std::optional<Bytes> bytes, std::optional<int64_t> count) {
  if (!bytes || !count || *count < 0 || (*count > 0 && *bytes > cluster::kLargestOpBytes / *count)) return std::nullopt;
  return *bytes * *count;
}

std::optional<Rank> ParseRank(std::string_view text) {
  const std::optional<int64_t> rank = ParseInteger(text);
  if (!rank || *rank < 0 || *rank > cluster::kLargestWorld) return std::nullopt;
  return *rank;
}

std::string_view* FieldOf(Event& event, std::string_view key) {
  if (key == "ph") return &event.phase;
  if (key == "ts") return &event.start;
  if (key == "cat") return &event.category;
  if (key == "pid") return &event.process;
  if (key == "tid") return &event.thread;
  if (key == "dur") return &event.duration;
  return key == "name" ? &event.name : nullptr;
}

}  // namespace

bool ReadEvent(JsonScanner& scanner, Event& event) {
  event = {};
  std::string_view ignored;
  const auto argument = [&](std::string_view key) {
    return scanner.Value(key == "correlation" ? event.correlation
                         : key == "stream"    ? event.stream
                         : key == "device"    ? event.device
                         : key == "rank"      ? event.rank
                                              : ignored);
  };
  return scanner.Object([&](std::string_view key) {
    if (std::string_view* field = FieldOf(event, key)) return scanner.Value(*field);
    if (key != "args" || scanner.Peek() != '{') return scanner.Value(ignored);
    const char* const begin = scanner.position();
    const bool read = scanner.Object(argument);
    event.arguments = {begin, scanner.position()};
    return read;
  });
}

std::optional<Nanos> ParseMicros(std::string_view text) {
  const char* const end = text.data() + text.size();
  int64_t micros = 0;
  auto [at, error] = std::from_chars(text.data(), text.data() + text.size(), micros);
  if (error != std::errc() || micros > kLatestMicros || micros < -kLatestMicros) return std::nullopt;
  Nanos fraction = 0;
  if (at < end && *at == '.') {
    ++at;
    for (Nanos unit = 100; at < end && absl::ascii_isdigit(*at); unit /= 10, ++at) fraction += (*at - '0') * unit;
  }
  if (at == end) return micros * 1000 + (text[0] == '-' ? -fraction : fraction);
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !(std::abs(value) <= kLatestMicros)) return std::nullopt;
  return std::llround(value * 1000);
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [at, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view rest(at, text.data() + text.size());
  if (error != std::errc() || (!rest.empty() && rest != ".0")) return std::nullopt;
  return value;
}

std::string_view Argument(const Event& event, std::string_view key) {
  std::string_view found;
  for (const auto mode : {JsonScanner::Mode::kStrict, JsonScanner::Mode::kForgiving}) {
    JsonScanner scanner(event.arguments, mode);
    std::string_view ignored;
    if (scanner.Object([&](std::string_view name) { return scanner.Value(name == key ? found : ignored); })) break;
  }
  return found;
}

std::optional<Bytes> InputBytes(const Event& event, size_t most) {
  std::string_view dims = Argument(event, "Input Dims");
  if (dims.empty()) dims = Argument(event, "Input dims");
  const std::vector<std::string_view> shapes = Items(dims);
  const std::vector<std::string_view> types = Items(Argument(event, "Input type"));
  std::optional<Bytes> sum;
  for (size_t i = 0; i < std::min({shapes.size(), types.size(), most}); ++i) {
    std::optional<Bytes> bytes = ElementBytes(types[i]);
    for (const std::string_view extent : Items(shapes[i])) bytes = Times(bytes, ParseInteger(extent));
    if (bytes) sum = std::min(sum.value_or(0) + *bytes, cluster::kLargestOpBytes);
  }
  return sum;
}

std::vector<Rank> ParseRankList(std::string_view text) {
  std::vector<Rank> ranks;
  for (const std::string_view item : Items(text)) {
    const std::optional<Rank> rank = ParseRank(item);
    if (!rank) return {};
    ranks.push_back(*rank);
  }
  return ranks;
}

CommFacts ParameterFacts(const Event& event) {
  CommFacts facts{.operation = Unescape(Argument(event, "Collective name"))};
  if (facts.operation.empty()) return facts;
  facts.input_bytes = Times(ElementBytes(Argument(event, "dtype")), ParseInteger(Argument(event, "In msg nelems")));
  facts.group = Unescape(Argument(event, "Process Group Name"));
  facts.group_size = ParseRank(Argument(event, "Group size")).value_or(0);
  facts.members = ParseRankList(Argument(event, "Process Group Ranks"));
  facts.description = Unescape(Argument(event, "Process Group Description"));
  facts.world_peer = ParseRank(Argument(event, facts.operation == "send" ? "Dst Rank" : "Src Rank"));
  if (facts.members.size() == facts.group_size) return facts;
  facts.members.clear();
  const std::optional<Rank> first = ParseRank(Argument(event, "Global rank start"));
  const uint64_t stride = ParseRank(Argument(event, "Global rank stride")).value_or(0);
  if (!first || stride == 0 || *first + stride * facts.group_size > 2 * uint64_t{cluster::kLargestWorld}) return facts;
  for (uint32_t i = 0; i < facts.group_size; ++i) facts.members.push_back(*first + i * stride);
  return facts;
}

CommFacts AnnotationFacts(const Event& event) {
  const std::vector<std::string_view> parts = absl::StrSplit(event.name.substr(event.name.find(':') + 1), '|');
  // A point-to-point annotation reads "nccl:send 0->1" or "nccl:recv 1<-0".
  CommFacts facts{.operation = Unescape(parts[0].substr(0, parts[0].find(' '))), .input_bytes = InputBytes(event)};
  if (const size_t arrow = parts[0].find_last_of(">-"); arrow != std::string_view::npos) {
    facts.peer = ParseRank(parts[0].substr(arrow + 1));
  }
  for (std::string_view part : std::span(parts).subspan(1)) {
    if (absl::ConsumePrefix(&part, "bytes=")) facts.input_bytes = Times(1, ParseInteger(part));
    if (absl::ConsumePrefix(&part, "pg=")) facts.group = Unescape(part);
  }
  return facts;
}

CommFacts FrontEndFacts(const Event& event) {
  CommFacts facts{.operation = Unescape(event.name.substr(event.name.rfind(':') + 1))};
  const std::vector<std::string_view> inputs = Items(Argument(event, "Concrete Inputs"));
  if (facts.operation == "send" || facts.operation == "recv_") {
    if (inputs.size() > 2) facts.peer = ParseRank(inputs[2]);  // tensors, group, peer, tag
  } else if (inputs.size() >= 2) {
    const std::string_view async = inputs[inputs.size() - 2];  // ..., async_op, timeout
    if (async == "True" || async == "False") facts.blocking = async == "False";
  }
  return facts;
}

}  // namespace orrery::trace
