#include "engine/formats/chakra/assembly.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::cluster {
namespace {

class Assembler {
 public:
  Assembler(Recording recording, const GroupDefinitions& from_file)
      : recording_(std::move(recording)), from_file_(from_file), recorded_(recording_.ranks.size()) {
    file_is_virtual_ = std::ranges::any_of(from_file, [&](const auto& entry) { return IsVirtual(entry.second); });
  }

  absl::StatusOr<Expanded> Assemble(ExpandOptions options, Warnings& warnings) {
    Workload workload{.graphs = recording_.graphs, .groups = {WorldGroup(recorded_)}};
    RETURN_IF_ERROR(DefineGroups(workload, warnings));
    for (Rank rank = 0; rank < recorded_; ++rank) {
      ASSIGN_OR_RETURN(workload.ranks.emplace_back(), Bind(rank));
      workload.files.push_back(recording_.ranks[rank].file);
    }
    options.one_world_group = !has_descriptions_;
    options.plain_copies = !of_larger_world_.empty();
    if (options.plain_copies && (!options.grow.empty() || options.gradients)) {
      return BadInput(of_larger_world_.begin()->second->source,
                      " gives the groups of the expanded world, so `grow` and `gradient_bytes` have nothing to decide");
    }
    ASSIGN_OR_RETURN(Expanded expanded, Expand(std::move(workload), options, warnings));
    if (options.plain_copies) RETURN_IF_ERROR(Regroup(expanded.workload));
    return expanded;
  }

 private:
  struct Defined {
    GroupId id = 0;
    std::vector<Rank> sorted;
    std::string source;
  };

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

  absl::Status Unlisted(Rank rank, uint32_t role, std::string_view source) const {
    return BadInput(FirstUse(rank, role, true), " uses group ",
                    Quoted(recording_.ranks[rank % recorded_].roles.groups[role].name), ", but ", source,
                    " does not list rank ", rank, " in that group");
  }

  // Null if nothing defines it.
  const GroupDefinition* DefinitionOf(const std::string& name) const {
    for (const GroupDefinitions* known : {&from_file_, &recording_.defined_groups}) {
      if (const auto found = known->find(name); found != known->end()) return &found->second;
    }
    return nullptr;
  }

  absl::Status DefineGroups(Workload& workload, Warnings& warnings) {
    std::map<std::string, Group> used;
    for (Rank rank = 0; rank < recorded_; ++rank) {
      for (const GroupName& name : recording_.ranks[rank].roles.groups) {
        Group& group =
            used.try_emplace(name.name, name.name, name.members, name.description, !name.members.empty()).first->second;
        if (!group.is_pair && (group.members.empty() || group.members.back() != rank)) group.members.push_back(rank);
        has_descriptions_ |= !name.description.empty();
      }
    }
    std::vector<std::string> undefined;
    for (auto& [name, group] : used) {
      const GroupDefinition* definition = name.empty() || group.is_pair ? nullptr : DefinitionOf(name);
      const auto traced = recording_.defined_groups.find(name);
      if (group.description.empty() && traced != recording_.defined_groups.end())
        group.description = traced->second.description;
      if (name.empty() || (definition != nullptr && definition->members.empty())) {
        group.members = workload.groups[kWorldGroup].members;
      } else if (definition == nullptr) {
        if (!group.is_pair) undefined.push_back(Quoted(name));
      } else if (IsVirtual(*definition) || (file_is_virtual_ && from_file_.contains(name))) {
        of_larger_world_[name] = definition;
        group.members = workload.groups[kWorldGroup].members;
      } else {
        group.members = definition->members;
      }
      Defined& defined = defined_[name] = {static_cast<GroupId>(workload.groups.size()), group.members,
                                           definition != nullptr ? definition->source : "the node"};
      std::ranges::sort(defined.sorted);
      if (defined.sorted.back() >= recorded_ || std::ranges::adjacent_find(defined.sorted) != defined.sorted.end())
        return BadInput(recording_.ranks[0].file, ": no two of the workload's ranks can send from ", name);
      workload.groups.push_back(std::move(group));
    }
    if (!from_file_.empty() && used.size() == used.count("")) {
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
                 names.size() == 1 ? "it" : "each", " is taken to be the ranks that use it; `comm_group` sets them");
  }

