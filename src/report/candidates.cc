#include "report/candidates.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "cache/cache_size.h"
#include "io/config/config_file.h"
#include "io/config/config_weights.h"
#include "model/transformer.h"
#include "train/data/bpe_trainer.h"
#include "train/request.h"
#include "train/unused_keys.h"

namespace kogia {
namespace {

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Whether one of the overrides in a recipe's name is of `key`, which may stand between spaces.
bool overrides_key(std::string_view name, std::string_view key) {
  std::vector<std::string> parts = split_overrides(name);
  for (std::string& part : parts) std::erase(part, ' ');
  return std::any_of(parts.begin() + 1, parts.end(), [&](const std::string& part) {
    return part.substr(0, part.find('=')) == key;
  });
}

std::string file_name_of(std::string name) {
  constexpr std::size_t longest = 200;
  const auto is_unsafe = [](char c) {
    return !is_letter_or_digit(c) && std::string_view(".,=+-").find(c) == std::string_view::npos;
  };
  std::replace_if(name.begin(), name.end(), is_unsafe, '_');
  if (name.starts_with('.')) name[0] = '_';
  if (name.size() > longest) name.erase(longest / 2, name.size() - longest);
  return name;
}

std::vector<std::string> data_order_of(const Recipe& recipe) {
  return {fmt::format("training.steps={}", recipe.training.steps),
          fmt::format("training.batch={}", recipe.training.batch),
          fmt::format("training.sequence_length={}", recipe.training.sequence_length)};
}

std::string_view adjustable_key(const Recipe& recipe) {
  return recipe.model.has_experts() ? "feed_forward.expert_width" : "feed_forward.width";
}

Size adjustable_width(const Recipe& recipe) {
  const FeedForwardRecipe& network = recipe.model.feed_forward;
  return recipe.model.has_experts() ? network.expert_width : network.width;
}

RecipeResult measure(const Recipe& recipe, const std::string& name, Size vocabulary) {
  const ModelConfig config =
      translate_config(parse_json(untrained_config(recipe, vocabulary), name), name);
  ConfigWeights shapes(config);
  const Transformer model(config, shapes, Precision::fast);

  RecipeResult result;
  result.name = name;
  result.feed_forward_width = adjustable_width(recipe);
  for (const auto& [id, weight] : model.registry().weights) {
    if (id.role == Role::router_table) continue;  // fixed, not learned
    result.parameters += weight.rows * weight.cols;
    result.active_parameters += model.is_active(id) ? weight.rows * weight.cols : 0;
  }
  // One number format for all, or the figures would compare formats as much as designs.
  std::vector<CacheStream> streams = model.registry().cache_streams;
  for (CacheStream& stream : streams) {
    stream.format = Format::f16;
    stream.int8_width = 0;
  }
  result.fixed_cache_bytes = state_bytes(streams);
  result.cache_bytes_per_token = cache_bytes_per_token(streams);
  return result;
}

}  // namespace

// A comma starts an override only before `key=`, since lists and paths have commas too.
std::vector<std::string> split_overrides(std::string_view text) {
  std::vector<std::string> parts(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::size_t stop = text.find_first_of("=,/[]\"'", i + 1);
    if (text[i] == ',' && stop != std::string_view::npos && text[stop] == '=') {
      parts.emplace_back();
    } else {
      parts.back() += text[i];
    }
  }
  return parts;
}

std::string untrained_config(const Recipe& recipe, Size vocabulary) {
  return config_json(recipe, vocabulary, TrainedTokenizer::begin_of_text,
                     TrainedTokenizer::end_of_text);
}

Candidate read_candidate(const std::string& name, std::vector<std::string> overrides) {
  const std::vector<std::string> parts = split_overrides(name);
  overrides.insert(overrides.end(), parts.begin() + 1, parts.end());
  if (parts[0].empty()) fail("it has no name");
  const RecipeDraft draft = draft_recipe(parts[0], overrides);
  Candidate candidate{file_name_of(name), draft.checked(), {}, {}};
  for (const auto& [key, from] : draft.keys) {
    if (from.source == KeySource::setting) candidate.set_keys.push_back(key);
  }
  candidate.result.name = name;
  return candidate;
}

std::vector<Candidate> read_candidates(const CompareOptions& options) {
  std::vector<std::string> shared = options.overrides;
  if (options.steps) shared.push_back(steps_setting(*options.steps, options.overrides));
  std::vector<Candidate> candidates;
  for (const std::string& name : options.recipes) {
    try {
      candidates.push_back(read_candidate(name, shared));
    } catch (const Error& error) {
      fail("in recipe {} of the comparison: {}", candidates.size() + 1, error.what());
    }
    const Candidate& first = candidates.front();
    Candidate& candidate = candidates.back();
    const std::vector<std::string> order = data_order_of(first.recipe);
    if (&candidate == &first) {
      shared.insert(shared.end(), order.begin(), order.end());
      continue;
    }
    if (data_order_of(candidate.recipe) != order) {
      fail(
          "{} would not read the same batches as {}: give steps, batch and sequence length to all "
          "recipes, with --steps and --set",
          name, first.result.name);
    }
    if (options.match != Match::none && overrides_key(name, adjustable_key(candidate.recipe))) {
      fail("{} sets the width that matching parameters adjusts: add --match none to keep it", name);
    }
    const auto twin = std::find_if(
        candidates.begin(), candidates.end(),
        [&](const Candidate& other) { return other.file_name == candidate.file_name; });
    if (&*twin != &candidate) {
      fail("{} and {} would share a folder: give each recipe once", twin->result.name, name);
    }
    if (overrides_key(name, "model.vocabulary")) {
      fail("{} sets its own vocabulary, but all recipes share one tokenizer: use --set", name);
    }
    candidate.recipe.vocabulary = first.recipe.vocabulary;
  }
  return candidates;
}

void refuse_unused_overrides(const std::vector<Candidate>& candidates, Match match) {
  std::map<std::string_view, bool> is_used;  // of those that are shared
  for (const Candidate& candidate : candidates) {
    const bool matched = match != Match::none && &candidate != &candidates.front();
    for (const std::string_view key : candidate.set_keys) {
      const bool used = has_effect(candidate.recipe, key) &&
                        !(matched && key == adjustable_key(candidate.recipe));
      if (!overrides_key(candidate.result.name, key)) {
        is_used[key] |= used;
      } else if (!used) {
        fail("{}: {} has no effect on this recipe: leave it out", candidate.result.name, key);
      }
    }
  }
  for (const auto& [key, used] : is_used) {
    if (!used) fail("--set {} has no effect on any recipe of the comparison: leave it out", key);
  }
}

void match_candidates(std::vector<Candidate>& candidates, Match match, Size vocabulary) {
  for (Candidate& candidate : candidates) {
    const auto count = [&](const Recipe& recipe) {
      const RecipeResult sizes = measure(recipe, candidate.result.name, vocabulary);
      return match == Match::active ? sizes.active_parameters : sizes.parameters;
    };
    const Size target = count(candidates.front().recipe);
    if (match != Match::none && count(candidate.recipe) != target) {
      candidate.recipe = match_parameters(candidate.recipe, target, count);
    }
    candidate.result = measure(candidate.recipe, candidate.result.name, vocabulary);
  }
}

}  // namespace kogia
