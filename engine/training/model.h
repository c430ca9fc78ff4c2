// A decoder-only language model as a list of layers of a few kinds, and the counts that follow from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace orrery::training {

// How tensor parallelism divides a matrix.
enum class Split : uint8_t { kColumns, kRows, kNone };

struct Matrix {
  int64_t inputs = 0;
  int64_t outputs = 0;
  Split split = Split::kNone;
  bool bias = false;

  int64_t parameters() const { return inputs * outputs + (bias ? outputs : 0); }
};

// What one norm of queries or keys spans.
enum class QkNorm : uint8_t { kNone, kHead, kAllHeads };

struct Attention {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;   // of a query or a key
  int64_t value_size = 0;  // of a head

  // Latent attention makes queries, or keys and values, from vectors of these sizes.
  int64_t query_rank = 0;
  int64_t kv_rank = 0;
  int64_t shared_key_size = 0;  // the rotary part of a key, which is the same in all heads

  int64_t window = 0;    // how far back a token attends; 0 for no limit
  bool chunked = false;  // the window does not slide
  QkNorm qk_norm = QkNorm::kNone;
  bool output_gate = false;
  bool sinks = false;
  bool qkv_bias = false;
  bool output_bias = false;

  bool operator==(const Attention&) const = default;

  int64_t query_width() const { return heads * head_size; }
  int64_t kv_width() const { return kv_heads * (head_size + value_size); }
  int64_t attended_width() const { return heads * value_size; }

  // In the order of their use. The last one projects the output.
  std::vector<Matrix> Matrices(int64_t hidden) const;
  int64_t OtherParameters() const;

  // How many keys the mean token of a sequence attends to.
  double MeanKeys(int64_t sequence) const;
};

// A state for each head in place of attention: Mamba-2, gated DeltaNet or lightning attention. Mamba's C, B and x are
// the queries, keys and values.
struct Recurrence {
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t convolution = 0;  // its length
  int64_t gates = 0;        // scalars of a head that depend on the token
  int64_t constants = 0;    // learnt scalars of a head
  int64_t norm_size = 0;
  bool convolution_bias = false;

  bool operator==(const Recurrence&) const = default;

  int64_t value_width() const { return heads * value_size; }
  int64_t qkv_width() const { return 2 * key_heads * key_size + value_width(); }

  std::vector<Matrix> Matrices(int64_t hidden) const;
  int64_t OtherParameters() const;

  // Multiply-adds for a token, to write the state and to read it.
  int64_t StateWork() const { return 2 * value_width() * key_size; }
};

struct FeedForward {
  int64_t width = 0;
  bool gated = false;  // three matrices, not two
  bool bias = false;

  bool operator==(const FeedForward&) const = default;

  Matrix Up(int64_t hidden) const { return {hidden, (gated ? 2 : 1) * width, Split::kColumns, bias}; }
  Matrix Down(int64_t hidden) const { return {width, hidden, Split::kRows, bias}; }
};

struct Experts {
  FeedForward each;
  int64_t count = 0;
  int64_t active = 0;
  // A token's experts all lie in `active_groups` of `groups` equal runs of experts.
  int64_t groups = 1;
  int64_t active_groups = 1;
  int64_t latent = 0;  // the width to which tokens are projected for them; 0 for none
  bool shared_gate = false;

  bool operator==(const Experts&) const = default;

  int64_t Width(int64_t hidden) const { return latent > 0 ? latent : hidden; }
  Matrix Router(int64_t hidden) const { return {hidden, count + (shared_gate ? 1 : 0), Split::kNone, false}; }
  // To the latent width and back, or none.
  std::vector<Matrix> Projections(int64_t hidden) const;
};

// It mixes tokens by attention or a recurrence, and then transforms each. It may lack either half.
struct Layer {
  std::optional<Attention> attention;
  std::optional<Recurrence> recurrence;
  std::optional<FeedForward> feed_forward;  // beside experts, the shared ones
  std::optional<Experts> experts;
  int64_t norms = 2;

  bool operator==(const Layer&) const = default;
};

struct Model {
  std::string name;
  int64_t hidden = 0;
  int64_t vocab = 0;
  int64_t sequence = 0;
  int64_t learnt_positions = 0;   // 0 with rotary positions
  int64_t norm_vectors = 1;       // a scale, and perhaps a bias
  int64_t prediction_layers = 0;  // that the config gives for multi-token prediction
  bool dropout = false;
  bool tied = false;  // the output layer is the embedding
  bool flash_attention = false;

  std::vector<Layer> kinds;     // distinct
  std::vector<uint16_t> order;  // of each layer, its kind

  void Append(const Layer& layer);

  int64_t layers() const { return std::ssize(order); }
  // Those of all layers are alike. Null if there are none.
  const Experts* experts() const;

  int64_t Norm() const { return norm_vectors * hidden; }
  // Without the layers of multi-token prediction.
  int64_t Parameters() const;

  // Forward and backward, with attention counted unmasked, as MFU is defined in the PaLM paper. Frozen matrices need
  // no gradients of their own.
  double FlopsPerToken(int64_t predictions, bool frozen) const;
};

}  // namespace orrery::training
