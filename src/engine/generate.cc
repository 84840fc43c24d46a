#include "kogia/generate.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/sampler.h"
#include "kogia/tokenizer.h"
#include "text/stop_strings.h"

namespace kogia {

void check_generation(const GenerateOptions& options, Size prompt_tokens,
                      const Tokenizer* tokenizer) {
  if (prompt_tokens == 0) fail("the prompt is empty");
  check_sampling(options.sampling);
  if (options.max_tokens < 0) fail("max_tokens must be 0 or more, not {}", options.max_tokens);
  if (options.max_length <= prompt_tokens) {
    fail("a max_length of {} leaves no room after {} prompt tokens: ask for a number of new tokens",
         options.max_length, prompt_tokens);
  }
  if (tokenizer == nullptr && !options.stop_strings.empty()) {
    fail("stop strings need a tokenizer, and the checkpoint has no tokenizer.json");
  }
}

Generation generate(const Model& model, Sequence& sequence, std::span<const TokenId> prompt,
                    const Tokenizer* tokenizer, const GenerateOptions& options,
                    const StreamCallback& stream, const ProgressCallback& progress) {
  const Size prompt_tokens = std::ssize(prompt);
  check_generation(options, prompt_tokens, tokenizer);
  const Size most = std::min(options.max_tokens, options.max_length - prompt_tokens);
  Sampler sampler(options.sampling, model.vocabulary());
  StopStrings stops(options.stop_strings);
  std::optional<TextStream> decoder;
  if (tokenizer != nullptr) decoder.emplace(*tokenizer);

  Generation result;
  result.seed = sampler.seed();
  result.cached_tokens = sequence.resume(prompt, progress);
  std::span<const float> logits = sequence.append(prompt.subspan(result.cached_tokens), progress);
  sequence.mark_end();
  if (most == 0) return result;
  for (const TokenId id : prompt) sampler.remember(id);

  while (true) {
    const TokenId id = sampler.sample(logits);
    sampler.remember(id);
    result.ids.push_back(id);

    std::optional<Finish> finish;
    if (!options.ignore_eos && std::ranges::count(options.eos_ids, id) > 0) {
      finish = Finish::end_of_text;
    } else if (std::ssize(result.ids) == most) {
      finish = Finish::length;
    } else if (sequence.length() == model.context()) {
      finish = Finish::context_full;
    }

    std::string piece;
    if (decoder && finish != Finish::end_of_text) piece = stops.push(decoder->push(id));
    if (decoder && finish) {
      piece += stops.push(decoder->finish());
      piece += stops.finish();
    }
    if (stops.stopped()) finish = Finish::stop_string;
    result.text += piece;
    stream(id, piece);

    if (finish) {
      result.finish = *finish;
      sequence.mark_end();
      return result;
    }
    logits = sequence.append({&id, 1});
  }
}

}  // namespace kogia
