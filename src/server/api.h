#pragma once

// Each API reads a request into generations, and supplies the writer of their replies.

#include <memory>
#include <optional>
#include <vector>

#include "kogia/schema.h"
#include "server/field.h"
#include "server/log.h"
#include "server/server.h"
#include "server/writer.h"

namespace kogia::server {

struct Service {
  ServedModel served;
  Size context = 0;
  Size vocabulary = 0;
  std::optional<SchemaCompiler> schemas{};  // if it has a tokenizer

  // Refuses the request if there is none.
  [[nodiscard]] const Tokenizer& tokenizer() const {
    if (!served.tokenizer)
      throw Refusal(400, "the model has no tokenizer, and takes only token ids");
    return *served.tokenizer;
  }
};

struct Request {
  Field body;
  const Service& service;
  Connection& connection;
  Log& log;
  Size most_tokens;  // of a prompt that is tokenized to its end
};

// One prompt to continue.
struct GenerationRequest {
  std::vector<TokenId> prompt{};
  GenerateOptions options{};
  std::optional<ReplyParser> parser{};  // none for plain text
  bool repeats_prompt = false;          // of the generation before it
  std::vector<TokenId> turn_ends{};     // the chat format's
};

struct Work {
  std::vector<GenerationRequest> generations{};
  std::unique_ptr<Writer> writer{};
};

void read_completion(const Request& request, Work& work);
void read_chat_completion(const Request& request, Work& work);
void read_response(const Request& request, Work& work);
void read_message(const Request& request, Work& work);

// The routes that only tokenize, in the terms of both llama.cpp and vLLM.
Document tokenize(const Request& request);
Document detokenize(const Request& request);
Document apply_template(const Request& request);
Document describe_tokenizer(const Service& service);

Document openai_error(const Refusal& refusal);
Document anthropic_error(const Refusal& refusal);

}  // namespace kogia::server
