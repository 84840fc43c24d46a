#include "train/recipe/keys.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "io/config/config_limits.h"
#include "train/recipe/nearest_word.h"

namespace kogia {
namespace {

// In the order of the enumerators.
using Words = std::span<const std::string_view>;
constexpr std::string_view attention_words[] = {"mha", "gqa", "mqa",  "mla",     "dsa",  "window",
                                                "csa", "hca", "csa2", "reindex", "reuse"};
constexpr std::string_view position_words[] = {"none",       "integer", "binary",
                                               "sinusoidal", "rope",    "yarn"};
constexpr std::string_view residual_words[] = {"pre-norm", "post-norm", "hc", "mhc"};
constexpr std::string_view feed_forward_words[] = {"dense", "experts"};
constexpr std::string_view router_words[] = {"softmax", "sigmoid", "sqrtsoftplus"};
constexpr std::string_view optimizer_words[] = {"sgd", "adamw", "muon"};
constexpr std::string_view method_words[] = {"none", "sft", "dpo", "grpo", "distill"};
constexpr std::string_view precision_words[] = {"fast", "exact"};
constexpr std::string_view variant_words[] = {"v32", "r1"};

RecipeKey whole(std::string_view name, Size& field, Size least, Size most) {
  return {name,
          [&field, least, most](const RecipeValue& value) {
            const double* const real = std::get_if<double>(&value);
            if (real == nullptr || *real != std::floor(*real) ||
                *real < static_cast<double>(least) || *real > static_cast<double>(most)) {
              return fmt::format("must be a whole number from {} to {}", least, most);
            }
            field = static_cast<Size>(*real);
            return std::string();
          },
          [&field] { return static_cast<double>(field); },
          {static_cast<double>(least), static_cast<double>(least + 1)}};
}

RecipeKey number(std::string_view name, double& field, double least, double most) {
  return {name,
          [&field, least, most](const RecipeValue& value) {
            const double* const real = std::get_if<double>(&value);
            if (real == nullptr || !(*real >= least && *real <= most)) {
              return fmt::format("must be a number from {} to {}", least, most);
            }
            field = *real;
            return std::string();
          },
          [&field] { return field; },
          {least, most}};
}

RecipeKey flag(std::string_view name, bool& field) {
  return {name,
          [&field](const RecipeValue& value) {
            if (!std::holds_alternative<bool>(value)) return std::string("must be true or false");
            field = std::get<bool>(value);
            return std::string();
          },
          [&field] { return field; },
          {false, true}};
}

template <class Enum>
std::string choose(const RecipeValue& value, Words words, Enum& field) {
  const std::string* const word = std::get_if<std::string>(&value);
  if (word == nullptr) return fmt::format("must be one of {}", fmt::join(words, ", "));
  const auto found = std::find(words.begin(), words.end(), *word);
  if (found == words.end()) {
    return fmt::format(R"(cannot be "{:.80}"; did you mean "{}"? The choices are {})", *word,
                       nearest_word(*word, words), fmt::join(words, ", "));
  }
  field = static_cast<Enum>(found - words.begin());
  return {};
}

std::vector<RecipeValue> samples_of(Words words) {
  std::vector<RecipeValue> samples;
  for (const std::string_view word : words) samples.emplace_back(std::string(word));
  return samples;
}

template <class Enum>
RecipeKey choice(std::string_view name, Enum& field, Words words) {
  return {name, [&field, words](const RecipeValue& value) { return choose(value, words, field); },
          [&field, words] { return std::string(words[static_cast<int>(field)]); },
          samples_of(words)};
}

std::string choose_kinds(const RecipeValue& value, std::vector<Attention>& kinds) {
  const auto* const list = std::get_if<std::vector<std::string>>(&value);
  const bool single = list == nullptr || list->empty();
  kinds.resize(single ? 1 : list->size());
  if (single) return choose(value, attention_words, kinds[0]);
  std::string problem;
  for (std::size_t i = 0; i < kinds.size() && problem.empty(); ++i) {
    problem = choose((*list)[i], attention_words, kinds[i]);
  }
  return problem;
}

// Written for every layer, so that all spellings of one model have one text.
RecipeKey attention_kinds(std::string_view name, ModelRecipe& model) {
  return {name,
          [&model](const RecipeValue& value) { return choose_kinds(value, model.attention.kinds); },
          [&model] {
            std::vector<std::string> words(model.layers);
            for (Size i = 0; i < model.layers; ++i) words[i] = word_for(model.kind_of(i));
            return words;
          },
          samples_of(attention_words)};
}

RecipeKey module_names(std::string_view name, std::vector<std::string>& field) {
  return {name,
          [&field](const RecipeValue& value) {
            field.clear();
            if (const auto* word = std::get_if<std::string>(&value)) field = {*word};
            if (const auto* list = std::get_if<std::vector<std::string>>(&value)) field = *list;
            const auto is_name = [](const std::string& word) {
              return !word.empty() && std::ranges::all_of(word, [](unsigned char c) {
                return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
              });
            };
            const bool is_good = !field.empty() && std::ranges::all_of(field, is_name);
            return std::string(is_good ? "" : "must be all-linear, or names such as q_proj");
          },
          [&field] { return field; },
          {std::string("q_proj"), std::string("v_proj")}};
}

RecipeKey only_if(bool applies, RecipeKey key) {
  key.applies = applies;
  return key;
}

std::vector<RecipeKey> finetuning_keys(FinetuneRecipe& own) {
  const bool is_grpo = own.method == Method::grpo;
  const bool drifts = is_grpo && own.grpo.updates > 1;
  return {
      only_if(own.is_on(), choice("finetune.method", own.method, method_words)),
      only_if(own.is_on(), flag("finetune.chat", own.chat)),
      only_if(own.has_precision(), choice("finetune.precision", own.precision, precision_words)),
      only_if(own.is_on(), number("finetune.activation_memory", own.activation_memory, 0.001, 1e6)),
      only_if(own.is_on(), whole("lora.rank", own.lora.rank, 0, 4096)),
      only_if(own.uses_lora(), number("lora.alpha", own.lora.alpha, 1e-6, 1e6)),
      only_if(own.uses_lora(), module_names("lora.targets", own.lora.targets)),
      only_if(own.method == Method::dpo, number("dpo.beta", own.dpo_beta, 1e-6, 100)),
      only_if(own.samples(), whole("rollout.answers", own.rollout.answers, 1, 1024)),
      only_if(own.samples(), whole("rollout.max_tokens", own.rollout.max_tokens, 1, 1 << 20)),
      only_if(own.samples(), number("rollout.temperature", own.rollout.temperature, 0.01, 100)),
      only_if(is_grpo, choice("grpo.variant", own.grpo.variant, variant_words)),
      only_if(is_grpo, whole("grpo.updates", own.grpo.updates, 1, 1024)),
      only_if(is_grpo, number("grpo.beta", own.grpo.beta, 0, 100)),
      only_if(drifts, number("grpo.clip", own.grpo.clip, 0, 100)),
      only_if(drifts && own.grpo.variant == GrpoVariant::v32,
              number("grpo.delta", own.grpo.delta, 0, 100)),
  };
}

// An adapter cannot change the model, its routers or its drafters.
bool suits_adapter(std::string_view key) {
  return key.starts_with("optimizer.") ||
         (key.starts_with("training.") && !key.ends_with("_weight") && key != "training.bias_step");
}

RecipeKey key_named(std::string_view name, Recipe& recipe) {
  const std::vector<RecipeKey> keys = keys_of(recipe);
  return keys.at(std::ranges::find(keys, name, &RecipeKey::name) - keys.begin());
}

}  // namespace

std::string RecipeKey::text() const {
  const RecipeValue value = get();
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* truth = std::get_if<bool>(&value)) return fmt::format("{}", *truth);
  if (const auto* word = std::get_if<std::string>(&value)) return fmt::format(R"("{}")", *word);
  return fmt::format(R"(["{}"])", fmt::join(std::get<std::vector<std::string>>(value), R"(", ")"));
}

