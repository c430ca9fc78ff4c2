// One graph in the forms that people hold it in: each gives the same stored graph, or a refusal with the cause.
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "engine/gnn/graph/node_index.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/scramble.h"
#include "tests/engine/gnn/gnn_fixture.h"
#include "tests/support/gzip.h"

namespace orrery::gnn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class DataForms : public GnnTest {
 protected:
  const std::string edges = "0 1\n2 1\n1 2\n";
  const std::string features = "1 0.5\n2 -8\n4 16\n";
  const std::string plain = "0(1 0.5)< 1(2 -8)<0,2 2(4 16)<1";

  static orrery::v1::InputFile Saved(const std::string& name) { return Recorded("../gnn-tables/" + name); }

  template <typename T>
  Array<T> Load(const char* name, int64_t count) {
    return LoadArray<T>(workspace, graph / name, count).value();
  }

  // Imports a graph of one partition, and describes each stored node as "id(features)<sources", or gives the error.
  std::string Stored() {
    const auto imported = Import();
    if (!imported.ok()) return std::string(imported.status().message());
    const Layout layout = Layout::Load(graph).value();
    const NodeIndex index = NodeIndex::Open(graph).value();
    const auto degrees = Load<Degree>(kDegreesFile, layout.nodes);
    const auto sources = Load<uint32_t>(kEdgesFile, layout.edges);
    std::vector<float> rows(layout.nodes * StrideOf(layout.features));
    Widen(layout.feature_precision,
          Load<char>(kFeaturesFile, layout.nodes * layout.feature_format().row_bytes()).data(), rows);
    std::vector<std::string> nodes;
    for (int64_t node = 0, edge = 0; node < layout.nodes; ++node) {
      EXPECT_EQ(index.PositionOf(index.IdAt(node)), node);
      std::vector<std::string> from;
      while (from.size() < degrees[node].neighbours) from.push_back(index.IdAt(sources[edge++]));
      const std::span<const float> row(&rows[node * StrideOf(layout.features)], layout.features);
      nodes.push_back(absl::StrCat(index.IdAt(node), "(", absl::StrJoin(row, " "), ")<", absl::StrJoin(from, ",")));
    }
    return absl::StrJoin(nodes, " ");
  }

  std::string Stored(std::string_view edge_text, std::string_view feature_text) {
    UseGraph(edge_text, feature_text);
    return Stored();
  }

  // Each node's class, -1 for none, and 100 more if it is in a split.
  absl::StatusOr<std::vector<int>> Classes() {
    RETURN_IF_ERROR(Import().status());
    std::vector<int> classes;
    for (const Label label : Load<Label>(kLabelsFile, 3)) {
      classes.push_back(static_cast<int>(label.class_plus_one) - 1 + (label.splits != 0 ? 100 : 0));
    }
    return classes;
  }
};

TEST_F(DataForms, ParquetAndNpzAsTheirLibrariesWriteThem) {
  *import.mutable_edges() = Saved("empty.parquet");
  *import.add_more_edges() = Saved("edges.parquet");
  *import.mutable_features() = Saved("list.parquet");
  EXPECT_EQ(Stored(), plain);
  *import.mutable_features() = Saved("pandas.parquet");
  EXPECT_EQ(Stored(), "2(4 16)<1 0(1 0.5)< 1(2 -8)<2,0");
  *import.mutable_features() = Saved("ragged.parquet");
  EXPECT_THAT(Stored(), HasSubstr("ragged.parquet: row 1: the list 'x' has 3 values, but must have 2"));
  *import.mutable_features() = Saved("null.parquet");
  EXPECT_THAT(Stored(), HasSubstr("null.parquet: row 1: feature 0 is NaN or missing"));
  *import.mutable_features() =
      Write("cut", SharedBytes::Read(Saved("list.parquet").server_path())->view().substr(0, 99));
  EXPECT_THAT(Import(), IsBadInput("cut cannot be read as Parquet"));

  import.Clear();
  *import.mutable_features() = *import.mutable_edges() = Saved("edges.npz");
  EXPECT_EQ(Stored(), plain);
  *import.mutable_labels() = Saved("edges.npz");
  EXPECT_THAT(Import(), IsBadInput("edges.npz holds the arrays 'edge_index', 'x'"));
}

