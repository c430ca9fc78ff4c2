#include "yaml-cpp/yaml.h"

#include <sstream>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/document/document.h"
#include "yaml-cpp/eventhandler.h"

namespace orrery {
namespace {

constexpr Bytes kLargestYaml = 4 * kMiB;

// Where no value can start, as at a stray comma, yaml-cpp finds empty documents without end.
class StallCheck final : public YAML::EventHandler {
 public:
  // Throws like the parser itself.
  static void Run(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (StallCheck check; parser.HandleNextDocument(check);) continue;
  }

 private:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "no value can start here");
    last_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

// Aliases let a small file stand for a vast tree, so `room` counts down the bytes that the copy may take.
bool Convert(std::string_view text, const YAML::Node& node, int depth, Bytes& room, Value& out) {
  room -= static_cast<Bytes>(sizeof(Value) + out.key.size() + node.Scalar().size());
  if (depth > kDeepestDocument || room < 0) return false;
  out.line = node.Mark().line + 1;
  if (node.IsScalar()) {
    out.kind = Value::Kind::kScalar;
    out.text = ToValidUtf8(node.Scalar());
  } else if (node.IsSequence()) {
    out.kind = Value::Kind::kList;
    out.text = "[...]";
    for (const auto& item : node) {
      Value& added = out.items.emplace_back(Value{.joined = IsJoined(text, item.Mark().pos)});
      if (!Convert(text, item, depth + 1, room, added)) return false;
    }
  } else if (node.IsMap()) {
    out.kind = Value::Kind::kMap;
    out.text = "{...}";
    for (const auto& entry : node) {
      Value& item = out.items.emplace_back(Value{.key = ToValidUtf8(entry.first.Scalar())});
      if (!Convert(text, entry.second, depth + 1, room, item)) return false;
      item.line = entry.first.Mark().line + 1;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Value> ParseYaml(std::string_view file, std::string_view text) {
  if (std::ssize(text) > kLargestYaml) return OverLimit(file, ": YAML may hold at most ", FormatBytes(kLargestYaml));
  try {
    Value root;
    Bytes room = 16 * kLargestYaml;
    const YAML::Node* only = nullptr;
    // YAML forbids indenting with tabs, but editors do it.
    const std::string spaced = absl::StrReplaceAll(text, {{"\t", "  "}});
    StallCheck::Run(spaced);
    const std::vector<YAML::Node> documents = YAML::LoadAll(spaced);
    for (const YAML::Node& document : documents) {
      if (document.IsNull()) continue;
      if (only != nullptr && only->IsScalar()) {
        return BadInput(file, ":", only->Mark().line + 1, ": this is no key with a value; start a title with '#'");
      }
      if (only != nullptr) return BadInput(file, ":", document.Mark().line + 1, ": a second YAML document starts here");
      only = &document;
    }
    if (only != nullptr && !Convert(spaced, *only, 0, room, root)) {
      return OverLimit(file, ": holds too many values, or nests them more than ", kDeepestDocument, " deep");
    }
    RETURN_IF_ERROR(RefuseThousandsMarks(file, root));
    return root;
  } catch (const YAML::Exception& error) {
    return BadInput(file, ":", error.mark.line + 1, ": not valid YAML: ", ToValidUtf8(error.msg));
  }
}

}  // namespace orrery
