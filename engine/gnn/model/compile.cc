// Turns the steps of each pass into instructions, and gives every value a place.
#include <algorithm>
#include <map>

#include "engine/gnn/layers/linear.h"
#include "engine/gnn/model/model.h"
#include "engine/gnn/model/schedule.h"

namespace orrery::gnn {
namespace {

using Area = Place::Area;

// What one pass hands to the next.
struct Handover {
  std::optional<int> own;  // The step whose rows the messages are, unless they are prepared.
  int own_width = 0;
  std::vector<int> kept;
};

// An instruction whose values have no places yet. They are steps, or else made here and numbered below 0.
struct Draft {
  Instruction::Kernel kernel;  // None for the layer's own result.
  std::vector<int> inputs;
  int output = 0;
  int width = 0;
  bool in_place = false;
};

class PassCompiler {
 public:
  PassCompiler(const Program& program, const Schedule& schedule, int index, Precision precision)
      : program_(program), schedule_(schedule), index_(index), precision_(precision) {}

  // Replaces what it takes by what it hands on.
  Pass Run(Handover& handover) {
    Receive(handover);
    // The barrier runs first, wherever it stands in the program.
    const int barrier = index_ > 0 ? schedule_.barriers[index_ - 1] : 0;
    if (barrier > 0) DraftStep(barrier);
    for (int step = 1; step <= program_.output; ++step) {
      if (schedule_.pass_of[step] == index_ && step != barrier) DraftStep(step);
    }
    const bool only_forwards = drafts_.empty();
    handover = HandOn();
    pass_.is_idle = only_forwards && handover.own == 0 && handover.kept.empty() && NextBarrier()->edges;
    AssignPlaces();
    return std::move(pass_);
  }

 private:
  const Step* NextBarrier() const {
    return index_ < std::ssize(schedule_.barriers) ? &program_.steps[schedule_.barriers[index_]] : nullptr;
  }

  void Receive(const Handover& handover) {
    pass_.source_width = handover.own_width;
    if (handover.own) places_[*handover.own] = {Area::kOwn, 0, handover.own_width};
    for (const int step : handover.kept) {
      places_[step] = {Area::kKept, pass_.kept_width, program_.width(step)};
      pass_.kept_width += StrideOf(program_.width(step));
    }
  }

  // The input of a sum that a matrix product can add to the other input as it goes.
  std::optional<int> FusedProduct(int sum) const {
    const Step& step = program_.steps[sum];
    if (step.op != "add" || program_.width(step.inputs[0]) != program_.width(step.inputs[1])) return std::nullopt;
    for (const int input : {step.inputs[1], step.inputs[0]}) {
      const bool here = schedule_.pass_of[input] == schedule_.pass_of[sum];
      if (program_.steps[input].op == "linear" && here && schedule_.users[input].size() == 1) return input;
    }
    return std::nullopt;
  }

  void DraftStep(int number) {
    const Step& step = program_.steps[number];
    if (!schedule_.users[number].empty() && FusedProduct(schedule_.users[number][0]) == number) return;
    const Operation& operation = *FindOperation(step.op);
    Draft draft = {.inputs = step.inputs, .output = number, .width = step.width, .in_place = operation.in_place};
    if (operation.layer != nullptr) {
      pass_.layer = operation.layer(step);
      pass_.reads_weights = step.edges->weighted;
      pass_.state_width = pass_.layer->state_width();
      if (step.inputs.size() > 1) pass_.targets = places_.at(step.inputs[1]);
      draft.inputs.clear();
    } else if (step.op == "standardize") {
      pass_.standardizes = true;
      draft.kernel = [eps = step.numbers[0]](const Frame& frame, std::span<const Rows> in, Rows out) {
        Standardize(in[0], frame.moments, eps, out);
      };
    } else if (step.op == "linear") {
      draft.kernel = [linear = Linear(*step.weight, step.bias, precision_)](const Frame&, std::span<const Rows> in,
                                                                            Rows out) { linear.Apply(in[0], out); };
    } else if (const std::optional<int> fused = FusedProduct(number)) {
      const Step& product = program_.steps[*fused];
      draft.inputs = {step.inputs[step.inputs[0] == *fused ? 1 : 0], product.inputs[0]};
      draft.kernel = [linear = Linear(*product.weight, product.bias, precision_, Linear::Mode::kAddToOutput)](
                         const Frame&, std::span<const Rows> in, Rows out) {
        CopyRows(in[0], out);
        linear.Apply(in[1], out);
      };
    } else {
      draft.kernel = [step, apply = operation.apply](const Frame&, std::span<const Rows> in, Rows out) {
        apply(step, in, out);
      };
    }
    drafts_.push_back(std::move(draft));
  }

  // Returns the new value.
  int DraftOwn(Instruction::Kernel kernel, int input, int width) {
    drafts_.push_back({std::move(kernel), {input}, --last_made_, width, true});
    return last_made_;
  }