TEST_F(DataForms, ParquetWithTextIdsAndLabelsBesideTheFeatures) {
  *import.mutable_edges() = Saved("text_edges.parquet");
  *import.mutable_features() = Saved("text_list.parquet");
  EXPECT_THAT(Import(), IsBadInput("the column 'name' has the type 'VARCHAR', which holds no numbers"));
  import.set_node_id_column("name");
  import.set_label_column("y");
  const std::string last = "a name, with 'quotes' and é";
  EXPECT_EQ(Stored(), absl::StrCat("ann(1 0.5)< 007(2 -8)<ann,", last, " ", last, "(4 16)<007"));
  EXPECT_THAT(Classes(), IsOkAndHolds(ElementsAre(1, -1, 0)));
}

TEST_F(DataForms, ParquetTooWideForOnePassGivesTheSameRows) {
  UseGraph(edges, "");
  *import.mutable_features() = Saved("wide.parquet");
  const std::string in_one_pass = Stored();
  EXPECT_THAT(in_one_pass, testing::AllOf(HasSubstr("1(0.5 1.5 2.5 "), HasSubstr(" -298 -299)<1")));
  workspace.memory = kProcessBytes + 26 * kMiB;
  EXPECT_EQ(Stored(), in_one_pass);
}

TEST_F(DataForms, TextIdsInAnyTextForm) {
  const std::string expected = "ann(1 0.5)< b b(2 -8)<ann,#c #c(4 16)<b b";
  const std::string named = "id,p,q\nann,1,0.5\nb b,2,-8\n# a note, of three, parts\n#c,4,16\n";
  for (const char* text :
       {"src,dst\nann,b b\n#c,b b\nb b,#c\n", "#c,b b\nann,b b\nb b,#c\n", "ann\tb b\n#c\tb b\nb b\t#c\n",
        "My graph\nbuyer;seller\n#c;\"b b\"\nann;b b\nb b;#c", "0,1\nann,b b\n#c,b b\nb b,#c\n"}) {
    EXPECT_EQ(Stored(text, named), expected) << text;
  }
  UseGraph("ann,b b\n#c,b b\nb b,#c\n", "ann,1,0.5\nb b,2,-8\n#c,4,16\n");
  EXPECT_THAT(Import().status().message(), HasSubstr("`node_id_column`"));
  import.set_id_column(true);
  EXPECT_EQ(Stored(), expected);
  const std::string utf32 = BytesOf<char32_t>({'a', 'n', 'n', 'b', ' ', 'b', '#', 'c', 0});
  for (const std::string& list : {std::string("ann\nb b\n#c\n"), std::string("node_id\nann\nb b\n#c\n"),
                                  Npy("<U3", "3,", utf32), Npy("|S3", "3,", std::string("annb b#c\0", 9))}) {
    UseGraph("ann,b b\n#c,b b\nb b,#c\n", features);
    *import.mutable_node_ids() = Write("ids", list);
    EXPECT_EQ(Stored(), expected) << list;
  }
  EXPECT_EQ(NodeIndex::Open(graph)->PositionOf("an"), std::nullopt);
}

TEST_F(DataForms, NoOddFirstRowTakesTheHeadersPlace) {
  EXPECT_EQ(Stored("src,dst\na|1;2,b\nb,c\n", "id,p\na|1;2,1\nb,2\nc,3\n"), "a|1;2(1)< b(2)<a|1;2 c(3)<b");
  EXPECT_THAT(Stored("src,dst\na\nb,c\n", "id,p\nb,2\nc,3\n"), HasSubstr("edges:2: this row has 1 values"));
  EXPECT_THAT(Stored("b,c\n", "id,p,q\na,1,\nb,2,2\nc,3,3\n"), HasSubstr("x:2: this row has 2 values"));
  EXPECT_EQ(Stored(edges, "user_id,p,q\n-,years,kg\n0,1,0.5\n1,2,-8\n2,4,16\n"), plain);
  EXPECT_EQ(Stored("My graph, again\ntarget,source\n1,0\n1,2\n2,1\n", features), plain);
}

