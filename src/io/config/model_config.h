#pragma once

// A model's shape and formulas, whatever family or file they came from.

#include <cstdint>
#include <string>
#include <vector>

#include "base/integers.h"
#include "tensor/weight.h"

namespace kogia {

// Pair i turns by position × frequencies[i]. YaRN and other scalings are already applied.
struct Rope {
  std::vector<double> frequencies;
  float amplitude = 1;       // multiplies cos and sin
  bool interleaved = false;  // pair i is (2i, 2i + 1); otherwise (i, i + pairs)

  [[nodiscard]] Size width() const { return 2 * std::ssize(frequencies); }

  bool operator==(const Rope&) const = default;
};

enum class AttentionKind : std::uint8_t {
  grouped,     // MHA, GQA and MQA
  latent,      // MLA; with an indexer, V3.2's sparse attention
  compressed,  // V4: a window, and with a ratio also HCA's or (with an indexer) CSA's entries
};

enum class FeedForwardKind : std::uint8_t { dense, experts, hashed_experts };

// V4.1's two-level indexer: one layer finds the best blocks, and later ones choose within those.
enum class Candidates : std::uint8_t { none, finds, within };

// One layer's hashed n-gram embeddings. Each n-gram length and head has `modulus` rows of its own.
struct EngramTable {
  std::vector<Size> moduli;               // empty in a layer without Engram
  std::vector<std::int64_t> multipliers;  // for a token's id, and for those before it

  bool operator==(const EngramTable&) const = default;
};

struct LayerConfig {
  AttentionKind attention = AttentionKind::grouped;
  FeedForwardKind feed_forward = FeedForwardKind::dense;
  Rope rope;
  Size kv_heads = 1;        // more only in grouped attention
  Size window = 0;          // tokens seen, the query's own included; 0 for all
  Size compress_ratio = 0;  // tokens per compressed entry; 0 for none
  bool indexed = false;     // an indexer chooses the entries; V4's blocks then overlap (CSA)
  // It makes no compressed entries or index keys, and reads those of the last layer that did.
  bool shares_entries = false;
  bool shares_choice = false;  // likewise, it has no indexer, and takes the last one's choice
  Candidates candidates = Candidates::none;
  EngramTable engram{};

  bool operator==(const LayerConfig&) const = default;
};

struct AttentionConfig {
  Size heads = 0;

  Size head_width = 0;           // of a query head, RoPE part included: d, or n + r in MLA
  Size value_width = 0;          // MLA's v
  Size query_rank = 0;           // 0 for a single projection
  Size latent_rank = 0;          // MLA's C
  Size output_groups = 0;        // V4's G
  Size output_rank = 0;          // V4's O
  float scale = 0;               // of the scores, YaRN's share included
  float inner_norm_epsilon = 0;  // of the query and key/value latents' norms
  bool input_bias = false;       // on q, k and v; in MLA on the two down projections
  bool output_bias = false;
  bool head_norms = false;  // grouped attention norms each query and key head before RoPE
  bool split_up = false;    // MLA's kv_b is stored as Role::key_up and Role::value_up
  // MLA's RoPE rows are interleaved, but half-split in the checkpoint that they came from.
  bool was_half_split = false;
  // V4.1's compressed attention. Blocks neither overlap nor have a position term, index keys come
  // from the entries, and query heads have no norm.
  bool csa2 = false;

  bool operator==(const AttentionConfig&) const = default;
};

struct IndexerConfig {
  Size heads = 0;
  Size head_width = 0;
  Size top_k = 0;
  bool interleaved = false;  // RoPE's pairs in MLA's indexer, which are otherwise half-split
  Size candidate_blocks = 0;
  Size candidate_block = 0;  // entries

  bool operator==(const IndexerConfig&) const = default;
};

enum class RouterScore : std::uint8_t { softmax, sigmoid, sqrt_softplus };

struct RouterConfig {
  RouterScore score = RouterScore::softmax;
  Size experts = 0;
  Size chosen = 0;
  Size groups = 1;
  Size chosen_groups = 1;
  Size group_best = 1;  // a group scores the sum of this many of its best experts
  bool biased = false;  // a stored bias steers the choice, but not the weights
  bool normalised = false;
  float scale = 1;

