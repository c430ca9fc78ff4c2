#include "engine/formats/chakra/assembly.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster {
namespace {

constexpr size_t kMostRoles = 64'000'000;  // groups and peers, summed over all ranks

// The groups in the world that one name in the traces stands for.
struct Placement {
  GroupId first = kWorldGroup;
  bool in_each_block = false;  // block b has the group first + b
  std::vector<Rank> sorted;    // the members of the first; empty if every rank belongs
  std::string source;
};

class Assembler {
 public:
  Assembler(Recording recording, const GroupDefinitions& from_file, uint32_t world)
      : recording_(std::move(recording)), from_file_(from_file), recorded_(recording_.ranks.size()), world_(world) {
    file_is_virtual_ = std::ranges::any_of(from_file, [&](const auto& entry) { return IsVirtual(entry.second); });
  }

  absl::StatusOr<Workload> Assemble(Warnings& warnings) {
    RETURN_IF_ERROR(CheckSize());
    for (Rank rank = 0; rank < recorded_; ++rank) RETURN_IF_ERROR(CheckPeers(rank));
    workload_.groups.push_back(WorldGroup(world_));
    RETURN_IF_ERROR(PlaceGroups(warnings));
    workload_.ranks.resize(world_);
    for (Rank rank = 0; rank < world_; ++rank) RETURN_IF_ERROR(Bind(rank));
    for (const RecordedRank& rank : recording_.ranks) workload_.files.push_back(rank.file);
    workload_.graphs = std::move(recording_.graphs);
    return std::move(workload_);
  }

 private:
  bool IsVirtual(const GroupDefinition& group) const {
    return std::ranges::any_of(group.members, [&](Rank rank) { return rank >= recorded_; });
  }

  // "file: node 7" for the first operation of a recorded rank that uses a role.
  std::string FirstUse(Rank rank, uint32_t role, bool as_group) const {
    const RecordedRank& recorded = recording_.ranks[rank % recorded_];
    const std::span<const Op> ops = recording_.graphs[recorded.graph].ops();
    const auto use = std::ranges::find_if(ops, [&](const Op& op) {
      const bool message = op.kind == OpKind::kSend || op.kind == OpKind::kReceive;
      return op.role == role && (as_group ? op.kind == OpKind::kCollective : message);
    });
    return absl::StrCat(recorded.file, ": node ", use->id);
  }

  absl::Status CheckSize() const {
    if (world_ < recorded_) {
      return BadInput("--virtual-world ", world_, " is less than the workload's ", recorded_,
                      " ranks; it can only expand a workload");
    }
    size_t roles = 0;
    for (const RecordedRank& rank : recording_.ranks) roles += rank.roles.groups.size() + rank.roles.peers.size();
    if (roles * (world_ / recorded_) <= kMostRoles) return absl::OkStatus();
    return OverLimit("the ranks of a workload may use at most ", kMostRoles, " groups and peers in all");
  }

  absl::Status CheckWholeBlocks(std::string_view what) const {
    if (world_ % recorded_ == 0) return absl::OkStatus();
    return BadInput("--virtual-world ", world_, " must be a multiple of the workload's ", recorded_, " ranks, because ",
                    what, " in each block of ", recorded_);
  }

  absl::Status CheckPeers(Rank rank) const {
    const std::vector<Rank>& peers = recording_.ranks[rank].roles.peers;
    for (uint32_t role = 0; role < peers.size(); ++role) {
      if (peers[role] == rank) {
        return BadInput(FirstUse(rank, role, false), " names rank ", rank, " as its peer, which is its own rank");
      }
      if (peers[role] >= recorded_) {
        return BadInput(FirstUse(rank, role, false), " names rank ", peers[role], " as its peer, but the workload has ",
                        Counted(recorded_, "rank"), " (0 to ", recorded_ - 1, ")");
      }
    }
    return peers.empty() ? absl::OkStatus() : CheckWholeBlocks("its sends and receives repeat");
  }

