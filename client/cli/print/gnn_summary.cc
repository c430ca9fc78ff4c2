#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "base/units.h"
#include "client/cli/print/summary.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string FinePercent(double share) { return absl::StrFormat("%.2f%%", 100 * share); }

std::string When(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(time.seconds()), absl::LocalTimeZone());
}

void AddUsage(const v1::GnnUsage& usage, Rows& facts) {
  facts.push_back({"time", absl::StrFormat("%.2f s (%.2f s of processor time)", usage.wall_s(), usage.cpu_s())});
  facts.push_back(
      {"peak memory", absl::StrCat(FormatBytes(usage.peak_memory_bytes()), " of ", FormatBytes(usage.memory_bytes()))});
  facts.push_back({"disk", absl::StrCat(FormatBytes(usage.read_bytes()), " read, ", FormatBytes(usage.written_bytes()),
                                        " written")});
}

// As `orrery gnn infer` takes them. Numbers are left out where they are PyG's defaults.
std::string AsOptions(const v1::GnnSettings& settings) {
  if (settings.activation().empty()) return "the saved computation";
  std::string text = "--plain-stack --activation " + settings.activation();
  const auto number = [&](const char* name, bool present, double value, double usual) {
    if (present && value != usual) absl::StrAppend(&text, " ", name, " ", value);
  };
  number("--activation-slope", settings.has_activation_slope(), settings.activation_slope(), 0.01);
  if (!settings.aggregator().empty()) absl::StrAppend(&text, " --aggregator ", settings.aggregator());
  if (settings.normalize()) absl::StrAppend(&text, " --normalize");
  number("--attention-slope", settings.has_attention_slope(), settings.attention_slope(), 0.2);
  number("--batch-norm-eps", settings.has_batch_norm_eps(), settings.batch_norm_eps(), 1e-5);
  if (!settings.final_activation().empty()) absl::StrAppend(&text, " --final-activation ", settings.final_activation());
  return text;
}

std::string ModelOf(const v1::GnnEmbeddingSet& set) {
  const bool hidden = set.model().layer() < set.layers();
  return absl::StrCat(set.architecture(), hidden ? absl::StrCat(", layer ", set.model().layer()) : "",
                      set.model().precision().empty() ? "" : ", in ", set.model().precision());
}

std::string AccuracyOf(const v1::GnnAccuracy& split) { return split.nodes() > 0 ? FinePercent(split.accuracy()) : "-"; }

}  // namespace

std::string Summary(const v1::GnnImportResult& result) {
  const v1::GnnGraph& graph = result.graph();
  Rows facts = {{"partitions", absl::StrCat(graph.partitions())}, {"edge cut", FinePercent(graph.edge_cut())}};
  if (result.dropped_edges() > 0) {
    facts.push_back({"dropped", Counted(result.dropped_edges(), "edge") + " to or from unknown nodes"});
  }
  if (graph.weighted()) facts.push_back({"edge weights", "stored"});
  if (graph.float16_features()) facts.push_back({"features", "float16, which holds them exactly"});
  if (graph.text_ids()) facts.push_back({"ids", "text"});
  if (graph.classes() > 0) facts.push_back({"classes", absl::StrCat(graph.classes())});
  if (!graph.splits().empty()) facts.push_back({"splits", absl::StrJoin(graph.splits(), ", ")});
  facts.push_back({"size", FormatBytes(graph.size_bytes())});
  AddUsage(result.usage(), facts);
  return absl::StrCat("Imported ", graph.name(), ", version ", graph.version(), ": ", Counted(graph.nodes(), "node"),
                      ", ", Counted(graph.edges(), "directed edge"), ", ", Counted(graph.features(), "feature"), "\n",
                      Table("ll", facts));
}

