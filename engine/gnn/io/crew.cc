#include "engine/gnn/io/crew.h"

#include <exception>
#include <new>
#include <system_error>
#include <utility>

#include "base/status.h"

namespace orrery::gnn {

Crew::Crew(int members) : meeting_(members) {
  for (int member = 1; member < members; ++member) {
    try {
      others_.emplace_back([this, member] {
        for (meeting_.arrive_and_wait(); task_ != nullptr; meeting_.arrive_and_wait()) Work(member);
      });
    } catch (const std::system_error&) {
      meeting_.arrive_and_drop();  // The machine has no thread to spare, so the others do this one's share.
    }
  }
}

Crew::~Crew() {
  task_ = nullptr;
  meeting_.arrive_and_wait();
}

absl::Status Crew::Run(int64_t count, Task task) {
  task_ = &task;
  count_ = count;
  next_ = 0;
  meeting_.arrive_and_wait();
  Work(0);
  return std::exchange(failure_, absl::OkStatus());
}

void Crew::Work(int member) {
  for (int64_t index = next_++; index < count_; index = next_++) {
    absl::Status status;
    try {
      status = (*task_)(index, member);
    } catch (const std::bad_alloc&) {
      status = Shortage("the machine has less free memory than the budget");
    } catch (const std::exception& error) {  // oneDNN throws.
      status = absl::InternalError(error.what());
    }
    if (status.ok()) continue;
    const std::scoped_lock lock(mutex_);
    failure_.Update(status);
    next_ = count_;
  }
  meeting_.arrive_and_wait();
}

}  // namespace orrery::gnn
