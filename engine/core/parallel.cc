#include "engine/core/parallel.h"

#include <algorithm>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace orrery {

absl::Status ParallelFor(const JobContext& context, std::string_view stage, int64_t count,
                         absl::FunctionRef<absl::Status(int64_t)> task) {
  constexpr int64_t kReports = 200;
  const int64_t report_every = std::max<int64_t>(1, count / kReports);
  std::mutex mutex;
  int64_t next = 0;
  int64_t done = 0;
  int64_t first_failed = count;
  absl::Status failure;

  // Tasks start in order, so every task below a failed one has started, and will be heard from.
  const auto work = [&] {
    std::unique_lock lock(mutex);
    while (next < first_failed && !context.stop.stop_requested()) {
      const int64_t index = next++;
      lock.unlock();
      absl::Status status = task(index);
      lock.lock();
      if (!status.ok() && index < first_failed) {
        first_failed = index;
        failure = std::move(status);
      }
      if (++done % report_every == 0) context.progress(stage, static_cast<double>(done) / static_cast<double>(count));
    }
  };
  {
    std::vector<std::jthread> others;
    try {
      for (int64_t i = 1; i < std::min<int64_t>(context.threads, count); ++i) others.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result
    }
    work();
  }
  return context.stop.stop_requested() ? absl::CancelledError("cancelled") : failure;
}

}  // namespace orrery
