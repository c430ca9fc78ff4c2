#include "engine/formats/topology_text.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/fabric/domains.h"
#include "engine/cluster/fabric/link_values.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

// Words between white space, or the commas, semicolons and quotes of a spreadsheet. '#' starts a comment.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) { SkipGap(); }

  bool done() const { return rest_.empty(); }
  int line() const { return word_line_; }  // of the last word taken

  std::string_view Take() {
    word_line_ = line_;
    size_t length = 0;
    while (length < rest_.size() && !IsGap(rest_[length]) && rest_[length] != '#') ++length;
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    SkipGap();
    return word;
  }

  // Joins "100" and "Gbps".
  std::string TakeQuantity() {
    std::string quantity(Take());
    const bool lacks_unit = !quantity.empty() && !absl::ascii_isalpha(quantity.back());
    if (lacks_unit && !done() && line_ == word_line_ && !AtNumber()) quantity += Take();
    return quantity;
  }

  // Those that are left on the line of the next one.
  std::vector<std::string_view> PeekLine() const {
    Words ahead = *this;
    std::vector<std::string_view> words;
    while (!ahead.done() && ahead.line_ == line_ && words.size() < 8) words.push_back(ahead.Take());
    return words;
  }

  void SkipTitles() {
    while (!done() && (!AtNumber() || IsNumberedTitle(rest_.substr(0, rest_.find('\n'))))) {
      SkipLine();
      SkipGap();
    }
  }

 private:
  static bool IsGap(char c) { return absl::ascii_isspace(c) || c == ',' || c == ';' || c == '|' || c == '"'; }
  bool AtNumber() const { return absl::ascii_isdigit(rest_[0]) || rest_[0] == '-' || rest_[0] == '.'; }
  void SkipLine() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  void SkipGap() {
    while (!done() && (IsGap(rest_[0]) || rest_[0] == '#')) {
      if (rest_[0] == '#') {
        SkipLine();
      } else {
        line_ += rest_[0] == '\n' ? 1 : 0;
        rest_.remove_prefix(1);
      }
    }
  }

  std::string_view rest_;
  int line_ = 1;
  int word_line_ = 1;
};

class TopologyReader {
 public:
  TopologyReader(std::string_view file, std::string_view text) : words_(text), fabric_{.source = std::string(file)} {}

  absl::StatusOr<Fabric> Read(Warnings& warnings) {
    if (const absl::Status status = ReadAll(); !status.ok()) return At(Place(), status);
    if (server_gpus_ > 0) {
      const uint32_t wired = DetectDomain(fabric_).value_or(Domain()).gpus;
      if (wired > 1 && wired != std::min(server_gpus_, fabric_.rank_capacity())) {
        return BadInput(fabric_.source, ": the header gives ", server_gpus_, " GPUs to a server, but NVSwitches join ",
                        wired);
      }
      fabric_.domain.gpus = server_gpus_;
    }
    if (!words_.done()) {
      words_.Take();
      warnings.Add(Place(), ": the header declares ", Counted(declared_links_, "link"),
                   ", so the text from here on is ignored, as ns-3 ignores it");
    }
    if (fabric_.replaced_listings > 0) {
      warnings.Add(fabric_.source, ": a pair of nodes is listed again ", Counted(fabric_.replaced_listings, "time"),
                   "; links are full duplex, so a repeat adds no capacity and the last listing counts");
    }
    return std::move(fabric_);
  }

 private:
  std::string Place() const { return absl::StrCat(fabric_.source, ":", words_.line()); }

  absl::StatusOr<uint32_t> TakeWhole(std::string_view what) {
    if (words_.done()) return BadInput("the file ends before ", what);
    ASSIGN_OR_RETURN(const int64_t number, At(what, ParseWhole(words_.Take(), 0, UINT32_MAX)));
    return static_cast<uint32_t>(number);
  }

  absl::Status NoSuchNode(std::string_view subject, NodeId node) const {
    return BadInput(subject, " names node ", node, ", but the header declares ", Counted(fabric_.node_count(), "node"),
                    " (0 to ", fabric_.node_count() - 1, ")");
  }

