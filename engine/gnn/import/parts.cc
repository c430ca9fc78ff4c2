#include "engine/gnn/import/parts.h"

#include "base/status.h"

namespace orrery::gnn {

absl::StatusOr<std::unique_ptr<Table>> Parts::OpenNext(size_t& next) const {
  while (next < files.size()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Table> table, Table::Open(workspace, files[next++], hints));
    if (!table->doubt().empty()) warnings.Add(table->doubt());
    if (!table->empty()) return table;
  }
  return nullptr;
}

absl::Status Parts::ForEach(absl::FunctionRef<absl::Status(Table&)> use) const {
  for (size_t next = 0;;) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Table> table, OpenNext(next));
    if (!table) return absl::OkStatus();
    RETURN_IF_ERROR(use(*table));
  }
}

std::string Parts::name() const {
  if (files.size() == 1) return files[0].name;
  return absl::StrCat(files[0].name, " (with ", Counted(files.size() - 1, "more file"), ")");
}

absl::Status HeaderOrRow(std::string_view place) {
  return BadInput(place, ": this line could be a row, or the column numbers that pandas writes as a header. ",
                  "If it is a header, remove it; if it is a row, put a header of names above it");
}

}  // namespace orrery::gnn
