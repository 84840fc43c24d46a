#include "server/reading.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace kogia::server {
namespace {

constexpr std::size_t longest_model_name = 256;  // every event repeats it

// Each server has its own names for this, and clients mix them.
void read_thinking(const Request& request, Conversation& conversation) {
  const Field& body = request.body;
  read_effort(body["reasoning_effort"], conversation);
  read_effort(body["reasoning"]["effort"], conversation);
  for (const Field& flag : {body["reasoning"]["enabled"], body["enable_thinking"]}) {
    if (flag) conversation.thinking = flag.flag_or(false);
  }
  if (const Field thinking = body["thinking"]) {
    conversation.thinking = thinking["type"].text() != "disabled";
    if (thinking["budget_tokens"]) request.journal.note_left_out("field", "thinking.budget_tokens");
  }
}

// The client takes the reply for what its tools found, so the model must not invent that.
void tell_of_missing_tools(Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  const auto first_turn = std::ranges::find_if(messages, [](const Message& message) {
    return message.role != ChatRole::system && message.role != ChatRole::developer;
  });
  messages.insert(first_turn,
                  {ChatRole::system,
                   "No tool is available here, not even web search. If you are asked to use "
                   "one, say that it is unavailable, and do not make up its results."});
  conversation.tool_choice = ToolChoice::automatic;
}

}  // namespace

std::string read_model_name(const Request& request) {
  const std::string name = request.body["model"].text_or("");
  return name.empty() || name.size() > longest_model_name ? request.service.offer.name : name;
}

Tool read_tool(const Field& tool, std::string_view schema_key) {
  Tool read{.name = tool["name"].text(),
            .parameters = tool[schema_key].object_text(),
            .strict = tool["strict"].flag_or(false)};
  if (const Field description = tool["description"]) read.description = description.text();
  return read;
}

std::string definition_of(const Tool& tool) {
  Document definition{{"name", tool.name}};
  if (tool.description) definition["description"] = *tool.description;
  if (!tool.parameters.empty()) definition["parameters"] = parse_body(tool.parameters);
  return "This tool can now be called: " + to_text(definition);
}

bool has_only_hosted_tools(const Request& request, const Conversation& conversation) {
  return conversation.tools.empty() && !request.body["tools"].items().empty();
}

void read_effort(const Field& effort, Conversation& conversation) {
  if (!effort) return;
  using enum ReasoningEffort;
  constexpr std::array levels{low, low, low, medium, high, max, max};
  const std::size_t index =
      effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  conversation.thinking = index > 0;
  if (index > 0) conversation.effort = levels[index];
}

void read_format(const Field& format, const Field& holder, Conversation& conversation) {
  if (!format) return;
  using enum ResponseFormat;
  conversation.response_format =
      std::array{text, json_object,
                 json_schema}[format["type"].one_of({"text", "json_object", "json_schema"})];
  if (conversation.response_format == json_schema) {
    conversation.response_schema = holder["schema"].required().object_text();
  }
}

ChatPrompt render(const Request& request, Conversation& conversation) {
  const Field& body = request.body;
  const Offer& offer = request.service.offer;
  if (!offer.chat) fail("this model serves only /v1/completions: {}", offer.why_no_chat);
  for (const Field& choices : {body["n"], body["best_of"]}) {
    if (choices && choices.value() != 1) choices.refuse("must be 1: send a request for each reply");
  }
  read_format(body["response_format"], body["response_format"]["json_schema"], conversation);
  read_thinking(request, conversation);
  conversation.template_variables = body["chat_template_kwargs"].object_text();
  if (has_only_hosted_tools(request, conversation)) tell_of_missing_tools(conversation);
  return offer.chat->prompt(conversation);
}

Work chat_work(const ChatPrompt& prompt, GenerateOptions options, std::unique_ptr<Writer> writer) {
  options.eos_ids.insert(options.eos_ids.end(), prompt.end_ids.begin(), prompt.end_ids.end());
  options.constraint = prompt.constraint;
  ReplyParser parser(prompt, std::exchange(options.stop_strings, {}));
  Work work{.writer = std::move(writer)};
  work.orders.push_back({prompt.ids, std::move(options), std::move(parser), false, prompt.end_ids});
  return work;
}

}  // namespace kogia::server
