// The readers behind Table::Open(). Each `file` is open on the input called `name`.
#pragma once

#include "engine/gnn/io/table.h"

namespace orrery::gnn {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// A gzipped file or an archive may unpack to this many times its size.
inline constexpr int kHighestUnpackRatio = 200;

// The bytes of a .npy file.
struct NpyBytes {
  Bytes size = 0;
  // Offsets ascend within each `run`, since packed bytes can only be read in order.
  std::function<absl::Status(int64_t run, Bytes offset, char* buffer, Bytes count)> read;
};

absl::StatusOr<NpyBytes> NpyBytesOfFile(const std::string& name, UniqueFd file);

// Of the archive's only array, or else the first of `arrays` that it has.
absl::StatusOr<NpyBytes> NpyBytesInArchive(const std::string& name, UniqueFd file, std::span<const std::string> arrays);

absl::StatusOr<std::unique_ptr<Table>> OpenNpyTable(Workspace& workspace, const std::string& name, NpyBytes bytes);
absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(Workspace& workspace, const std::string& name, UniqueFd file);
absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Workspace& workspace, const std::string& name, UniqueFd file,
                                                     bool gzipped, const TableHints& hints);

// The error for text where the graph's ids are numbers.
absl::Status NotAnIntegerId(std::string_view place, std::string_view cell);

// An error that names the format, if `start` is that of a file which is no table of text.
absl::Status RefuseOtherFormats(const std::string& name, std::string_view start);

}  // namespace orrery::gnn
