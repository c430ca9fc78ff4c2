// The files through which the server and a GNN worker talk, in the job's work folder, and those of an embedding set.
#pragma once

namespace orrery::server {

inline constexpr const char* kWorkerProgram = "orrery-gnn-worker";

// The server writes these.
inline constexpr const char* kTaskFile = "task";      // A gnn.v1.Task, written last.
inline constexpr const char* kGraphFolder = "graph";  // Links to the graph's files, which outlast its deletion.
inline constexpr const char* kModelFile = "model";

// The worker writes these.
inline constexpr const char* kOutcomeFile = "outcome";  // A gnn.v1.Outcome, written last.
inline constexpr const char* kOutputFolder = "output";
inline constexpr const char* kRowsFile = "rows.sst";

// A set's folder has the model file, the graph's node index and this RowTable, whose numbers are slots.
inline constexpr const char* kRowsFolder = "rows";

}  // namespace orrery::server
