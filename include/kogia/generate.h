#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/constraint.h"
#include "kogia/model.h"
#include "kogia/progress.h"

namespace kogia {

class Tokenizer;

// The steps mean what they mean in transformers or, from logit_bias on, in OpenAI's API and
// llama.cpp. Biases and penalties come first, and then the rest in this order. The defaults are
// greedy.
struct SamplingOptions {
  double repetition_penalty = 1;  // above 1, lowers the tokens that the prompt or the reply holds
  double temperature = 0;         // 0 takes the likeliest token
  std::int64_t top_k = 0;         // keeps the k likeliest and their ties; 0 keeps all
  double top_p = 1;               // keeps the fewest tokens that hold this much probability
  double min_p = 0;               // drops tokens less likely than this share of the likeliest
  std::optional<std::uint64_t> seed{};  // none for a random one
  std::map<std::int32_t, double> logit_bias{};
  double presence_penalty = 0;   // off the logit of each token that the reply holds
  double frequency_penalty = 0;  // the same, for each time that it does
  // The repetition penalty sees only this many of the latest tokens; unset for all.
  std::optional<std::int64_t> repetition_window{};
};

struct GenerateOptions {
  static constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

  SamplingOptions sampling;
  std::int64_t max_tokens = 256;        // new tokens
  std::int64_t max_length = unlimited;  // the prompt and new tokens together
  std::vector<std::string> stop_strings;
  std::vector<std::int32_t> eos_ids;  // each ends the text
  bool ignore_eos = false;            // treats them as ordinary tokens
  std::shared_ptr<Constraint> constraint{};
  // Gives each token its log-probability, and this many of the likeliest with theirs.
  std::optional<std::int64_t> logprobs{};
  bool score_prompt = false;  // the same for its tokens after the first, so none comes from a cache
  // From generation_defaults, to show to the user: the model's hints that kogia cannot follow.
  std::vector<std::string> notices{};
};

// Log-probabilities are the model's own, before any of the sampling options.
struct Token {
  struct Rival {
    std::int32_t id = 0;
    float logprob = 0;
  };

  std::int32_t id = 0;
  std::string text{};  // of a new token, what is now certain: whole characters, often none
  float logprob = 0;
  std::vector<Rival> likeliest{};
};

enum class Finish : std::uint8_t { end_of_text, stop_string, length, context_full };

struct Generation {
  std::string text;               // without an end-of-text token, and cut before a stop string
  std::vector<std::int32_t> ids;  // every new token, the one that ended the text included
  Finish finish = Finish::length;
  std::uint64_t seed = 0;          // repeats this result
  std::int64_t cached_tokens = 0;  // of the prompt, that were not computed again
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;  // of those
  // With GenerateOptions::score_prompt and ::logprobs.
  std::vector<Token> prompt_scores{};
  std::vector<Token> scores{};
};

// Called once for each new token, with the text that is now certain: whole characters, often none.
// The pieces add up to Generation::text. Throw from it to stop: the exception reaches the caller.
using StreamCallback = std::function<void(std::int32_t id, std::string_view text)>;

inline void ignore_stream(std::int32_t /*id*/, std::string_view /*text*/) {}

// What the checkpoint at `path` asks for in its generation_config.json. End-of-text ids come from
// there, or else from config.json, or else from `tokenizer`, which may be null. The temperature is
// 0 unless the file sets do_sample or `sample` is true. A GGUF model's metadata stands for both
// files, and sets do_sample by naming a sampler.
GenerateOptions generation_defaults(const std::filesystem::path& path, const Tokenizer* tokenizer,
                                    bool sample = false);

// Below 2³², so that it survives readers that hold JSON numbers as doubles.
std::uint64_t random_seed();

// Finds a mistake in the options before a model is loaded. `generate` checks them too.
void check_generation(const GenerateOptions& options, std::int64_t prompt_tokens,
                      const Tokenizer* tokenizer);

// Continues `prompt`. `sequence` may hold anything: what it has in common with
// the prompt is reused, as is the disk cache. Afterwards it holds the prompt and all but the last
// new token. With a null `tokenizer` there is no text, and stop strings are an error. `progress`
// follows the reading of the prompt.
Generation generate(Sequence& sequence, std::span<const std::int32_t> prompt,
                    const Tokenizer* tokenizer, const GenerateOptions& options,
                    const StreamCallback& stream = ignore_stream,
                    const ProgressCallback& progress = ignore_progress);

}  // namespace kogia
