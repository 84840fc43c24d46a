#pragma once

// The recipes of a comparison, put on equal terms.

#include <string>
#include <vector>

#include "kogia/compare.h"
#include "train/recipe/recipe.h"

namespace kogia {

struct Candidate {
  std::string file_name;  // of its recipe and its folder of runs
  Recipe recipe;
  std::vector<std::string_view> set_keys;  // those that an override gave last
  RecipeResult result;                     // its name and sizes, with no runs yet
};

// "v4,model.layers=8" is a recipe and then its overrides.
std::vector<std::string> split_overrides(std::string_view text);

// Its config.json, with a tokenizer of this size that is trained along with it.
std::string untrained_config(const Recipe& recipe, Size vocabulary);

// Those in its name apply after `overrides`.
Candidate read_candidate(const std::string& name, std::vector<std::string> overrides);

// Each has the first one's steps, batch and sequence length. Errors name the recipe at fault.
std::vector<Candidate> read_candidates(const CompareOptions& options);

// Fails for a recipe's own override that has no effect on it, or a shared one with none on any.
void refuse_unused_overrides(const std::vector<Candidate>& candidates, Match match);

// Sets the widths that match parameters for a tokenizer of this size, and measures the models.
void match_candidates(std::vector<Candidate>& candidates, Match match, Size vocabulary);

}  // namespace kogia