  absl::StatusOr<RankBinding> Bind(Rank rank) const {
    const RecordedRank& recorded = recording_.ranks[rank];
    RankBinding binding{.graph = recorded.graph};
    for (const GroupName& name : recorded.roles.groups) {
      const Defined& group = defined_.at(name.name);
      if (!std::ranges::binary_search(group.sorted, rank)) return Unlisted(rank, binding.groups.size(), group.source);
      binding.groups.push_back(group.id);
    }
    for (const PeerName& name : recorded.roles.peers) {
      const auto use = [&] { return FirstUse(rank, binding.peers.size(), false); };
      const std::vector<Rank> peers = name.rank ? std::vector{*name.rank} : Candidates(rank, name);
      if (peers.size() != 1) {
        return BadInput(use(), " lacks the attribute ", name.receives ? "comm_dst" : "comm_src", ", and ",
                        peers.empty() ? "no other rank" : absl::StrCat("any of ", peers.size(), " ranks"),
                        " could be its peer; pass the profiler's traces, which name the peers, as the workload");
      }
      if (peers[0] == rank) return BadInput(use(), " names rank ", rank, " as its peer, which is its own rank");
      if (peers[0] >= recorded_) {
        return BadInput(use(), " names rank ", peers[0], " as its peer, but the workload has ",
                        Counted(recorded_, "rank"), " (0 to ", recorded_ - 1, ")");
      }
      binding.peers.push_back(peers[0]);
    }
    return binding;
  }

  // The ranks that can be at the other end of a message that names no peer.
  std::vector<Rank> Candidates(Rank rank, const PeerName& name) const {
    const GroupDefinition* definition = DefinitionOf(name.group);
    const bool listed = definition != nullptr && !definition->members.empty();
    if (name.index && (listed ? *name.index < definition->members.size() : name.group.empty() || definition != nullptr))
      return {listed ? definition->members[*name.index] : *name.index};
    std::vector<Rank> found;
    for (Rank other = 0; other < recorded_; ++other) {
      const auto answers = [&](const PeerName& theirs) {
        return !theirs.rank && theirs.group == name.group && theirs.receives != name.receives;
      };
      if (other != rank && std::ranges::any_of(recording_.ranks[other].roles.peers, answers)) found.push_back(other);
    }
    return found;
  }

  // Puts the groups that are given for the expanded world in the place of their stand-ins.
  absl::Status Regroup(Workload& workload) const {
    std::map<std::string, std::pair<GroupId, std::set<Rank>>> placed;
    for (const auto& [name, definition] : of_larger_world_) {
      const std::vector<Rank>& members = definition->members;
      if (const Rank last = std::ranges::max(members); last >= workload.world()) {
        return BadInput(definition->source, ": group ", Quoted(name), " names rank ", last, ", but the workload has ",
                        Counted(workload.world(), "rank"), " (0 to ", workload.world() - 1, ")");
      }
      const bool is_world = members == workload.groups[kWorldGroup].members;
      placed[name] = {is_world ? kWorldGroup : static_cast<GroupId>(workload.groups.size()),
                      {members.begin(), members.end()}};
      if (!is_world) workload.groups.push_back({name, members});
    }
    for (Rank rank = 0; rank < workload.world(); ++rank) {
      const std::vector<GroupName>& names = recording_.ranks[rank % recorded_].roles.groups;
      for (uint32_t role = 0; role < names.size(); ++role) {
        const auto group = placed.find(names[role].name);
        if (group == placed.end()) continue;
        if (!group->second.second.contains(rank))
          return Unlisted(rank, role, of_larger_world_.at(group->first)->source);
        workload.ranks[rank].groups[role] = group->second.first;
      }
    }
    return absl::OkStatus();
  }

  Recording recording_;
  const GroupDefinitions& from_file_;
  uint32_t recorded_;
  bool file_is_virtual_ = false;
  bool has_descriptions_ = false;
  std::map<std::string, Defined> defined_;
  std::map<std::string, const GroupDefinition*> of_larger_world_;
};

}  // namespace

absl::StatusOr<Expanded> AssembleWorkload(Recording recording, const GroupDefinitions& from_file, ExpandOptions options,
                                          Warnings& warnings) {
  return Assembler(std::move(recording), from_file).Assemble(std::move(options), warnings);
}

}  // namespace orrery::cluster