  absl::Status PlaceGroups(Warnings& warnings) {
    GroupDefinitions users;
    for (Rank rank = 0; rank < recorded_; ++rank) {
      for (const std::string& name : recording_.ranks[rank].roles.groups) users[name].members.push_back(rank);
    }
    std::vector<std::string> undefined;
    for (const auto& [name, used_by] : users) {
      if (name.empty()) {
        placements_[name] = {};
      } else if (const auto listed = from_file_.find(name); listed != from_file_.end()) {
        RETURN_IF_ERROR(Place(name, listed->second, file_is_virtual_));
      } else if (const auto traced = recording_.defined_groups.find(name); traced != recording_.defined_groups.end()) {
        RETURN_IF_ERROR(Place(name, traced->second, IsVirtual(traced->second)));
      } else {
        RETURN_IF_ERROR(Place(name, used_by, false));
        undefined.push_back(Quoted(name));
      }
    }
    if (!from_file_.empty() && users.size() == users.count("")) {
      warnings.Add(from_file_.begin()->second.source, " has no effect: no collective of the workload names a group");
    }
    WarnOfUndefined(std::move(undefined), warnings);
    return absl::OkStatus();
  }

  static void WarnOfUndefined(std::vector<std::string> names, Warnings& warnings) {
    constexpr size_t kMostShown = 8;
    if (names.empty()) return;
    if (names.size() > kMostShown) {
      names[kMostShown] = absl::StrCat("and ", names.size() - kMostShown, " more");
      names.resize(kMostShown + 1);
    }
    warnings.Add("nothing defines ", names.size() == 1 ? "group " : "groups ", absl::StrJoin(names, ", "), ", so ",
                 names.size() == 1 ? "it" : "each", " is taken to be the ranks that use it; --comm-group sets them");
  }

  absl::Status Place(const std::string& name, const GroupDefinition& definition, bool as_it_is) {
    Placement& placement = placements_[name];
    const std::vector<Rank>& members = definition.members;
    if (members.empty()) return absl::OkStatus();
    if (const Rank last = std::ranges::max(members); last >= world_) {
      return BadInput(definition.source, ": group ", Quoted(name), " names rank ", last, ", but the workload has ",
                      Counted(world_, "rank"), " (0 to ", world_ - 1, ")");
    }
    const uint32_t block = as_it_is ? world_ : recorded_;
    const bool of_all = members.size() == block;
    if (of_all && std::ranges::is_sorted(members)) return absl::OkStatus();

    placement.first = workload_.groups.size();
    if (!of_all) {
      if (!as_it_is) RETURN_IF_ERROR(CheckWholeBlocks(absl::StrCat("group ", Quoted(name), " repeats")));
      placement.in_each_block = !as_it_is;
      placement.sorted = members;
      placement.source = definition.source;
      std::ranges::sort(placement.sorted);
    }
    for (Rank base = 0; base < world_; base += block) {
      if (base == 0 || !of_all) workload_.groups.push_back({base == 0 ? name : absl::StrCat(name, "+", base), {}});
      for (const Rank member : members) {
        if (base + member < world_) workload_.groups.back().members.push_back(base + member);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Bind(Rank rank) {
    const Rank original = rank % recorded_;
    const RecordedRank& recorded = recording_.ranks[original];
    RankBinding& binding = workload_.ranks[rank];
    binding.graph = recorded.graph;
    for (const Rank peer : recorded.roles.peers) binding.peers.push_back(rank - original + peer);
    for (const std::string& name : recorded.roles.groups) {
      const Placement& placement = placements_.at(name);
      const Rank member = placement.in_each_block ? original : rank;
      if (!placement.sorted.empty() && !std::ranges::binary_search(placement.sorted, member)) {
        return BadInput(FirstUse(rank, binding.groups.size(), true), " uses group ", Quoted(name), ", but ",
                        placement.source, " does not list rank ", rank, " in that group");
      }
      binding.groups.push_back(placement.first + (placement.in_each_block ? rank / recorded_ : 0));
    }
    return absl::OkStatus();
  }

  Recording recording_;
  const GroupDefinitions& from_file_;
  uint32_t recorded_;
  uint32_t world_;
  bool file_is_virtual_ = false;
  std::map<std::string, Placement> placements_;
  Workload workload_;
};

}  // namespace

absl::StatusOr<Workload> AssembleWorkload(Recording recording, const GroupDefinitions& from_file, uint32_t world,
                                          Warnings& warnings) {
  return Assembler(std::move(recording), from_file, world).Assemble(warnings);
}

}  // namespace orrery::cluster
