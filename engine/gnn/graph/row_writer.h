#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/buckets.h"
#include "engine/gnn/io/crew.h"

namespace orrery::gnn {

// Fills a file of rows: each row goes to its slot and, if the file has halos, to that of every partition that needs it.
// Packing while the rows are in memory costs a few large writes, where fetching them later would cost a read each.
class RowWriter {
 public:
  // What a writer of halos should hold, if it and its caller have `spare` bytes beyond their least.
  static Bytes MemoryFor(const Layout& layout, Bytes spare);

  // `graph` is the folder that has the halo file. `layout` and `file` must outlive the writer.
  static absl::StatusOr<std::unique_ptr<RowWriter>> Create(const Path& graph, const Layout& layout,
                                                           const BlockFile& file, const RowFormat& format,
                                                           Bytes memory);

  // Takes whole tiles, in the order of their slots. `rows` is block-aligned.
  absl::Status Append(int64_t first_slot, int64_t count, const char* rows);
  absl::Status Finish();

 private:
  // What a partition's halo still lacks.
  struct Wanted {
    std::vector<uint32_t> slots;  // The next few.
    size_t taken = 0;
    int64_t listed = 0;  // How many have been in `slots`.
  };

  RowWriter(const Layout& layout, const BlockFile& file, UniqueFd halo, const RowFormat& format, Bytes memory);
  absl::Status Pack(int64_t part, int64_t first_slot, int64_t count, const char* rows);

  const Layout& layout_;
  const BlockFile& file_;
  const UniqueFd halo_;
  const Bytes row_bytes_;
  std::vector<Wanted> wanted_;
  std::optional<BucketWriter> halos_;
  Crew crew_;
};

}  // namespace orrery::gnn