  bool operator==(const RouterConfig&) const = default;
};

struct FeedForwardConfig {
  Size dense_width = 0;
  Size expert_width = 0;
  Size shared_width = 0;  // of all shared experts together; 0 for none
  float limit = 0;        // SwiGLU's clamp; 0 for none
  bool bias = false;      // on dense layers and shared experts

  bool operator==(const FeedForwardConfig&) const = default;
};

// mHC. Without streams the residual is the plain pre-norm one.
struct HyperConfig {
  Size streams = 0;
  Size sinkhorn_rounds = 0;
  float epsilon = 0;
  bool constrained = true;  // otherwise plain hyper-connections: scale · tanh(u) + base throughout
  bool single_pass = false;  // a sublayer's `pre` serves the next one, and the last one's the head

  bool operator==(const HyperConfig&) const = default;
};

struct EngramConfig {
  Size ngram = 0;  // the longest, in tokens; the shortest has two
  Size heads = 0;  // for each length
  Size head_width = 0;
  Size pad_id = 0;  // stands before a sequence's start, and is mapped like any other
  Size mapped_vocabulary = 0;
  // Gives tokens that differ only in case, accents or white space one id. Safetensors files lack
  // it, so it is made from the tokenizer when they are loaded.
  std::vector<std::int32_t> token_map{};

  bool operator==(const EngramConfig&) const = default;
};

// With a block, the drafters are DSpark's stages, which guess that many tokens at once.
struct DsparkConfig {
  Size block = 0;
  Size noise_id = 0;
  std::vector<Size> taps{};  // it reads the residual that has gone through these numbers of layers
  Size markov_rank = 0;
  RouterConfig router{};

  bool operator==(const DsparkConfig&) const = default;
};

// What is added to a token's embedding for its position p, in dimension i.
enum class AddedPositions : std::uint8_t {
  none,
  integer,     // p
  binary,      // bit i of p
  sinusoidal,  // sin (even i) or cos of p / 10000^(2⌊i/2⌋ / width)
};

constexpr Size fp4_block = 32;  // columns per scale

// The format of some modules' matrices.
struct StorageRule {
  std::string modules;           // a name, or `re:` and a regular expression for the names' start
  Format format = Format::bf16;  // which leaves them as they are
  Size block_rows = 1;           // that share a scale; 0 for all, here and below
  Size block_cols = 0;

  bool operator==(const StorageRule&) const = default;
};

// The formats that the config names. A checkpoint's own tensors overrule them.
struct StorageConfig {
  Format plain = Format::bf16;     // embedding, head, routers, and all that is never quantized
  Format matrices = Format::bf16;  // attention, dense layers and shared experts
  Format experts = Format::bf16;
  Format fp8_scales = Format::f32;
  Size fp8_block_rows = 128;
  Size fp8_block_cols = 128;
  std::vector<StorageRule> rules{};  // the first that matches overrules the formats above

  bool operator==(const StorageConfig&) const = default;
};

struct ModelConfig {
  std::string family;  // for people, and for reading and writing files; no model code asks
  Size vocabulary = 0;
  Size width = 0;
  Size context = 0;  // most positions
  float norm_epsilon = 0;
  bool tied_head = false;
  bool post_norm = false;  // x ← norm(x + f(x)); never with mHC
  AddedPositions positions = AddedPositions::none;
  std::vector<LayerConfig> layers;
  // Multi-token prediction, one per depth. Their weights' layer numbers go on after the layers'.
  // A checkpoint need not hold them, and only a model that is asked to loads them.
  std::vector<LayerConfig> drafters;
  AttentionConfig attention;
  IndexerConfig indexer;
  RouterConfig router;
  FeedForwardConfig feed_forward;
  HyperConfig hyper;
  EngramConfig engram;
  DsparkConfig dspark;
  StorageConfig storage;

  [[nodiscard]] const LayerConfig& layer(Size index) const {
    return index < std::ssize(layers) ? layers[index] : drafters[index - std::ssize(layers)];
  }

  bool operator==(const ModelConfig&) const = default;
};

}  // namespace kogia