  absl::Status ReadAll() {
    words_.SkipTitles();
    if (words_.done()) return BadInput("not ns-3 topology text: no line holds the counts of nodes, switches and links");
    const std::vector<std::string_view> header = words_.PeekLine();
    // Plain text may go on with its switches in the same line, but those are numbered below its count of nodes.
    const auto is_node = [&](std::string_view word) {
      const absl::StatusOr<int64_t> count = ParseWhole(header[0], 1, UINT32_MAX);
      return count.ok() && ParseWhole(word, 0, *count - 1).ok();
    };
    const auto is_count = [](std::string_view word) { return ParseWhole(word, 0, UINT32_MAX).ok(); };
    const bool is_simai = header.size() == 6 && is_count(header[3]) && is_count(header[4]) && !is_node(header[5]);
    ASSIGN_OR_RETURN(const uint32_t nodes, TakeWhole("the count of nodes"));
    uint64_t switches = 0;
    if (is_simai) {
      ASSIGN_OR_RETURN(const uint32_t server_gpus, TakeWhole("the count of GPUs in a server"));
      ASSIGN_OR_RETURN(switches, TakeWhole("the count of NVSwitches"));
      if (switches > 0) server_gpus_ = server_gpus;
    }
    ASSIGN_OR_RETURN(const uint32_t network_switches, TakeWhole("the count of switches"));
    switches += network_switches;
    ASSIGN_OR_RETURN(declared_links_, TakeWhole("the count of links"));
    if (is_simai) fabric_.gpu = words_.Take();
    if (switches >= nodes) {
      return BadInput("the header declares ", Counted(nodes, "node"), " and ", Counted(switches, "switch", "switches"),
                      ", which leaves no host; the count of nodes includes the switches");
    }
    if (nodes > kMostNodes || nodes - switches > kMostHosts || declared_links_ > kMostCables) {
      return OverLimit("a fabric may have at most ", kMostHosts, " hosts, ", kMostNodes, " nodes and ", kMostCables,
                       " links");
    }
    fabric_.is_switch.resize(nodes);
    for (uint32_t i = 0; i < switches; ++i) {
      ASSIGN_OR_RETURN(const NodeId node, TakeWhole("a switch's id"));
      if (node >= nodes) return NoSuchNode("the list of switches", node);
      if (fabric_.is_switch[node]) return BadInput("the list of switches names node ", node, " twice");
      fabric_.is_switch[node] = true;
    }
    for (uint32_t i = 0; i < declared_links_; ++i) {
      words_.SkipTitles();
      if (words_.done()) return BadInput("the header declares ", declared_links_, " links, but the file lists ", i);
      RETURN_IF_ERROR(ReadLink());
    }
    return absl::OkStatus();
  }

  absl::Status ReadLink() {
    Cable cable;
    ASSIGN_OR_RETURN(cable.a, TakeWhole("a link's first node"));
    ASSIGN_OR_RETURN(cable.b, TakeWhole("a link's second node"));
    const std::string name = absl::StrCat("link ", cable.a, "-", cable.b);
    const auto [low, high] = std::minmax(cable.a, cable.b);
    if (high >= fabric_.node_count()) return NoSuchNode(name, high);
    if (low == high) return BadInput(name, " joins a node to itself");
    ASSIGN_OR_RETURN(cable.bits_per_second, At(name, ParseLinkRate(words_.TakeQuantity())));
    ASSIGN_OR_RETURN(cable.delay_ns, At(name, ParseLinkDelay(words_.TakeQuantity())));
    ASSIGN_OR_RETURN(cable.error_rate, At(name + ": the error rate", ParseNumber(words_.Take(), 0, 1)));

    const auto [entry, added] = cable_of_pair_.try_emplace({low, high}, fabric_.cables.size());
    if (added) {
      fabric_.cables.push_back(cable);
    } else {
      fabric_.cables[entry->second] = cable;
      ++fabric_.replaced_listings;
    }
    return absl::OkStatus();
  }

  Words words_;
  Fabric fabric_;
  uint32_t declared_links_ = 0;
  uint32_t server_gpus_ = 0;
  absl::flat_hash_map<std::pair<NodeId, NodeId>, size_t> cable_of_pair_;
};

std::string PropertiesText(const Cable& cable) {
  const double gigabits = cable.bits_per_second / 1e9;
  const std::string rate =
      gigabits * 1e9 == cable.bits_per_second ? ExactText(gigabits) + "Gbps" : ExactText(cable.bits_per_second) + "bps";
  return absl::StrCat(rate, " ", ExactText(cable.delay_ns), "ns ", ExactText(cable.error_rate));
}

}  // namespace

absl::StatusOr<Fabric> ParseTopologyText(std::string_view file, std::string_view text, Warnings& warnings) {
  return TopologyReader(file, text).Read(warnings);
}

std::string WriteTopologyText(const Fabric& fabric) {
  const auto switches = std::count(fabric.is_switch.begin(), fabric.is_switch.end(), true);
  std::string text = absl::StrCat(fabric.node_count(), " ", switches, " ", fabric.cables.size(), "\n");
  std::string_view gap;
  for (NodeId node = 0; node < fabric.node_count(); ++node) {
    if (fabric.is_switch[node]) absl::StrAppend(&text, std::exchange(gap, " "), node);
  }
  text += '\n';
  // Cables come in long runs of one kind, and printing a number exactly is slow.
  constexpr size_t kUsualLineBytes = 40;
  text.reserve(text.size() + kUsualLineBytes * fabric.cables.size());
  Cable kind;
  std::string properties;
  for (const Cable& cable : fabric.cables) {
    const Cable own{0, 0, cable.bits_per_second, cable.delay_ns, cable.error_rate};
    if (own != kind) {
      kind = own;
      properties = PropertiesText(kind);
    }
    absl::StrAppend(&text, cable.a, " ", cable.b, " ", properties, "\n");
  }
  return text;
}

}  // namespace orrery::cluster