std::string Summary(const v1::GnnInferResult& result) {
  const v1::GnnEmbeddingSet& set = result.set();
  Rows facts = {{"model", ModelOf(set)},
                {"settings", AsOptions(set.model().settings())},
                {"graph", absl::StrCat(set.graph(), ", version ", set.graph_version())},
                {"neighbours", FinePercent(result.outside_share()) + " outside their partition"}};
  if (!result.plan().empty()) facts.push_back({"plan", result.plan()});
  if (result.has_precision_error()) {
    facts.push_back(
        {"precision",
         absl::StrFormat("%s rows, %s products; the probe's output changes by %.1e", set.model().precision(),
                         result.products_in_16_bits() ? set.model().precision() : "fp32", result.precision_error())});
  }
  if (result.split_partitions() > 0) {
    facts.push_back({"split", Counted(result.split_partitions(), "partition") + ", to fit the budget"});
  }
  if (result.resumed_layers() > 0) facts.push_back({"resumed", absl::StrCat("after layer ", result.resumed_layers())});
  for (const v1::GnnLayerTime& layer : result.layer_times()) {
    facts.push_back({layer.layer() == 0 ? "preparing" : absl::StrCat("layer ", layer.layer()),
                     absl::StrFormat("%.2f s (%.2f s waiting for the disk)", layer.wall_s(), layer.waiting_s())});
  }
  AddUsage(result.usage(), facts);
  Rows accuracy = {{"split", "accuracy", "correct", "labelled"}};
  for (const v1::GnnAccuracy& split : set.accuracy()) {
    accuracy.push_back({split.split(), AccuracyOf(split), absl::StrCat(split.correct()), absl::StrCat(split.nodes())});
  }
  return absl::StrCat("Published ", set.name(), ", version ", set.version(), ": ", Counted(set.width(), "value"),
                      " for each of ", Counted(set.nodes(), "node"), "\n", Table("ll", facts),
                      set.accuracy().empty() ? "" : "\n" + Table("lrrr", accuracy));
}

std::string Summary(const v1::GnnVerifyResult& result) {
  Rows trials = {{"settings", "largest error", "at node", ""}};
  for (const v1::GnnTrial& trial : result.trials()) {
    trials.push_back({AsOptions(trial.settings()), absl::StrFormat("%.1e", trial.largest_error()), trial.worst_id(),
                      trial.matches() ? "matches" : ""});
  }
  const std::string rows = Counted(result.compared_nodes(), "expected row");
  const std::string best = AsOptions(result.best().settings());
  std::string verdict = absl::StrCat("The model gives the ", rows, " with ", best);
  if (!result.matches()) {
    verdict = absl::StrCat(
        result.best().settings().activation().empty()
            ? absl::StrCat("The model does not give the ", rows)
            : absl::StrCat("No settings give the ", rows, "; the closest are ", best),
        "\nCheck that PyG ran in eval mode, without sampling, on the same edges (--undirected?) and features.");
  } else if (!result.set().empty() && result.trials(0).matches()) {
    verdict = absl::StrCat(result.set(), " matches the ", rows);
  } else if (!result.set().empty()) {
    verdict = absl::StrCat(result.set(), " does not match the ", rows, ". Compute it again with ", best);
  }
  return absl::StrCat(verdict, "\n\n", Table("lrrl", trials));
}

std::string Summary(const v1::ListGnnDataResponse& list) {
  Rows graphs = {{"name", "version", "nodes", "edges", "features", "partitions", "edge cut", "size", "imported"}};
  for (const v1::GnnGraph& graph : list.graphs()) {
    graphs.push_back({graph.name(), absl::StrCat(graph.version()), absl::StrCat(graph.nodes()),
                      absl::StrCat(graph.edges()), absl::StrCat(graph.features()), absl::StrCat(graph.partitions()),
                      FinePercent(graph.edge_cut()), FormatBytes(graph.size_bytes()), When(graph.create_time())});
  }
  Rows sets = {{"name", "version", "graph", "model", "size", "published", "accuracy"}};
  const auto add_set = [&](const v1::GnnEmbeddingSet& set, const std::string& name) {
    const auto split = [](std::string* out, const v1::GnnAccuracy& one) {
      absl::StrAppend(out, one.split(), " ", AccuracyOf(one));
    };
    sets.push_back({name, absl::StrCat(set.version()), absl::StrCat(set.graph(), " v", set.graph_version()),
                    ModelOf(set), FormatBytes(set.size_bytes()), When(set.create_time()),
                    absl::StrJoin(set.accuracy(), ", ", split)});
  };
  for (const v1::GnnEmbeddingSet& set : list.sets()) {
    add_set(set, set.name());
    const auto previous = std::ranges::find(list.previous_sets(), set.name(), &v1::GnnEmbeddingSet::name);
    if (previous != list.previous_sets().end()) add_set(*previous, "  previous");
  }
  return absl::StrCat(
      list.graphs().empty() ? "There are no graphs.\n" : "Graphs\n" + Table("lrrrrrrrl", graphs),
      list.sets().empty() ? "There are no embedding sets.\n" : "\nEmbedding sets\n" + Table("lrllrll", sets));
}

const Printer<v1::GnnImportResult> kGnnImportPrinter(Summary);
const Printer<v1::GnnInferResult> kGnnInferPrinter(Summary);
const Printer<v1::GnnVerifyResult> kGnnVerifyPrinter(Summary);

}  // namespace orrery::cli
