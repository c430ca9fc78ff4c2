// An input of an import, whose rows may lie in several files.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/core/warnings.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {

// Opens its files one at a time. The workspace and the warnings must outlive it.
struct Parts {
  // The first file from `next` on that has rows, or null. Moves `next` past it, and passes on any doubt of its reader.
  absl::StatusOr<std::unique_ptr<Table>> OpenNext(size_t& next) const;

  // For each file that has rows.
  absl::Status ForEach(absl::FunctionRef<absl::Status(Table&)> use) const;

  // For messages.
  std::string name() const;

  Workspace& workspace;
  Warnings& warnings;
  std::vector<Input> files;
  TableHints hints;
};

// The error for a table with a numbered_row().
absl::Status HeaderOrRow(std::string_view place);

}  // namespace orrery::gnn
