// Divides a program among passes over the graph, so that as few bytes as possible go to disk between them.
//
// A *barrier* is a step that needs the rows of other nodes: one that passes messages, or a norm over the whole graph.
// Pass k starts with barrier k, counted from 1, and ends with what the next barrier takes.
#pragma once

#include <vector>

#include "engine/gnn/model/program.h"

namespace orrery::gnn {

struct Schedule {
  static constexpr int kNever = -1;

  std::vector<int> barriers;            // Their steps, in order.
  std::vector<int> pass_of;             // For each step. kNever if the output does not depend on it.
  std::vector<std::vector<int>> users;  // For each step, those that take it, once for each use.
};

// Whether the rows that a barrier takes are stored as they are, so that the steps after it can read them too.
bool StoresItsInput(const Step& barrier);

// First moves each linear map that narrows its rows ahead of the sums that feed it, which changes `program`'s steps.
Schedule MakeSchedule(Program& program);

}  // namespace orrery::gnn
