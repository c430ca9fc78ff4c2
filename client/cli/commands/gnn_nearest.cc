#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/command_line/values.h"
#include "base/text.h"
#include "client/cli/commands/gnn.h"
#include "client/cli/print/terminal.h"
#include "orrery/v1/gnn.pb.h"

namespace orrery::cli {
namespace {

absl::Status AddVector(const std::string& text, v1::FindNearestRequest& request) {
  v1::GnnVector& vector = *request.add_vectors();
  for (const std::string_view word : absl::StrSplit(text, absl::ByAnyChar(", \t\n[]"), absl::SkipEmpty())) {
    if (!absl::SimpleAtof(word, vector.mutable_values()->Add())) return BadInput(Quoted(word), " is not a number");
  }
  return absl::OkStatus();
}

absl::Status ShowNearest(Session& session, const v1::FindNearestRequest& request) {
  ASSIGN_OR_RETURN(client::Client* const client, ConnectWithoutJob(session));
  ASSIGN_OR_RETURN(const v1::FindNearestResponse found, client->FindNearest(request));
  std::vector<std::vector<std::string>> rows = {{"query", "rank", "id", "score"}};
  for (int query = 0; query < found.results_size(); ++query) {
    const v1::GnnNeighbours& best = found.results(query);
    for (int rank = 0; rank < best.ids_size(); ++rank) {
      rows.push_back({request.ids().empty() ? absl::StrCat("vector ", query) : request.ids(query),
                      absl::StrCat(rank + 1), best.ids(rank), absl::StrFormat("%.6g", best.scores(rank))});
    }
  }
  return session.Show(found, Table("rrrr", rows));
}

}  // namespace

void AddGnnNearestCommand(Command& gnn, Session& session) {
  Command& command = gnn.Subcommand("nearest", "Find the nodes whose embeddings are most like a node's or a vector",
                                    "orrery gnn nearest logits 17 42 -k 5\n"
                                    "orrery gnn nearest logits --vector 0.5,-1,2 --metric dot");
  const auto request = std::make_shared<v1::FindNearestRequest>();
  command.Argument("SET", Command::Count::kOne, "The embedding set", IntoName(*request->mutable_name()));
  command.Argument("ID", Command::Count::kAny, "Your own node ids", IntoIds(*request->mutable_ids()));
  command.Option("--vector", "X,Y,...", "Values to search for, in place of ids; repeatable",
                 [request](const std::string& text) { return AddVector(text, *request); });
  command.Option("-k,--top", "N", "How many nodes for each query [10]",
                 Parsed(ParseCount, [request](uint32_t k) { request->set_k(k); }));
  command.Option("--metric", "NAME", "cosine or dot [cosine]", IntoName(*request->mutable_metric()));
  command.Choices("cosine|dot");
  command.Flag("--include-self", "A node may be among its own results",
               [request](bool on) { request->set_include_self(on); });
  AddVersionOption(command, [request](uint32_t version) { request->set_version(version); });
  command.Action([&session, request] { return ShowNearest(session, *request); });
}

}  // namespace orrery::cli
