// The files that a GNN job adds to its job folder, and those of an embedding set.
#pragma once

namespace orrery::server {

inline constexpr const char* kWorkerProgram = "orrery-gnn-worker";

// The server writes these.
inline constexpr const char* kGraphFolder = "graph";  // Links to the graph's files, which outlast its deletion.
inline constexpr const char* kModelFile = "model";

// The worker writes these.
inline constexpr const char* kOutputFolder = "output";
inline constexpr const char* kRowsFile = "rows.sst";

// A set's folder has the model file, the graph's node index and this RowTable, whose numbers are slots.
inline constexpr const char* kRowsFolder = "rows";

}  // namespace orrery::server
