// OpenAI's /v1/completions.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "server/openai.h"
#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr Size default_completion_tokens = 16;
constexpr Size most_choices = 128;
constexpr Size most_prompt_tokens = 16'000'000;  // of all choices together
constexpr Size most_biases = 1'000'000;
constexpr Size most_echoed_scores = 2'000'000;

struct TextPrompt {
  std::vector<TokenId> ids;
  std::string text;
  Size added_tokens = 0;  // at the start, such as BOS, which the text does not spell
};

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

// One choice, or the next stretch of one.
class Stretch {
 public:
  Stretch(const Service& service, Size& offset) : service_(service), offset_(offset) {}

  void echo(const TextPrompt& prompt, std::span<const Token> scores) {
    text_ += prompt.text;
    list(prompt.ids.front(), nullptr, nullptr, prompt.added_tokens == 0);
    for (Size i = 0; i < std::ssize(scores); ++i) score(scores[i], i + 1 >= prompt.added_tokens);
  }

  void add(const std::string& text, std::span<const Token> tokens, bool with_scores) {
    text_ += text;
    for (const Token& token : tokens) {
      ids_.push_back(token.id);
      if (with_scores) score(token, true);
    }
  }

  Document choice(Size index, const Reply* ended, bool with_scores) {
    Document written{{"index", index},
                     {"text", text_},
                     {"token_ids", ids_},
                     {"logprobs", nullptr},
                     {"finish_reason", nullptr}};
    if (with_scores) written["logprobs"] = std::move(scores_);
    if (ended != nullptr) written["finish_reason"] = ended->is_cut() ? "length" : "stop";
    return written;
  }

 private:
  void score(const Token& token, bool is_spelled) {
    Document rivals = Document::object();
    for (const Token::Rival& rival : token.likeliest) {
      rivals[token_name(rival.id, service_)] = rival.logprob;
    }
    rivals[token_name(token.id, service_)] = token.logprob;
    list(token.id, token.logprob, std::move(rivals), is_spelled);
  }

  void list(TokenId id, Document logprob, Document rivals, bool is_spelled) {
    scores_["tokens"].push_back(token_name(id, service_));
    scores_["token_logprobs"].push_back(std::move(logprob));
    scores_["top_logprobs"].push_back(std::move(rivals));
    scores_["text_offset"].push_back(offset_);
    if (!is_spelled || !service_.offer.tokenizer) return;
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    offset_ += std::ranges::count_if(service_.offer.tokenizer->bytes(id), starts_character);
  }

  const Service& service_;
  Size& offset_;  // in characters
  std::string text_;
  std::vector<TokenId> ids_;
  Document scores_{{"tokens", Document::array()},
                   {"token_logprobs", Document::array()},
                   {"top_logprobs", Document::array()},
                   {"text_offset", Document::array()}};
};

class CompletionWriter final : public ChunkWriter {
 public:
  // `echoes` is empty, or holds the prompts, each of which has `copies` choices.
  CompletionWriter(const Request& request, std::vector<TextPrompt> echoes, Size copies, bool scores)
      : ChunkWriter(request, "cmpl-", "text_completion"),
        service_(request.service),
        echoes_(std::move(echoes)),
        copies_(copies),
        with_scores_(scores) {}

 private:
  void on_begin(const Reply& /*reply*/) override {
    offset_ = 0;
    owes_echo_ = !echoes_.empty();
  }

  void on_text(const Part& /*part*/, const std::string& text,
               std::span<const Token> tokens) override {
    send_stretch(text, tokens, nullptr);
  }

  void on_reply(const Reply& reply) override { send_stretch("", {}, &reply); }

  void on_silence() override {
    const Size index = std::max<Size>(0, std::ssize(replies()) - 1);
    send_choice(Stretch(service_, offset_).choice(index, nullptr, false));
  }

  void send_stretch(const std::string& text, std::span<const Token> tokens, const Reply* ended) {
    const Size index = std::ssize(replies()) - 1;
    Stretch stretch(service_, offset_);
    if (std::exchange(owes_echo_, false)) {
      stretch.echo(echoes_[index / copies_], replies().back().prompt_scores);
    }
    stretch.add(text, tokens, with_scores_);
    send_choice(stretch.choice(index, ended, with_scores_));
  }

  [[nodiscard]] Document whole() const override {
    Document choices = Document::array();
    for (const Reply& reply : replies()) {
      const Size index = std::ssize(choices);
      Size offset = 0;
      Stretch stretch(service_, offset);
      if (!echoes_.empty()) stretch.echo(echoes_[index / copies_], reply.prompt_scores);
      for (const Part& part : reply.parts) stretch.add(part.text, part.tokens, with_scores_);
      choices.push_back(stretch.choice(index, &reply, with_scores_));
    }
    return with_usage("text_completion", choices);
  }

  const Service& service_;
  std::vector<TextPrompt> echoes_;
  Size copies_;
  bool with_scores_;
  Size offset_ = 0;
  bool owes_echo_ = false;
};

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
  work.writer =
      std::make_unique<CompletionWriter>(request, std::move(prompts), copies, rivals >= 0);
  return work;
}

}  // namespace kogia::server
