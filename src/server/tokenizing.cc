// The routes that turn text or a chat into tokens and back, and generate nothing.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "server/api.h"

namespace kogia::server {
namespace {

constexpr std::size_t most_decoded_bytes = 64'000'000;

std::vector<TokenId> chat_ids(const Request& request) {
  request.body["n"].must_be(1);
  Work work;
  read_chat_completion(request, work);
  return std::move(work.generations.front().prompt);
}

// llama.cpp's `content` gets no BOS by default, and vLLM's `prompt` gets one.
std::vector<TokenId> text_ids(const Request& request) {
  const Field& body = request.body;
  const Tokenizer& tokenizer = request.service.tokenizer();
  const bool is_content = static_cast<bool>(body["content"]);
  if (is_content && body["prompt"]) body["prompt"].refuse("cannot be given beside content");
  const std::string_view text = body[is_content ? "content" : "prompt"].text();
  const bool adds = body["add_special_tokens"].flag_or(body["add_special"].flag_or(!is_content));
  const bool parses = body["parse_special"].flag_or(true);
  if (adds && parses) return tokenizer.encode_prompt(text, request.most_tokens);
  std::vector<TokenId> ids =
      tokenizer.encode_marked(text, std::span(&text, parses ? 1 : 0), request.most_tokens);
  if (!adds) return ids;
  std::vector<TokenId> framed = tokenizer.encode_prompt("");
  framed.insert(framed.begin() + std::ssize(tokenizer.prompt_prefix()), ids.begin(), ids.end());
  return framed;
}

}  // namespace

Document tokenize(const Request& request) {
  const Field& body = request.body;
  for (const char* name : {"with_pieces", "return_token_strs"}) body[name].must_be(false);
  const std::vector<TokenId> ids = body["messages"] ? chat_ids(request) : text_ids(request);
  return {{"tokens", ids}, {"count", ids.size()}, {"max_model_len", request.service.context}};
}

Document detokenize(const Request& request) {
  const Tokenizer& tokenizer = request.service.tokenizer();
  const Field field = request.body["tokens"].required();
  const std::vector<TokenId> ids = field.ids(request.service.vocabulary);
  std::size_t bytes = 0;
  for (const TokenId id : ids) bytes += tokenizer.bytes(id).size();
  if (bytes > most_decoded_bytes) {
    field.refuse(fmt::format("spell over {} bytes", most_decoded_bytes));
  }
  const std::string text = tokenizer.decode(ids);
  return {{"content", text}, {"prompt", text}};
}

Document apply_template(const Request& request) {
  const std::vector<TokenId> ids = chat_ids(request);
  return {{"prompt", request.service.tokenizer().decode(ids)}, {"tokens", ids}};
}

Document describe_tokenizer(const Service& service) {
  const Tokenizer& tokenizer = service.tokenizer();
  Document info{{"bos_token", nullptr}, {"eos_token", nullptr}};
  if (const auto prefix = tokenizer.prompt_prefix(); !prefix.empty()) {
    info["bos_token"] = tokenizer.decode(prefix.first(1));
  }
  if (const std::optional<TokenId> end = tokenizer.end_of_text()) {
    info["eos_token"] = tokenizer.decode({&*end, 1});
  }
  return info;
}

}  // namespace kogia::server
