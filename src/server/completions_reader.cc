// Requests to OpenAI's /v1/completions.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "server/completions.h"
#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr Size default_completion_tokens = 16;
constexpr Size most_choices = 128;
constexpr Size most_prompt_tokens = 16'000'000;  // of all choices together
constexpr Size most_biases = 1'000'000;
constexpr Size most_echoed_scores = 2'000'000;

TextPrompt read_prompt(const Field& field, const Service& service) {
  const std::optional<Tokenizer>& tokenizer = service.offer.tokenizer;
  TextPrompt prompt;
  if (!field.is_text()) {
    prompt.ids = field.ids(service.vocabulary);
    if (tokenizer) prompt.text = tokenizer->decode(prompt.ids);
  } else if (tokenizer) {
    prompt.text = field.text();
    prompt.ids = tokenizer->encode_prompt(prompt.text);
    if (!prompt.text.starts_with(tokenizer->decode(tokenizer->prompt_prefix()))) {
      prompt.added_tokens = std::ssize(tokenizer->prompt_prefix());
    }
  } else {
    field.refuse("must be token ids, since the model has no tokenizer");
  }
  if (prompt.ids.empty()) field.refuse("is empty");
  return prompt;
}

std::vector<TextPrompt> read_prompts(const Request& request, Size copies) {
  const Field field = request.body["prompt"].required();
  const Document& value = field.value();
  const bool is_list = value.is_array() && !value.empty() && !value.front().is_number();
  if (is_list && std::ssize(value) * copies > most_choices) {
    field.refuse(fmt::format("and n ask for more than {} choices", most_choices));
  }
  std::vector<TextPrompt> prompts;
  for (const Field& one : is_list ? field.items() : std::vector{field}) {
    prompts.push_back(read_prompt(one, request.service));
  }
  return prompts;
}

}  // namespace

Work read_completion(const Request& request) {
  const Field& body = request.body;
  GenerateOptions options = read_options(request);
  if (options.max_tokens == GenerateOptions::unlimited) {
    options.max_tokens = default_completion_tokens;
  }
  const Size copies = body["n"].integer_or(1, 1, most_choices);
  if (body["best_of"].integer_or(copies, 1, most_choices) != copies) {
    body["best_of"].refuse("is not supported, unless it equals n");
  }
  if (const Field format = body["response_format"]; format["type"].text_or("text") != "text") {
    format.refuse("is only for chat");
  }
  const bool echoes = body["echo"].flag_or(false);
  const Size rivals = body["logprobs"].integer_or(-1, 0, most_top_logprobs);
  if (rivals >= 0) options.logprobs = rivals;
  options.score_prompt = echoes && rivals >= 0;

  std::vector<TextPrompt> prompts = read_prompts(request, copies);
  Size tokens = 0;
  for (const TextPrompt& prompt : prompts) tokens += copies * std::ssize(prompt.ids);
  const Size most = options.score_prompt ? most_echoed_scores / (rivals + 1) : most_prompt_tokens;
  if (tokens > most) body["prompt"].refuse(fmt::format("has over {} tokens in all choices", most));

  if (std::ssize(options.sampling.logit_bias) * copies * std::ssize(prompts) > most_biases) {
    body["logit_bias"].refuse(fmt::format("has over {} entries in all choices", most_biases));
  }

  Work work;
  for (const TextPrompt& prompt : prompts) {
    for (Size copy = 0; copy < copies; ++copy) {
      work.orders.push_back({.prompt = prompt.ids, .options = options, .repeats_prompt = copy > 0});
      if (auto& seed = work.orders.back().options.sampling.seed) *seed += copy;
    }
  }
  if (!echoes) prompts.clear();
  work.writer = completion_writer(request, std::move(prompts), copies, rivals >= 0);
  return work;
}

}  // namespace kogia::server
