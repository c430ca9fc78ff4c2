// The files that people may take for tables, by their first bytes.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

using namespace std::string_view_literals;

struct OtherFormat {
  std::string_view name;
  std::vector<std::string_view> marks;
  std::string_view advice = "save the table as Parquet, .npy or CSV";
  size_t offset = 0;
};

constexpr std::string_view kUnpack = "unpack it first; only gzip of text is read as it is";
constexpr std::string_view kListEdges = "list one edge a line";

const OtherFormat* FindBinaryFormat(std::string_view start) {
  static const std::vector<OtherFormat> kFormats = {
      {"an Arrow or Feather file", {"ARROW1\0"sv, "FEA1\0"sv, "\xff\xff\xff\xff"}},
      {"an ORC file", {"ORC\0"sv, "ORC\n\x06", "ORC\x11"}},
      {"an Avro file", {"Obj\1"}},
      {"an HDF5 file", {"\x89HDF"}},
      {"a MATLAB file", {"MATLAB 5", "MATLAB 7"}},
      {"an SQLite database", {"SQLite format 3"}},
      {"an Excel workbook", {"\xd0\xcf\x11\xe0"}},
      {"a Python pickle", {"\x80\2", "\x80\3", "\x80\4", "\x80\5"}},
      {"a safetensors file", {"\0\0\0\0{"sv}, "save each tensor with numpy.save", 4},
      {"a tar archive", {"ustar\0"sv, "ustar  \0"sv}, kUnpack, 257},
      {"a zstd file", {"\x28\xb5\x2f\xfd"}, kUnpack},
      {"a bzip2 file", {"1AY&SY"}, kUnpack, 4},
      {"an xz file", {"\3757zXZ"}, kUnpack},
      {"an LZ4 file", {"\x04\x22\x4d\x18"}, kUnpack},
      {"a gzipped .npy file", {kNpyMagic}, kUnpack},
      {"a gzipped Parquet file", {"PAR1"}, kUnpack},
  };
  const auto found = std::ranges::find_if(kFormats, [&](const OtherFormat& format) {
    const std::string_view rest = start.substr(std::min(format.offset, start.size()));
    return std::ranges::any_of(format.marks, [&](std::string_view mark) { return rest.starts_with(mark); });
  });
  return found == kFormats.end() ? nullptr : &*found;
}

// The marks leave out white space.
const OtherFormat* FindTextFormat(std::string_view start) {
  static const std::vector<OtherFormat> kFormats = {
      {"a Matrix Market file", {"%%matrixmarket"}, kListEdges},
      {"a GraphML, GEXF or other XML file", {"<?xml", "<graphml", "<gexf"}, kListEdges},
      {"an HTML page", {"<!doctype", "<html"}, "its download may have failed"},
      {"a GML file", {"graph[", "creator\""}, kListEdges},
      {"a Graphviz file", {"digraph{", "digraphg{", "graph{", "graphg{", "strictdigraph", "strictgraph"}, kListEdges},
      {"a Pajek file", {"*vertices", "*network"}, kListEdges},
      {"a JSON file", {"{\"", "[{", "[["}},
      {"a Git LFS pointer", {"versionhttps://git-lfs"}, "run `git lfs pull`"},
  };
  std::string text = absl::AsciiStrToLower(absl::StripPrefix(start, "\xef\xbb\xbf").substr(0, 256));
  std::erase_if(text, absl::ascii_isspace);
  const auto found = std::ranges::find_if(kFormats, [&](const OtherFormat& format) {
    return std::ranges::any_of(format.marks, [&](std::string_view mark) { return text.starts_with(mark); });
  });
  return found == kFormats.end() ? nullptr : &*found;
}

}  // namespace

absl::Status RefuseOtherFormats(const std::string& name, std::string_view start) {
  const OtherFormat* format = FindBinaryFormat(start);
  if (format == nullptr) format = FindTextFormat(start);
  if (format == nullptr) return absl::OkStatus();
  return BadInput(name, " is ", format->name, ", which is not supported; ", format->advice);
}

}  // namespace orrery::gnn
