// The options of `orrery gnn` that the CLI and the server both read.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/command_line/command_line.h"

namespace orrery::v1 {
class GnnInferRequest;
class GnnVerifyRequest;
}  // namespace orrery::v1

namespace orrery::options {

// Takes the name of a graph, a set or a split.
Setter IntoName(std::string& name);

void DeclareMemory(Command& command, std::function<void(uint64_t bytes)> set);

// The graph, the model with its settings, and the budget.
void DeclareGnnModel(Command& command, v1::GnnInferRequest& request);
void DeclareGnnModel(Command& command, v1::GnnVerifyRequest& request);

}  // namespace orrery::options
