#pragma once

// A text, and any built-in recipe made so small that it takes milliseconds a step.

#include <array>
#include <random>
#include <string>

namespace kogia::test {

// Sentences of four words, each with its own few choices.
inline std::string tiny_text(int sentences, unsigned seed = 1) {
  constexpr std::array<std::array<const char*, 3>, 4> words = {{{"Ann", "Ben", "Cal"},
                                                                {" sees", " finds", " keeps"},
                                                                {" red", " old", " wet"},
                                                                {" cats.", " hats.", " owls."}}};
  std::mt19937 random(seed);
  std::string text;
  for (int sentence = 1; sentence <= sentences; ++sentence) {
    for (const auto& choices : words) text += choices.at(random() % 3);
    text += sentence % 7 == 0 ? "\n<|endoftext|>\n" : " ";
  }
  return text;
}

// The text of a recipe file.
inline std::string tiny_recipe(const std::string& base) {
  return "base = '" + base + "'" + R"(
model.vocabulary = 280
model.width = 16
model.streams = 2
model.sinkhorn_rounds = 3
attention.head_width = 8
attention.rope_width = 4
attention.value_width = 4
attention.query_rank = 8
attention.latent_rank = 8
attention.window = 4
attention.hca_ratio = 8
attention.output_rank = 8
indexer.heads = 4
indexer.head_width = 8
indexer.top_k = 2
feed_forward.width = 16
feed_forward.experts = 4
feed_forward.expert_width = 8
training.sequence_length = 24
training.batch = 2
training.micro_tokens = 24
optimizer.learning_rate = 0.02
)";
}

}  // namespace kogia::test
