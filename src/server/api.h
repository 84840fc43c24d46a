#pragma once

// Each API reads a request into orders, and supplies the writer of their replies.

#include <memory>
#include <optional>
#include <vector>

#include "server/field.h"
#include "server/journal.h"
#include "server/server.h"
#include "server/writer.h"

namespace kogia::server {

struct Service {
  Offer offer;
  Size context = 0;
  Size vocabulary = 0;
};

struct Request {
  Field body;
  const Service& service;
  Connection& connection;
  Journal& journal;
};

// One prompt to continue.
struct Order {
  std::vector<TokenId> prompt{};
  GenerateOptions options{};
  std::optional<ReplyParser> parser{};  // none for plain text
  bool repeats_prompt = false;          // of the order before it
  std::vector<TokenId> turn_ends{};     // the chat format's
};

struct Work {
  std::vector<Order> orders{};
  std::unique_ptr<Writer> writer{};
};

Work read_completion(const Request& request);
Work read_chat_completion(const Request& request);
Work read_response(const Request& request);
Work read_message(const Request& request);

Document count_response_tokens(const Request& request);
Document count_message_tokens(const Request& request);

Document openai_error(const Refusal& refusal);
Document anthropic_error(const Refusal& refusal);

}  // namespace kogia::server
