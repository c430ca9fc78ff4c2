// A graph's tables and a model's weights.
#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "client/npy.h"
#include "engine/gnn/io/table.h"
#include "engine/gnn/model/plain_stack.h"
#include "engine/gnn/model/saved_model.h"
#include "engine/gnn/model/state_dict.h"
#include "engine/gnn/model/zip.h"
#include "tests/fuzz/targets/target.h"
#include "tests/support/gzip.h"

namespace orrery::fuzz {
namespace {

// Reads the first columns as ids and the rest as values, a few rows at a time. A single id is read as text.
bool ReadGnnTable(const std::string& path, int id_count) {
  constexpr int64_t kRowsAtOnce = 3;
  constexpr int64_t kMostReads = 1000;
  constexpr std::array kIdColumns = {0, 1};
  gnn::Workspace workspace = {.folder = Path(path).parent_path()};
  gnn::TableHints hints;
  if (id_count == 1) hints = {{"x"}, [](std::span<const std::string_view>, bool below) { return below; }, true};
  const auto opened = gnn::Table::Open(workspace, {"f", path}, hints);
  if (!Accepted(opened)) return false;
  gnn::Table& table = **opened;
  if (id_count == 2) table.TransposeIfRows(2);
  if (table.columns() < std::max(id_count, 1) || table.rows() == 0) return false;
  std::vector<int64_t> ids(kRowsAtOnce * id_count);
  std::vector<std::string> text_ids(ids.size());
  std::vector<int> value_columns(table.columns() - id_count);
  std::iota(value_columns.begin(), value_columns.end(), id_count);
  std::vector<float> values(kRowsAtOnce * value_columns.size());
  const gnn::Table::Targets targets = {std::span(kIdColumns).first(id_count), ids.data(),
                                       id_count == 1 ? text_ids.data() : nullptr, value_columns,
                                       values.empty() ? nullptr : values.data()};
  for (int reads = 0; reads < kMostReads; ++reads) {
    const absl::StatusOr<int64_t> rows = table.Read(kRowsAtOnce, targets);
    if (!Accepted(rows)) return false;
    Require(*rows >= 0 && *rows <= kRowsAtOnce);
    if (*rows < kRowsAtOnce) break;
    Require(!table.Place(*rows - 1).empty());
  }
  return true;
}

bool FuzzGnnTable(std::string_view input) {
  const std::string path = ScratchFile("table", input);
  const bool as_values = ReadGnnTable(path, 0);
  const bool with_text_ids = ReadGnnTable(path, 1);
  return ReadGnnTable(path, 2) || as_values || with_text_ids;
}

constexpr std::string_view kNpyMagic = "\x93NUMPY";

bool FuzzNpy(std::string_view input) { return input.starts_with(kNpyMagic) && FuzzGnnTable(input); }
bool FuzzNpz(std::string_view input) { return input.starts_with("PK") && FuzzGnnTable(input); }
bool FuzzParquet(std::string_view input) { return input.starts_with("PAR1") && FuzzGnnTable(input); }
bool FuzzGnnText(std::string_view input) {
  return !input.starts_with(kNpyMagic) && !input.starts_with("PAR1") && FuzzGnnTable(input);
}

Seeds NpzSeeds() { return {SourceFile("tests/data/gnn-tables/edges.npz")}; }
Seeds ParquetSeeds() {
  return {SourceFile("tests/data/gnn-tables/edges.parquet"), SourceFile("tests/data/gnn-tables/list.parquet")};
}

std::string LittleEndian(uint64_t value, int size) {
  std::string bytes;
  for (; size > 0; --size, value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

Seeds NpySeeds() {
  const std::string data(64, '\0');
  const std::string header = "{'descr': '>f2', 'fortran_order': True, 'shape': (4, 3), }\n";
  return {client::NpyHeader("<f4", {4, 4}) + data, client::NpyHeader("<i8", {2, 4}) + data,
          client::NpyHeader("|u1", {64}) + data, client::NpyHeader("<U4", {4}) + data,
          absl::StrCat(kNpyMagic, LittleEndian(2, 2), LittleEndian(header.size(), 4), header, data.substr(0, 24))};
}

Seeds GnnTextSeeds() {
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string_view("a\tb\r\n1\t2\r\n")) utf16 += LittleEndian(letter, 2);
  return {"Edges\n\nsrc,dst,w\n0,1,0.5\n\"2\",-3,1e-3\n# note\n4,5.0,7\n6,7,8\n",
          "\xef\xbb\xbfsep=;\r\nid;x;y\r\n18446744073709551615;2;0,25\r\n",
          "% note\n1 2\n3  4\n",
          utf16,
          Gzip("1|2\n3|4\n"),
          "id,a\nann,\"52,000\"\n#tag,\"0,5\"\n",
          "0,1,2\n3.0,4.0,5.0\n"};
}

bool FuzzSaved(gnn::ModelFile file) {
  const absl::StatusOr<gnn::SavedModel> saved = gnn::ReadSavedModel(std::move(file));
  if (!Accepted(saved)) return false;
  Require(gnn::ProbeError(gnn::Compile(saved->program), saved->probe) >= 0);
  return true;
}

bool FuzzWeights(std::string_view bytes) {
  absl::StatusOr<gnn::ModelFile> file = gnn::ReadModelFile(bytes, "");
  if (!Accepted(file)) return false;
  if (file->program) return FuzzSaved(*std::move(file));
  const auto stack = gnn::ReadPlainStack(std::move(file->tensors), {.batch_norm_eps = 1e-5});
  if (Accepted(stack)) gnn::Compile(stack->program);
  return true;
}

Seeds SavedModelSeeds() {
  return {SourceFile("tests/data/gnn/residual.safetensors"), SourceFile("tests/data/gnn/weighted.safetensors")};
}

// The input is a program alone, so that it may change its length. It is tried with the tensors of each seed.
bool FuzzProgram(std::string_view input) {
  static const Seeds files = SavedModelSeeds();
  return std::ranges::any_of(files, [&](const std::string& bytes) {
    return FuzzSaved({gnn::ReadModelFile(bytes, "")->tensors, std::string(input)});
  });
}

Seeds ProgramSeeds() {
  Seeds seeds = SavedModelSeeds();
  for (std::string& seed : seeds) {
    const std::string program = *gnn::ReadModelFile(seed, "")->program;
    // With the probe's own edges, it would be longer than the fuzzer's inputs.
    seed = program.substr(0, program.find(R"("probe":)")) +
           R"("probe":{"sources":[0,1,1],"targets":[1,1,2],"weights":[1,2,0.5],"tolerance":0.001}})";
  }
  return seeds;
}

// An archive without checksums of `pickle` and of storages that hold zeros.
std::string ArchiveAround(std::string_view pickle) {
  constexpr int kStorages = 32;
  std::string files;
  std::string directory;
  const auto add_file = [&](std::string_view bytes) {
    const size_t offset = files.size();
    absl::StrAppend(&files, "PK\3\4", std::string(26, '\0'), bytes);
    return offset;
  };
  const auto list = [&](std::string_view name, size_t offset, size_t size) {
    absl::StrAppend(&directory, "PK\1\2", std::string(16, '\0'), LittleEndian(size, 4), LittleEndian(size, 4),
                    LittleEndian(name.size(), 2), std::string(12, '\0'), LittleEndian(offset, 4), name);
  };
  const std::string zeros(8192, '\0');
  const size_t storage = add_file(zeros);
  for (int key = 0; key < kStorages; ++key) list(absl::StrCat("m/data/", key), storage, zeros.size());
  list("m/data.pkl", add_file(pickle), pickle.size());
  return absl::StrCat(files, directory, "PK\5\6", std::string(12, '\0'), LittleEndian(files.size(), 6));
}

// A change to a pickle within an archive would only break its checksum, so a bare one gets an archive.
bool FuzzTorchFile(std::string_view input) {
  return input.starts_with("PK") ? FuzzWeights(input) : FuzzWeights(ArchiveAround(input));
}

Seeds TorchFileSeeds() {
  Seeds seeds = {SourceFile("tests/data/gnn/gat_slope.pt")};
  for (const char* name : {"checkpoint", "gat", "gcn", "gin", "gin_pyg", "sage"}) {
    const std::string archive = SourceFile(absl::StrCat("tests/data/gnn/", name, ".pt"));
    const auto members = gnn::ListZip(archive);
    for (const auto& [path, member] : members.value()) {
      if (path.ends_with("/data.pkl")) seeds.emplace_back(member.bytes);
    }
  }
  return seeds;
}

// Likewise, a bare header gets its length and some data.
bool FuzzSafetensors(std::string_view input) {
  if (!input.starts_with('{')) return FuzzWeights(input);
  return FuzzWeights(absl::StrCat(LittleEndian(input.size(), 8), input, std::string(256, '\0')));
}

Seeds SafetensorsSeeds() {
  const std::string sage = R"({"__metadata__":{"format":"pt"},
"convs.0.lin_l.weight":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},
"convs.0.lin_l.bias":{"dtype":"F16","shape":[2],"data_offsets":[24,28]},
"convs.0.lin_r.weight":{"dtype":"BF16","shape":[2,3],"data_offsets":[28,40]}})";
  const std::string gat = R"({"c1.lin.weight":{"dtype":"F64","shape":[4,2],"data_offsets":[0,64]},
"c1.att_src":{"dtype":"F32","shape":[1,2,2],"data_offsets":[64,80]},
"c1.att_dst":{"dtype":"F32","shape":[1,2,2],"data_offsets":[80,96]}})";
  return {sage, gat, absl::StrCat(LittleEndian(sage.size(), 8), sage, std::string(40, '\0'))};
}

}  // namespace

std::vector<Target> GnnTargets() {
  return {{"npy", FuzzNpy, NpySeeds},
          {"npz", FuzzNpz, NpzSeeds},
          {"parquet", FuzzParquet, ParquetSeeds},
          {"gnn_text", FuzzGnnText, GnnTextSeeds},
          {"torch_file", FuzzTorchFile, TorchFileSeeds},
          {"safetensors", FuzzSafetensors, SafetensorsSeeds},
          {"gnn_program", FuzzProgram, ProgramSeeds}};
}

}  // namespace orrery::fuzz
