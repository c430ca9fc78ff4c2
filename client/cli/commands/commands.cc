#include "client/cli/commands/commands.h"

#include <map>

#include "absl/base/no_destructor.h"

namespace orrery::cli {
namespace {

std::multimap<int, CommandRow::Declare>& CommandTable() {
  static absl::NoDestructor<std::multimap<int, CommandRow::Declare>> table;
  return *table;
}

}  // namespace

CommandRow::CommandRow(int place, Declare declare) noexcept { CommandTable().emplace(place, declare); }

std::unique_ptr<Command> DeclareProgram(Session& session) {
  auto program =
      std::make_unique<Command>("orrery", "Predicts how a machine-learning job runs on hardware that you do not have.",
                                "orrery simulate --collective all_reduce --size 1GiB --phys-topo fattree:128");
  session.DeclareGlobalOptions(*program);
  for (const auto& [place, declare] : CommandTable()) declare(*program, session);
  return program;
}

}  // namespace orrery::cli
