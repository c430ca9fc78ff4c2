// The order of a training step. It is written once, here, and told to a listener: a clock, a tally or a builder of
// operation graphs. So the quick estimate and the simulation cannot drift apart.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/training/pipeline.h"
#include "engine/training/program.h"

namespace orrery::training {

struct Transfer {
  uint32_t from = 0;  // stages
  uint32_t to = 0;
  bool onward = true;  // to the next stage, not the one before
  bool blocks = true;  // the sender waits until it has arrived
  int32_t tag = 0;
  const Piece& message;
};

// Each stage has a main line of work, and a side line for what replicas exchange. Calls come in an order in which
// they could run.
class StepListener {
 public:
  // Stands for the end of something, and is never negative.
  using Handle = int64_t;

  virtual ~StepListener() = default;

  virtual void Run(uint32_t stage, const Sequence& sequence) = 0;

  // On the side line, once the main line has come this far. The sequence is not empty.
  virtual Handle Start(uint32_t stage, const Sequence& sequence) = 0;
  virtual void Await(uint32_t stage, Handle started) = 0;

  virtual Handle Send(const Transfer& transfer) = 0;
  virtual void Receive(const Transfer& transfer, Handle sent) = 0;

  // Around one pass, or a pair of them, of which `pass` is the first.
  virtual void BeginPass(uint32_t /*stage*/) {}
  virtual void EndPass(uint32_t /*stage*/, const Pass& /*pass*/) {}
};

void Schedule(const Program& program, StepListener& listener);

// Times a priced step as if no two exchanges met. A handle is a time.
class StepClock : public StepListener {
 public:
  explicit StepClock(uint32_t stages) : main_(stages), side_(stages), sends_(stages) {}

  void Run(uint32_t stage, const Sequence& sequence) override { main_[stage] += sequence.duration(); }
  Handle Start(uint32_t stage, const Sequence& sequence) override {
    return side_[stage] = std::max(side_[stage], main_[stage]) + sequence.duration();
  }
  void Await(uint32_t stage, Handle started) override { main_[stage] = std::max(main_[stage], started); }
  Handle Send(const Transfer& transfer) override {
    Nanos& line = transfer.blocks ? main_[transfer.from] : sends_[transfer.from][transfer.onward ? 1 : 0];
    return line = std::max(line, main_[transfer.from]) + transfer.message.duration;
  }
  void Receive(const Transfer& transfer, Handle sent) override { StepClock::Await(transfer.to, sent); }

  Nanos now(uint32_t stage) const { return main_[stage]; }
  Nanos end() const { return std::ranges::max(main_); }

 private:
  std::vector<Nanos> main_;
  std::vector<Nanos> side_;
  std::vector<std::array<Nanos, 2>> sends_;  // by direction
};

Nanos StepTime(const Program& program);

}  // namespace orrery::training
