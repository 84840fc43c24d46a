#include "server/openai/choices.h"

#include <fmt/format.h>

namespace kogia::server {
namespace {

constexpr Size most_choices = 128;
constexpr Size most_choices_with_grammar = 32;
constexpr Size most_biases = 1'000'000;

}  // namespace

Choices::Choices(const Field& body, Size prompts, bool has_grammar, Size most_tokens)
    : copies_(body["n"].integer_or(1, 1, most_choices)), most_tokens_(most_tokens) {
  if (body["best_of"].integer_or(copies_, 1, most_choices) != copies_) {
    body["best_of"].refuse("is not supported, unless it equals n");
  }
  const Size most = has_grammar ? most_choices_with_grammar : most_choices;
  if (prompts * copies_ > most) {
    body[prompts > 1 ? "prompt" : "n"].refuse(
        fmt::format("{} for more than {} choices{}", prompts > 1 ? "and n ask" : "asks", most,
                    has_grammar ? ", the most with a schema or tools" : ""));
  }
  if (std::ssize(body["logit_bias"].members()) * prompts * copies_ > most_biases) {
    body["logit_bias"].refuse(fmt::format("has over {} entries in all choices", most_biases));
  }
}

void Choices::add(const Field& field, Work& work, const std::function<GenerationRequest()>& make) {
  for (Size copy = 0; copy < copies_; ++copy) {
    GenerationRequest& generation = work.generations.emplace_back(make());
    generation.repeats_prompt = copy > 0;
    if (auto& seed = generation.options.sampling.seed) *seed += copy;
    if (copy == 0) tokens_ += copies_ * std::ssize(generation.prompt);
    if (tokens_ > most_tokens_) {
      field.refuse(fmt::format("has over {} tokens in all choices", most_tokens_));
    }
  }
}

}  // namespace kogia::server
