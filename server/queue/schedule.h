// Decides which jobs run.
//
// Background jobs, such as sweeps, have a lane of their own, as wide as that of the other jobs, so a short job never
// waits for a sweep's place. Within each lane, jobs start in order of arrival.
//
// A job's need for memory is rarely known beforehand. It starts when its reservation fits beside those that run, and
// is then charged that or what it uses, whichever is more. If the charges outgrow the limit, the job that started
// last, which has the least work to lose, is sent back with a reservation that reflects its use. The oldest is never
// sent back, so every job ends.
//
// Sweeps keep their rows, so they have little to lose and count as newer than all other jobs. They also leave when
// that lets a waiting job start, and to make this rare they start only if a usual job still fits beside them. One that
// keeps being sent back before it has a new row counts as any other job until it has one, so sweeps end too.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "server/limits.h"

namespace orrery::server {

// Not thread-safe.
class Schedule {
 public:
  struct Claim {
    std::string id;
    bool in_background = false;
    bool runs_elsewhere = false;  // It is charged nothing.
    Bytes reserved = 0;           // 0 for kUsualJobMemory.
    int fruitless_attempts = 0;
    bool held = false;
  };

  explicit Schedule(const Limits& limits) : limits_(limits) {}

  // How many jobs may run at once, in both lanes.
  int places() const { return 2 * limits_.workers; }

  void Add(Claim claim);

  // False if the job is not waiting.
  bool Withdraw(const std::string& id);

  // The job that may start now, if any.
  std::optional<std::string> Start();

  // Takes a running job's present use of memory, and returns the jobs that must now stop and then be PutBack().
  std::vector<std::string> Charge(const std::string& id, Bytes used);

  // The background jobs that must likewise stop, so that the next job can start.
  std::vector<std::string> MakeRoom();

  // For a running job that has got further.
  void Progressed(const std::string& id) { FindRunning(id)->claim.fruitless_attempts = 0; }

  // Each is for a job that has stopped running. PutBack() makes it the first to wait.
  void Finish(const std::string& id);
  void PutBack(const std::string& id);

  // Other jobs pass a waiting job for as long as it is held.
  void SetHeld(const std::string& id, bool held);

  int waiting() const { return static_cast<int>(waiting_.size()); }
  int running() const { return static_cast<int>(running_.size()); }
  Bytes charged() const;

 private:
  struct Running {
    Bytes charge() const { return std::max(claim.reserved, used); }
    bool yields() const { return claim.in_background && claim.fruitless_attempts < 3; }

    Claim claim;
    Bytes used = 0;
    bool leaving = false;
  };

  std::vector<Running>::iterator FindRunning(const std::string& id);
  std::deque<Claim>::iterator NextIn(bool background);
  std::vector<std::string> PickLeavers(Bytes kept);

  const Limits limits_;
  std::deque<Claim> waiting_;
  std::vector<Running> running_;  // In order of start.
};

}  // namespace orrery::server