std::vector<RecipeKey> keys_of(Recipe& recipe) {
  ModelRecipe& model = recipe.model;
  AttentionRecipe& attention = model.attention;
  FeedForwardRecipe& feed_forward = model.feed_forward;
  TrainingRecipe& training = recipe.training;
  OptimizerRecipe& optimizer = recipe.optimizer;
  constexpr double below_one = 0.999999;
  const auto of_v41 = std::bind_front(only_if, model.is_v41());
  std::vector<RecipeKey> keys = {
      whole("model.vocabulary", recipe.vocabulary, fewest_tokens, most_tokens),
      whole("model.width", model.width, 1, most_width),
      whole("model.layers", model.layers, 1, most_layers),
      whole("model.context", model.context, 1, most_context),
      flag("model.tied_head", model.tied_head),
      choice("model.positions", model.positions, position_words),
      number("model.rope_theta", model.rope_theta, 2, 1e12),
      number("model.yarn_factor", model.yarn_factor, 1, 1e6),
      whole("model.yarn_context", model.yarn_context, 1, most_context),
      choice("model.residual", model.residual, residual_words),
      whole("model.streams", model.streams, 1, most_streams),
      whole("model.sinkhorn_rounds", model.sinkhorn_rounds, 1, most_rounds),
      whole("model.drafters", model.drafters, 0, most_drafters),

      attention_kinds("attention.kind", model),
      whole("attention.heads", attention.heads, 1, most_heads),
      whole("attention.kv_heads", attention.kv_heads, 1, most_heads),
      whole("attention.head_width", attention.head_width, 2, most_head_width),
      whole("attention.rope_width", attention.rope_width, 2, most_head_width),
      whole("attention.value_width", attention.value_width, 1, most_head_width),
      whole("attention.query_rank", attention.query_rank, 0, most_width),
      whole("attention.latent_rank", attention.latent_rank, 1, most_head_width),
      whole("attention.window", attention.window, 1, most_selected),
      whole("attention.csa_ratio", attention.csa_ratio, 1, most_ratio),
      whole("attention.hca_ratio", attention.hca_ratio, 1, most_ratio),
      whole("attention.output_groups", attention.output_groups, 1, most_heads),
      whole("attention.output_rank", attention.output_rank, 1, most_width),

      whole("indexer.heads", model.indexer.heads, 1, most_heads),
      whole("indexer.head_width", model.indexer.head_width, 1, most_head_width),
      whole("indexer.top_k", model.indexer.top_k, 1, most_selected),
      number("indexer.dense", training.indexer_dense, 0, 1),
      number("indexer.warm_up", training.indexer_warm_up, 0, 1),
      number("indexer.learning_rate", training.indexer_learning_rate, 0, 1e6),
      of_v41(whole("indexer.candidate_blocks", model.indexer.candidate_blocks, 0, most_selected)),
      of_v41(whole("indexer.candidate_block", model.indexer.candidate_block, 1, most_ratio)),

      of_v41(whole("engram.layer", model.engram.layer, 0, most_layers)),
      of_v41(whole("engram.rows", model.engram.rows, 2, 1 << 24)),
      of_v41(whole("engram.ngram", model.engram.ngram, 2, most_engram_ngram)),
      of_v41(whole("engram.heads", model.engram.heads, 1, 16)),
      of_v41(whole("engram.head_width", model.engram.head_width, 1, most_head_width)),

      of_v41(whole("dspark.block", model.dspark.block, 1, most_dspark_block)),
      of_v41(whole("dspark.markov_rank", model.dspark.markov_rank, 1, most_width)),

      choice("feed_forward.kind", feed_forward.kind, feed_forward_words),
      whole("feed_forward.width", feed_forward.width, 1, most_hidden),
      whole("feed_forward.experts", feed_forward.experts, 2, most_experts),
      whole("feed_forward.chosen", feed_forward.chosen, 1, most_experts),
      whole("feed_forward.expert_width", feed_forward.expert_width, 1, most_hidden),
      whole("feed_forward.shared", feed_forward.shared, 0, most_experts),
      choice("feed_forward.router", feed_forward.router, router_words),
      number("feed_forward.routed_scale", feed_forward.routed_scale, 0, 1e6),
      whole("feed_forward.dense_layers", feed_forward.dense_layers, 0, most_layers),
      whole("feed_forward.hash_layers", feed_forward.hash_layers, 0, most_layers),
      number("feed_forward.limit", feed_forward.limit, 0, 1e6),

      whole("training.steps", training.steps, 1, 1'000'000'000),
      whole("training.sequence_length", training.sequence_length, 1, 1 << 20),
      whole("training.batch", training.batch, 1, 1 << 20),
      whole("training.micro_tokens", training.micro_tokens, 1, 1 << 20),
      flag("training.recompute", training.recompute),
      number("training.drafter_weight", training.drafter_weight, 0, 100),
      number("training.late_drafter_weight", training.late_drafter_weight, 0, 100),
      number("training.balance_weight", training.balance_weight, 0, 100),
      number("training.bias_step", training.bias_step, 0, 1),

      choice("optimizer.kind", optimizer.kind, optimizer_words),
      number("optimizer.learning_rate", optimizer.learning_rate, 0, 1e6),
      number("optimizer.weight_decay", optimizer.weight_decay, 0, 100),
      number("optimizer.momentum", optimizer.momentum, 0, below_one),
      number("optimizer.beta1", optimizer.beta1, 0, below_one),
      number("optimizer.beta2", optimizer.beta2, 0, below_one),
      number("optimizer.epsilon", optimizer.epsilon, 1e-30, 1),
      number("optimizer.clip", optimizer.clip, 0, 1e9),
      number("optimizer.warm_up", optimizer.warm_up, 0, 1),
      number("optimizer.decay", optimizer.decay, 0, 1),
      number("optimizer.final_rate", optimizer.final_rate, 0, 1),
  };
  for (RecipeKey& key : keys)
    key.applies &= !recipe.finetune.uses_lora() || suits_adapter(key.name);
  std::ranges::move(finetuning_keys(recipe.finetune), std::back_inserter(keys));
  return keys;
}

std::vector<RecipeKey> stored_keys_of(Recipe& recipe) {
  std::vector<RecipeKey> keys = keys_of(recipe);
  std::erase_if(keys, [](const RecipeKey& key) { return !key.applies; });
  return keys;
}

bool key_applies(std::string_view key, Recipe recipe) { return key_named(key, recipe).applies; }

std::string text_of_key(std::string_view key, Recipe recipe) {
  return key_named(key, recipe).text();
}

void copy_key(std::string_view key, Recipe from, Recipe& to) {
  // The kinds repeat over the layers of `to`.
  if (key == "attention.kind") from.model.layers = to.model.layers;
  key_named(key, to).set(key_named(key, from).get());
}

std::vector<Recipe> variants_of(Recipe recipe, std::string_view key) {
  const RecipeKey varied = key_named(key, recipe);
  std::vector<Recipe> variants;
  for (const RecipeValue& sample : varied.samples) {
    varied.set(sample);
    variants.push_back(recipe);
  }
  return variants;
}

std::string_view word_for(Attention kind) { return attention_words[static_cast<int>(kind)]; }
std::string_view word_for(Method method) { return method_words[static_cast<int>(method)]; }
std::string_view word_for(Positions positions) {
  return position_words[static_cast<int>(positions)];
}
std::string_view word_for(ResidualKind residual) {
  return residual_words[static_cast<int>(residual)];
}
std::string_view word_for(RouterScore score) { return router_words[static_cast<int>(score)]; }

}  // namespace kogia
