// Records a block's operations in forward order, each with its backward work and what it keeps for that, as autograd
// does. Time and memory come from this one description, and recomputation replays it.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "engine/training/block.h"
#include "engine/training/roofline.h"

namespace orrery::training {

// Makes pieces, and notes if one passes the simulator's limits.
class PieceMaker {
 public:
  PieceMaker(const Recipe& recipe, double comm_scale) : recipe_(recipe), comm_scale_(comm_scale) {}

  Piece Work(std::string_view name, double ns, Activity activity = Activity::kCompute);
  Piece Exchange(Role role, CollectiveKind kind, double bytes, Stream stream = Stream::kMain);
  Piece Send(double bytes);
  Nanos Whole(double ns);

  absl::Status status() const;

 private:
  // Whole bytes for each of `members`.
  Bytes Size(double bytes, uint32_t members);

  const Recipe& recipe_;
  const double comm_scale_;
  bool too_large_ = false;
};

// In ns.
struct Times {
  double forward = 0;
  double backward = 0;

  Times operator+(const Times& other) const { return {forward + other.forward, backward + other.backward}; }
  Times operator*(double factor) const { return {forward * factor, backward * factor}; }
};

// A part of a block, as a timeline names it forward, backward and when it is computed again.
using Branch = std::array<std::string_view, 3>;

// Each call records one operation, which is computed again if one of its `modules` is. Its `kept` bytes are of its
// output, and are then held only during the backward pass.
class Tape {
 public:
  Tape(const Recipe& recipe, PieceMaker& maker);

  const Roofline& gpu() const { return gpu_; }
  double tokens() const { return tokens_; }  // of a micro-batch, in a tensor-parallel group
  // Those that a rank has between two branches.
  double own_tokens() const { return layout_.sequence_parallel ? tokens_ / layout_.tp : tokens_; }
  // Of a value that a layer's product reads.
  double operand_bytes() const { return FormatOf(layout_.precision).bytes; }

  void Enter(const Branch& branch) { branch_ = branch; }

  void Kernel(Modules modules, Times times, double kept = 0, double launches = 1);
  // Bound by memory, if its bytes are those of fused kernels.
  Times Traffic(double forward_bytes, double backward_bytes) const;

  // The backward pass runs the opposite collective.
  void Exchange(Modules modules, Role role, CollectiveKind kind, double bytes, double backward_bytes);

  // A ring passes keys and values on while attention works on those that it has.
  void RingAttention(Times times, double kv_bytes, double kept);

  // A matrix of a layer, with the exchanges that its split needs.
  void Linear(Modules modules, const Matrix& matrix, double kept);
  // One that stays in 16 bits and gets no adapter. With `borrowed`, it belongs to another block.
  void WideLinear(Modules modules, const Matrix& matrix, bool borrowed = false);
  // A matrix of each of `count` experts, which divide `rows` among them.
  void ExpertLinear(Modules modules, const Matrix& matrix, double rows, double count, double kept);

  // Small ones that no product uses.
  void AddParameters(double count);

  // A layer may be computed again as a whole, and then keeps only its input.
  Block Finish(bool is_layer) &&;

 private:
  struct Operation {
    Modules modules = 0;
    Branch branch;
    std::vector<Piece> forward;
    std::vector<Piece> backward;
    double kept = 0;
    double launches = 1;
  };

  // `count` matrices as this rank has them.
  struct Product {
    double rows = 0;
    double inputs = 0;
    double outputs = 0;
    double count = 1;
    Precision precision = Precision::kBf16;
    bool adapted = false;
  };

  // In ns.
  struct ProductTimes {
    double cast_input = 0;
    double forward = 0;
    double cast_gradient = 0;
    double inputs = 0;
    double weights = 0;
  };

  Operation& Begin(Modules modules, double kept, double launches);
  Piece Forward(double ns) { return maker_.Work(branch_[0], ns); }
  Piece Backward(double ns, bool of_weights = false);

  Product ProductOf(const Matrix& matrix, uint32_t ranks, double rows) const;
  ProductTimes TimesOf(const Product& product) const;
  void Own(const Product& product, bool bias, double Share::* share);
  void Multiply(Operation& operation, const Product& product, Split split);
  void Gathering(Operation& operation, const Product& product, const ProductTimes& times);
  void Scattering(Operation& operation, const Product& product, const ProductTimes& times);
  // A product after an all-gather, which with overlap starts on the rank's own slice.
  void GatherInto(std::vector<Piece>& out, double bytes, Piece product);

  const Recipe& recipe_;
  const Layout& layout_;
  PieceMaker& maker_;
  const Roofline gpu_;
  const double tokens_;
  Branch branch_;
  std::vector<Operation> operations_;
  Block block_;
};

}  // namespace orrery::training
