#include "server/execution/exceptions.h"

#include <sys/mman.h>

#include <new>
#include <system_error>

#include "base/status.h"
#include "server/limits.h"

namespace orrery::server {
namespace {

// The job has let go of its memory by now. If there is still none, the job was not the cause.
bool MemoryIsShort() {
  void* const probe = mmap(nullptr, kUsualJobMemory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return true;
  munmap(probe, kUsualJobMemory);
  return false;
}

}  // namespace

absl::Status StatusOfException(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return MemoryIsShort() ? Shortage("the machine has no memory to spare")
                           : absl::InternalError("the job asked for more memory than the machine can give");
  }
  const auto* const refused = dynamic_cast<const std::system_error*>(&error);
  if (refused != nullptr && refused->code() == std::errc::resource_unavailable_try_again) {
    return Shortage("cannot start a thread: ", error.what());
  }
  return absl::InternalError(absl::StrCat("the job hit a fault in Orrery: ", error.what()));
}

}  // namespace orrery::server
