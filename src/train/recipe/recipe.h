#pragma once

// What to train and how, as a recipe file says it. docs/recipes.md explains each key.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/update_factors.h"
#include "io/config/model_config.h"
#include "kogia/train.h"

namespace kogia {

// V4.1's layers make entries and choose among them (csa2), choose again among the last such layer's
// (reindex), or take the last choice too (reuse).
enum class Attention : std::uint8_t {
  mha,
  gqa,
  mqa,
  mla,
  dsa,
  window,
  csa,
  hca,
  csa2,
  reindex,
  reuse
};
enum class Positions : std::uint8_t { none, integer, binary, sinusoidal, rope, yarn };
enum class ResidualKind : std::uint8_t { pre_norm, post_norm, hc, mhc };
enum class FeedForward : std::uint8_t { dense, experts };

struct AttentionRecipe {
  std::vector<Attention> kinds{Attention::mha};  // repeated over the layers
  Size heads = 4;
  Size kv_heads = 2;  // in gqa layers
  Size head_width = 32;
  Size rope_width = 16;   // the part of a head that RoPE turns, in MLA and V4's kinds
  Size value_width = 32;  // in MLA
  Size query_rank = 96;
  Size latent_rank = 48;
  Size window = 32;
  Size csa_ratio = 4;
  Size hca_ratio = 32;
  Size output_groups = 2;
  Size output_rank = 64;
};

struct FeedForwardRecipe {
  FeedForward kind = FeedForward::dense;
  Size width = 384;
  Size experts = 8;
  Size chosen = 2;
  Size expert_width = 128;
  Size shared = 1;
  RouterScore router = RouterScore::sigmoid;
  double routed_scale = 1.5;
  Size dense_layers = 0;  // the first ones
  Size hash_layers = 0;   // the next ones
  double limit = 0;
};

struct EngramRecipe {
  Size layer = 0;    // the one that it comes before; 0 for none
  Size rows = 2000;  // at least, for each length and head
  Size ngram = 4;
  Size heads = 2;
  Size head_width = 16;
};

struct DsparkRecipe {
  Size block = 5;
  Size markov_rank = 32;
};

struct ModelRecipe {
  Size width = 128;
  Size layers = 4;
  Size context = 32768;
  bool tied_head = false;
  Positions positions = Positions::rope;
  double rope_theta = 10000;
  double yarn_factor = 4;
  Size yarn_context = 256;
  ResidualKind residual = ResidualKind::pre_norm;
  Size streams = 4;
  Size sinkhorn_rounds = 20;
  Size drafters = 0;
  AttentionRecipe attention;
  IndexerConfig indexer{.heads = 16, .head_width = 16, .top_k = 64, .candidate_block = 8};
  FeedForwardRecipe feed_forward;
  EngramRecipe engram;
  DsparkRecipe dspark;

  [[nodiscard]] Attention kind_of(Size layer) const {
    return attention.kinds[layer % std::ssize(attention.kinds)];
  }
  // Whether a layer has one of these kinds.
  [[nodiscard]] bool uses(std::initializer_list<Attention> kinds) const;
  // It then has single-pass mHC, may have Engram, and its drafters are DSpark's stages.
  [[nodiscard]] bool is_v41() const {
    return uses({Attention::csa2, Attention::reindex, Attention::reuse});
  }
  [[nodiscard]] bool has_compressed_attention() const {
    return is_v41() || uses({Attention::window, Attention::csa, Attention::hca});
  }
  [[nodiscard]] bool has_indexer() const {
    return is_v41() || uses({Attention::dsa, Attention::csa});
  }
  [[nodiscard]] bool rotary() const {
    return positions == Positions::rope || positions == Positions::yarn;
  }
  [[nodiscard]] bool has_experts() const {
    return feed_forward.kind == FeedForward::experts && feed_forward.dense_layers < layers;
  }
};

struct OptimizerRecipe {
  OptimizerKind kind = OptimizerKind::adamw;  // Muon leaves to AdamW what is not a hidden matrix
  double learning_rate = 3e-3;
  double weight_decay = 0.1;  // on matrices, embedding and head; with Muon on all, as in V4
  double momentum = 0.95;     // SGD's and Muon's
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double clip = 1;  // the largest norm of the whole gradient; 0 for no limit
  // The rate rises over the first `warm_up` of the steps, and over the last `decay` of them falls
  // to `final_rate` of itself.
  double warm_up = 0.05;
  double decay = 0.4;
  double final_rate = 0.1;