TEST_F(DataForms, IdsAreTextIfAnyOfThemIs) {
  EXPECT_EQ(Stored("7,007\n", "id,p\n7,1\n007,2\n"), "7(1)< 007(2)<7");
  EXPECT_EQ(Stored("1e3,2\nx,2\n", "id,p\n1e3,1\n2,2\nx,3\n"), "1e3(1)< 2(2)<1e3,x x(3)<");
  EXPECT_EQ(Stored("1000,2\n", "id,p\n1e3,1\n2.0,2\n"), "1000(1)< 2(2)<1000");
  EXPECT_THAT(Stored("a,b\n", "id,p\na,1\nb,2\na,3\n"), HasSubstr("x: the id 'a' is given twice, to rows 0 and 2"));
  EXPECT_THAT(Stored("a,b\nb,B\n", "id,p\na,1\nb,2\n"), HasSubstr("edges:2: node 'B' is not among the ids in x"));
  EXPECT_THAT(Stored("src,dst\na,b\n", features), HasSubstr("If your ids are text"));
}

// The second word undoes what the first changed, under the first seed only.
TEST_F(DataForms, TwoIdsWithOneHashStayApart) {
  const auto word_of = [](const std::string& text) { return *reinterpret_cast<const uint64_t*>(text.data()); };
  const uint64_t start = Scramble(uint64_t{1} << 32 | 16);
  const std::string first = "aaaaaaaabbbbbbbb";
  std::string second;
  for (int n = 1'000'000; second.empty() || !std::ranges::all_of(second, absl::ascii_isalnum); ++n) {
    second = absl::StrCat("n", n);
    second += BytesOf<uint64_t>(
        {Scramble(start ^ word_of(first)) ^ word_of(first.substr(8)) ^ Scramble(start ^ word_of(second))});
  }
  ASSERT_EQ(HashOfId(first, 0), HashOfId(second, 0));
  EXPECT_EQ(Stored(absl::StrCat(first, ",", second), absl::StrCat("id,p\n", first, ",1\n", second, ",2\n")),
            absl::StrCat(first, "(1)< ", second, "(2)<", first));
}

TEST_F(DataForms, EdgeColumnsAreTakenByNameOrRefused) {
  EXPECT_EQ(Stored(":END_ID(P),:TYPE,:START_ID(P)\n1,K,0\n1,K,2\n2,K,1\n", features), plain);
  EXPECT_EQ(Stored("citing,cited\n0,1\n2,1\n1,2\n", features), plain);
  EXPECT_THAT(Stored("dst,other\n1,0\n", features), HasSubstr("`edge_columns`"));
  EXPECT_THAT(Stored("head,relation,tail\n0,0,1\n2,0,1\n1,0,2\n", features), HasSubstr("`edge_columns`"));
  import.add_edge_columns("HEAD");
  import.add_edge_columns("tail");
  EXPECT_EQ(Stored(), plain);
  import.set_edge_weight_column("w");
  EXPECT_THAT(Import(), IsBadInput("edges has no column 'w'; it has 'head', 'relation', 'tail'"));

  UseGraph("target,source\n1,0\n", features);
  *import.add_more_edges() = Write("rest", "1,2\n");
  EXPECT_THAT(Import(), IsBadInput("rest has no header, so its columns may or may not be those of edges"));
}