  // Has the value computed in this place, or else copied there.
  void Deliver(int value, Place place) {
    const auto copy = [](const Frame&, std::span<const Rows> in, Rows out) { CopyRows(in[0], out); };
    places_[places_.contains(value) ? DraftOwn(copy, value, place.width) : value] = place;
    pass_.outputs.push_back(place);
  }

  Handover HandOn() {
    const Step* next = NextBarrier();
    const int sent = next != nullptr ? next->inputs[0] : program_.output;
    Handover handover = {.own_width = program_.width(sent)};
    pass_.output_width = handover.own_width;
    int message = sent;
    if (next != nullptr && StoresItsInput(*next)) {
      handover.own = sent;
    } else if (next != nullptr) {
      const std::shared_ptr<const Layer> layer = FindOperation(next->op)->layer(*next);
      const auto prepare = [layer](const Frame& frame, std::span<const Rows> in, Rows out) {
        layer->Prepare(frame.tile, in[0], out);
      };
      message = DraftOwn(prepare, sent, handover.own_width);
      pass_.reads_weights |= next->edges->weighted;
    }
    Deliver(message, {Area::kOutput, 0, handover.own_width});
    for (int step = 0; step <= program_.output; ++step) {
      if (schedule_.pass_of[step] > index_ || handover.own == step) continue;
      const auto later =
          std::ranges::count_if(schedule_.users[step], [&](int user) { return schedule_.pass_of[user] > index_; });
      if (later <= (step == sent ? 1 : 0)) continue;
      handover.kept.push_back(step);
      Deliver(step, {Area::kOutputKept, pass_.output_kept_width, program_.width(step)});
      pass_.output_kept_width += StrideOf(program_.width(step));
    }
    return handover;
  }

  Place TakeScratch(int width) {
    if (const auto spare = free_scratch_.extract(StrideOf(width))) return {Area::kScratch, spare.mapped(), width};
    return {Area::kScratch, std::exchange(pass_.scratch_width, pass_.scratch_width + StrideOf(width)), width};
  }

  // A value that is used for the last time passes its tile on to an instruction that can work in place. Such a chain
  // lies where its last value is wanted, so that most results are computed right in the buffer that goes to disk.
  void AssignPlaces() {
    std::map<int, const Draft*> last_user;
    std::map<int, int> width_of;
    for (const Draft& draft : drafts_) {
      for (const int input : draft.inputs) last_user[input] = &draft;
      width_of[draft.output] = draft.width;
    }
    std::map<int, int> heir;
    for (const Draft& draft : drafts_) {
      if (!draft.in_place) continue;
      const int input = draft.inputs[0];
      if (!places_.contains(input) && last_user[input] == &draft && width_of[input] == draft.width &&
          std::ranges::count(draft.inputs, input) == 1) {
        heir[input] = draft.output;
      }
    }
    const auto end_of_chain = [&](int value) {
      while (heir.contains(value)) value = heir[value];
      return value;
    };

    for (Draft& draft : drafts_) {
      const int output = end_of_chain(draft.output);
      if (!places_.contains(output)) places_[output] = TakeScratch(draft.width);
      if (!draft.kernel) {
        pass_.result = places_[output];
        pass_.state = pass_.state_width == draft.width ? pass_.result : TakeScratch(pass_.state_width);
        continue;
      }
      Instruction instruction = {.kernel = std::move(draft.kernel), .output = places_[output]};
      for (const int input : draft.inputs) {
        const Place& place = instruction.inputs.emplace_back(places_.at(end_of_chain(input)));
        if (place.area != Area::kScratch || heir.contains(input) || last_user[input] != &draft) continue;
        free_scratch_.emplace(StrideOf(place.width), place.offset);
        last_user[input] = nullptr;
      }
      pass_.instructions.push_back(std::move(instruction));
    }
  }

  const Program& program_;
  const Schedule& schedule_;
  const int index_;
  const Precision precision_;
  Pass pass_;
  std::vector<Draft> drafts_;
  int last_made_ = 0;
  std::map<int, Place> places_;
  std::multimap<int, int> free_scratch_;  // Offsets, by stride.
};

}  // namespace

Model Compile(Program program, Precision precision) {
  const Schedule schedule = MakeSchedule(program);
  Model model = {.precision = precision};
  Handover handover = {.own = 0, .own_width = program.width(0)};
  for (int index = 0; index <= std::ssize(schedule.barriers); ++index) {
    model.passes.push_back(PassCompiler(program, schedule, index, precision).Run(handover));
  }
  for (int number = 1; number < std::ssize(program.steps); ++number) {
    const Step& step = program.steps[number];
    if (schedule.pass_of[number] != Schedule::kNever) model.widest = std::max(model.widest, step.width);
    // The file's pages, our copy and oneDNN's.
    for (const std::optional<Tensor>& tensor : {step.weight, step.bias, step.edge_term}) {
      if (tensor) model.memory += 3 * static_cast<Bytes>(tensor->values().size_bytes());
    }
  }
  return model;
}

}  // namespace orrery::gnn