  bool operator==(const OptimizerRecipe&) const = default;
};

struct TrainingRecipe {
  Size steps = 600;
  Size sequence_length = 256;
  Size batch = 16;  // sequences a step
  Size micro_tokens = 1024;
  bool recompute = false;
  double drafter_weight = 0.3;
  double late_drafter_weight = 0.1;  // once the rate decays
  double balance_weight = 1e-4;      // 0 for off, like the next
  double bias_step = 1e-3;
  // Fractions of the steps: dense, then the indexer's warm-up with all else frozen. The rest are
  // sparse.
  double indexer_dense = 0.5;
  double indexer_warm_up = 0.1;
  double indexer_learning_rate = 3e-3;  // in its warm-up
};

constexpr std::string_view all_linear = "all-linear";

struct LoraRecipe {
  Size rank = 0;     // 0 to train the weights themselves
  double alpha = 0;  // twice the rank, unless it is set
  std::vector<std::string> targets{std::string(all_linear)};

  bool operator==(const LoraRecipe&) const = default;
};

struct RolloutRecipe {
  Size answers = 8;  // for each prompt
  Size max_tokens = 256;
  double temperature = 1;

  bool operator==(const RolloutRecipe&) const = default;
};

enum class GrpoVariant : std::uint8_t { v32, r1 };

// train/objectives/grpo_loss.h has the formulas.
struct GrpoRecipe {
  GrpoVariant variant = GrpoVariant::v32;
  Size updates = 1;  // that a step's answers are divided among
  double beta = 0;
  double clip = 0.2;
  double delta = 0.5;

  bool operator==(const GrpoRecipe&) const = default;
};

struct FinetuneRecipe {
  Method method = Method::pretrain;
  bool chat = true;  // a prompt that is text is a user's message, if the model has a chat format
  Precision precision = Precision::fast;
  double activation_memory = 2.25;  // GB
  double dpo_beta = 0.1;
  LoraRecipe lora;
  RolloutRecipe rollout;
  GrpoRecipe grpo;

  [[nodiscard]] bool is_on() const { return method != Method::pretrain; }
  [[nodiscard]] bool uses_lora() const { return is_on() && lora.rank > 0; }
  [[nodiscard]] bool samples() const { return method == Method::grpo || method == Method::distill; }
  [[nodiscard]] bool needs_reference() const {
    return method == Method::dpo || (method == Method::grpo && grpo.beta > 0);
  }
  // A reference must have the model's own arithmetic, and that is float32 unless it is frozen too.
  [[nodiscard]] bool has_precision() const { return uses_lora() || method == Method::distill; }

  bool operator==(const FinetuneRecipe&) const = default;
};

struct Recipe {
  std::string name;        // a built-in's, or the file's without its extension
  Size vocabulary = 2048;  // of the tokenizer to train, if none is given
  ModelRecipe model;
  TrainingRecipe training;
  OptimizerRecipe optimizer;
  FinetuneRecipe finetune;
};

std::vector<std::string> built_in_recipes();

// Each override is `section.key=value`, and they apply in order. The result has been checked.
Recipe read_recipe(std::string_view name_or_path, std::span<const std::string> overrides = {});

// A recipe file that gives all stored keys, one `section.key = value` a line after the format's
// version. Two recipes train alike if their texts are equal. The name is not part of it.
std::string canonical_text(const Recipe& recipe);

// A config.json that transformers loads if it has a class for exactly this model, and otherwise one
// of model_type "kogia" or "deepseek_v41". A token that the tokenizer lacks is negative. Engram
// maps the vocabulary to `mapped_vocabulary` ids, or to as many.
std::string config_json(const Recipe& recipe, Size vocabulary, TokenId begin_token,
                        TokenId end_token, Size mapped_vocabulary = 0);

// The recipe with the feed-forward width (with experts, their width) that brings `count` nearest
// to `target`: a multiple of 16 if that comes within 1%. `count` must be linear in that width.
Recipe match_parameters(Recipe recipe, Size target,
                        const std::function<Size(const Recipe&)>& count);

}  // namespace kogia