TEST_F(DataForms, AColumnOfIdsIsNeverAFeature) {
  for (const char* heading : {"user_id", "userId", "paper id", "Unnamed: 0", "person:ID"}) {
    EXPECT_EQ(Stored(edges, absl::StrCat(heading, ",valid,acid\n0,1,0.5\n1,2,-8\n2,4,16\n")), plain) << heading;
  }
  EXPECT_EQ(Stored(edges, "$,%\n1,0.5\n2,-8\n4,16\n"), plain);
  EXPECT_EQ(Stored(edges, "p,ID,q\n1,0,0.5\n2,1,-8\n4,2,16\n"), plain);
  EXPECT_THAT(Stored(edges, "p,user_id\n1,0\n2,1\n4,2\n"), HasSubstr("x: column 2, 'user_id', is headed as ids"));
  EXPECT_THAT(Stored(edges, "user_id,q,shop_id,p\n0,0.5,9,1\n1,-8,9,2\n2,16,9,4\n"), HasSubstr("'shop_id', is headed"));
  import.set_node_id_column("user_id");
  EXPECT_THAT(Stored(), HasSubstr("'shop_id', is headed"));
  import.add_feature_columns("p");
  import.add_feature_columns("q..shop_id");
  EXPECT_EQ(Stored(), "0(1 0.5 9)< 1(2 -8 9)<0,2 2(4 16 9)<1");
}

TEST_F(DataForms, AThousandsMarkIsNeverADecimalMark) {
  for (const char* text :
       {"p,q\n1,\"52,000\"\n2,3\n4,5\n", "p;q\n1;52,000\n2;0.5\n4;0,5\n", "p;q\n1;52.000\n2;0,5\n4;5"}) {
    EXPECT_THAT(Stored(edges, text), testing::AllOf(HasSubstr("x:2: '52"), HasSubstr("thousands mark"))) << text;
  }
  EXPECT_THAT(Stored(edges, "p,q\n1,52,000\n2,3,000\n4,5,000\n"), HasSubstr("the header above it has 2"));
  EXPECT_EQ(Stored(edges, "p;q\n1,000;0,500\n2,000;-8,000\n4,000;16,000\n"), plain);
  EXPECT_EQ(Stored(edges, "p,q\n1.000,0.500\n2.000,-8.000\n4.000,16.000\n"), plain);
}

TEST_F(DataForms, PandasColumnNumbersAreNeverANode) {
  EXPECT_EQ(Stored(edges, "0,1\n1.0,0.5\n2.0,-8.0\n4.0,16.0\n"), plain);
  EXPECT_EQ(Stored(edges, "Features\n0,1\n1.0,0.5\n2.0,-8.0\n4.0,16.0\n"), plain);
  EXPECT_THAT(Stored(edges, "0,1\n1,0.5\n2,-8\n4,16\n"), HasSubstr("x:1: this line could be a row, or the column"));
  EXPECT_THAT(Stored(edges, "0\n1\n2\n4\n"), HasSubstr("x:1: this line could be a row"));
  EXPECT_EQ(Stored(edges, "p,q\n0,1\n2,-8\n4,16\n"), "0(0 1)< 1(2 -8)<0,2 2(4 16)<1");
  EXPECT_THAT(Stored("0,1,2\n2,1,7\n", features), HasSubstr("edges:1: this line could be a row"));

  std::string both_ways;
  for (int i = 0; i < 20; ++i) both_ways += "1,2\n2,1\n";
  EXPECT_THAT(Stored("0,1\n" + both_ways, features), HasSubstr("edges:1: this line could be a row"));
  UseGraph("0,1\n1,0\n" + both_ways, features);
  EXPECT_THAT(Import()->warnings(), IsEmpty());
  UseGraph("0,1\n2,1\n1,2\n", features);
  EXPECT_THAT(Import()->warnings(), ElementsAre(HasSubstr("edges:1: '0,1' was taken as an edge")));
}

