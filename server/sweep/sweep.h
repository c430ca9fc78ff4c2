// A sweep's rows are kept in the job's work folder as they come, and those that are there already are not run again.
// A sweep whose points all fail is an error.
//
// All points share a child, since a process costs more than most points do. If that dies or outgrows its memory, the
// points that it had begun run in a child each, and then the rest go on together. So a bad point costs only its row.
// On Slurm, each point is a task.
#pragma once

#include "server/execution/job_kind.h"

namespace orrery::server {

// `point` computes a sweep of one point and no axes.
JobKind SweepKind(const Compute& point);

}  // namespace orrery::server
