// Replies of OpenAI's /v1/completions.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/openai/chunk_writer.h"
#include "server/openai/completions.h"
#include "server/openai/token_scores.h"

namespace kogia::server {
namespace {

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
    if (!is_spelled || !service_.served.tokenizer) return;
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    offset_ += std::ranges::count_if(service_.served.tokenizer->bytes(id), starts_character);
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

  Document empty_choice() override {
    return Stretch(service_, offset_).choice(choice_index(), nullptr, false);
  }

  void send_stretch(const std::string& text, std::span<const Token> tokens, const Reply* ended) {
    const Size index = choice_index();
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

}  // namespace

std::unique_ptr<Writer> completion_writer(const Request& request, std::vector<TextPrompt> echoes,
                                          Size copies, bool with_scores) {
  return std::make_unique<CompletionWriter>(request, std::move(echoes), copies, with_scores);
}

}  // namespace kogia::server