TEST_F(DataForms, LabelsInAnyForm) {
  UseGraph(edges, features);
  for (const std::string& text :
       {std::string("1\n0\n1\n"), std::string("0,1\n1,0\n0,1\n"), std::string("2,1\n1,0\n0,1\n"),
        std::string("label,node\n1,2\n0,1\n1,0\n"), std::string(",id,class\n0,2,1\n1,1,0\n2,0,1\n"),
        std::string("id,cat,dog,eel\n2,0,1,0\n1,1,0,0\n0,0,1,0\n"),
        Npy("<f4", "3, 2", BytesOf<float>({0, 1, 1, 0, 0, 1}))}) {
    *import.mutable_labels() = Write("y", text);
    EXPECT_THAT(Classes(), IsOkAndHolds(ElementsAre(1, 0, 1))) << text;
  }
  *import.mutable_labels() = Write("y", "0 1\n1 1\n0 1\n");
  EXPECT_THAT(Import(), IsBadInput("y:2: these 2 columns are not one-hot"));

  UseGraph("a,b\n", "id,p\na,1\nb,2\nc,3\n");
  *import.mutable_labels() = Write("y", "c,4\na,2\n");
  import.add_splits()->set_name("test");
  for (const char* split : {"c\n", "who\nc\n", "0\n0\n1\n"}) {
    *import.mutable_splits(0)->mutable_nodes() = Write("split", split);
    EXPECT_THAT(Classes(), IsOkAndHolds(ElementsAre(2, -1, 104))) << split;
  }
}

TEST_F(DataForms, PartsFollowOneAnotherAndMustAgree) {
  UseGraph(edges, "p,q\n1,0.5\n");
  *import.add_more_features() = Write("nothing", "p,q\n");
  *import.add_more_features() = Write("rest", Gzip("p,q\n2,-8\n4,16\n"));
  EXPECT_EQ(Stored(), plain);
  Write("rest", "q,p\n-8,2\n16,4\n");
  EXPECT_THAT(Import(), IsBadInput("rest does not have the columns of x, in the same order"));
}

TEST_F(DataForms, DroppedEdgesAreCountedAndTakeTheirWeightsAlong) {
  UseGraph("0 1 5\n7 1 6\n2 1 7\n1 -1 8\n1 2 9\n", features);
  EXPECT_THAT(Import(), IsBadInput("give `drop_unknown_edges`"));
  import.set_drop_unknown_edges(true);
  import.set_edge_weight_column("3");
  for (int form = 0; form < 2; ++form) {
    EXPECT_EQ(Import()->dropped_edges(), 2);
    EXPECT_EQ(Stored(), plain);
    const auto weights = Load<float>(kWeightsFile, 3);
    EXPECT_THAT(std::vector(weights.begin(), weights.end()), ElementsAre(5, 7, 9));
    import.clear_edge_weight_column();
    *import.mutable_edge_weights() = Write("w", "weight\n5\n6\n");
    *import.add_more_edge_weights() = Write("more", "7\n8\n9\n");
  }
  UseGraph("5 6\n", features);
  import.set_drop_unknown_edges(true);
  EXPECT_THAT(Import(), IsBadInput("no edge joins two known nodes"));
}

TEST_F(DataForms, AnotherFormatIsRefusedByItsName) {
  for (const auto& [start, name] : std::vector<std::pair<std::string, std::string>>{
           {std::string("ARROW1\0\0", 8), "Arrow"},
           {"\x89HDF\r\n", "HDF5"},
           {"\x80\4\x95", "pickle"},
           {"\x28\xb5\x2f\xfd", "zstd"},
           {"[\n  {\"source\": 0}]", "JSON"},
           {"<?xml version=\"1.0\"?>\n<graphml>", "GraphML"},
           {Gzip("%%MatrixMarket matrix\n3 3 1\n1 2\n"), "Matrix Market"},
           {Gzip(Npy("<i1", "1, 2", "12")), "gzipped .npy"},
           {Safetensors({{"x", {{1, 2}}}}), "safetensors"},
           {std::string(SharedBytes::Read(GnnData("sage.pt"))->view()), "torch.save"}}) {
    EXPECT_THAT(Stored(start, features), testing::AllOf(testing::StartsWith("edges is "), HasSubstr(name)));
  }
}

}  // namespace
}  // namespace orrery::gnn
