// Requests to OpenAI's /v1/completions.

#include <nlohmann/json.hpp>

#include "server/openai/choices.h"
#include "server/openai/completions.h"
#include "server/openai/fill_in_the_middle.h"
#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr Size default_completion_tokens = 16;
constexpr Size most_echoed_scores = 2'000'000;

TextPrompt read_prompt(const Request& request, const Field& field) {
  const Service& service = request.service;
  const std::optional<Tokenizer>& tokenizer = service.served.tokenizer;
  TextPrompt prompt;
  const Field adds_tokens = request.body["add_special_tokens"];  // ids get none either way
  if (!request.body["suffix"].text_or("").empty()) {
    adds_tokens.must_be(true);
    request.body["echo"].must_be(false, "a prompt with a suffix cannot be echoed");
    prompt.ids = fill_in_the_middle(request, field);
  } else if (!field.is_text()) {
    prompt.ids = field.ids(service.vocabulary);
  } else if (tokenizer) {
    adds_tokens.must_be(true, "send token ids instead");
    prompt.ids = tokenizer->encode_prompt(field.text(), request.most_tokens);
    if (!field.text().starts_with(tokenizer->decode(tokenizer->prompt_prefix()))) {
      prompt.added_tokens = std::ssize(tokenizer->prompt_prefix());
    }
  } else {
    field.refuse("must be token ids, since the model has no tokenizer");
  }
  if (prompt.ids.empty()) field.refuse("is empty");
  const Size tokens = std::ssize(prompt.ids);
  if (tokens > service.context) throw overflow(tokens, service.context);
  if (tokenizer && request.body["echo"].flag_or(false)) {
    prompt.text = field.is_text() ? field.text() : tokenizer->decode(prompt.ids);
  }
  return prompt;
}

std::vector<Field> prompt_fields(const Field& field) {
  const Document& value = field.required().value();
  const bool is_list = value.is_array() && !value.empty() && !value.front().is_number();
  return is_list ? field.items() : std::vector{field};
}

// Empty for any text.
std::string read_schema(const Field& body) {
  Conversation format;
  read_format(body["response_format"], format);
  if (format.response_format == ResponseFormat::text) return "";
  body["ignore_eos"].must_be(false, "a value that fits response_format ends the text");
  return format.response_schema.empty() ? R"({"type": "object"})" : format.response_schema;
}

std::shared_ptr<Constraint> schema_constraint(const Request& request, const std::string& schema) {
  const Field format = request.body["response_format"];
  if (!request.service.schemas) format.refuse("needs a model with a tokenizer");
  try {
    return request.service.schemas->constraint(schema);
  } catch (const Error& error) {
    format.refuse(std::string("cannot be enforced: ") + error.what());
  }
}

}  // namespace

void read_completion(const Request& request, Work& work) {
  const Field& body = request.body;
  const std::string schema = read_schema(body);
  GenerateOptions options = read_options(
      request, schema.empty() ? default_completion_tokens : GenerateOptions::unlimited);
  body["skip_special_tokens"].must_be(false);
  const bool echoes = body["echo"].flag_or(false);
  const Size rivals = body["logprobs"].integer_or(-1, 0, most_top_logprobs);
  if (rivals >= 0) options.logprobs = rivals;
  options.score_prompt = echoes && rivals >= 0;

  const std::vector<Field> fields = prompt_fields(body["prompt"]);
  Choices choices(
      body, std::ssize(fields), !schema.empty(),
      options.score_prompt ? most_echoed_scores / (rivals + 1) : Choices::most_prompt_tokens);
  std::vector<TextPrompt> echoed;
  for (const Field& field : fields) {
    TextPrompt prompt = read_prompt(request, field);
    choices.add(body["prompt"], work, [&] {
      if (!schema.empty()) options.constraint = schema_constraint(request, schema);
      return GenerationRequest{prompt.ids, options};
    });
    if (echoes) echoed.push_back(std::move(prompt));
  }
  work.writer = completion_writer(request, std::move(echoed), choices.copies(), rivals >= 0);
}

}  // namespace kogia::server
