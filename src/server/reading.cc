#include "server/reading.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/fail.h"

namespace kogia::server {
namespace {

constexpr std::size_t longest_model_name = 256;  // every event repeats it

// Each server has its own names for this, and clients mix them.
void read_thinking(const Field& body, Conversation& conversation) {
  const Field reasoning = body["reasoning"];
  const Field thinking = body["thinking"];
  if (reasoning["max_tokens"]) conversation.thinking = true;
  for (const Field& budget :
       {reasoning["max_tokens"], body["thinking_budget"], body["thinking_token_budget"],
        body["thinking_budget_tokens"], thinking["budget_tokens"]}) {
    if (budget) conversation.thinking_budget = read_limit(budget);
  }
  read_effort(body["reasoning_effort"], conversation);
  read_effort(reasoning["effort"], conversation);
  reasoning["mode"].must_be("standard");
  for (const Field& flag : {reasoning["enabled"], body["enable_thinking"]}) {
    if (flag) conversation.thinking = flag.flag_or(false);
  }
  // No format lets a model think between its calls alone.
  if (thinking) {
    conversation.thinking =
        thinking["type"].one_of({"enabled", "adaptive", "disabled", "between_tools"}) < 2;
  }
}

void check_tool_choice(const Field& choice, const Conversation& conversation) {
  const bool named = conversation.tool_choice == ToolChoice::named;
  const auto meets = [&](const std::vector<Tool>& tools) {
    return named ? std::ranges::count(tools, conversation.named_tool, &Tool::name) > 0
                 : !tools.empty();
  };
  if ((named || conversation.tool_choice == ToolChoice::required) && !meets(conversation.tools) &&
      std::ranges::none_of(conversation.messages, meets, &Message::tools)) {
    choice.refuse(unmet_choice);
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
}

}  // namespace

std::string read_model_name(const Request& request) {
  const std::string name = request.body["model"].text_or("");
  return name.empty() || name.size() > longest_model_name ? request.service.served.name : name;
}

void read_effort(const Field& effort, Conversation& conversation) {
  if (!effort) return;
  using enum ReasoningEffort;
  constexpr std::array levels{low, low, low, medium, high, xhigh, max};
  const std::size_t index =
      effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  conversation.thinking = index > 0;
  if (index > 0) conversation.effort = levels[index];
}

void read_format(const Field& format, Conversation& conversation, bool replaces) {
  using enum ResponseFormat;
  if (!format) return;
  const std::size_t type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == 0 && !replaces) return;
  if (conversation.response_format != text && !replaces) format.refuse("is a second format");
  conversation.response_format = type == 0 ? text : json_object;
  if (type == 0) return;
  // llama.cpp's clients put a schema beside either type.
  const Field holder = format["json_schema"] ? format["json_schema"] : format;
  if (type == 1 && !holder["schema"]) return;
  conversation.response_format = json_schema;
  conversation.response_schema = holder["schema"].required().object_text();
  // The model is shown the schema.
  if (const Field description = holder["description"]) {
    Document schema = holder["schema"].value();
    std::string both = description.text();
    if (const Document& own = schema["description"]; own.is_string()) {
      append_text(both, own.get_ref<const std::string&>());
    }
    schema["description"] = both;
    conversation.response_schema = to_json(schema);
  }
}

Conversation start_conversation(const Request& request) {
  const Field& body = request.body;
  body["add_special_tokens"].must_be(false);
  body["skip_special_tokens"].must_be(true);
  Conversation conversation = request.service.served.conversation;
  read_format(body["response_format"], conversation);
  read_thinking(body, conversation);
  conversation.template_variables = body["chat_template_kwargs"].object_text();
  return conversation;
}

ChatPrompt render(const Request& request, const Conversation& conversation) {
  const ServedModel& served = request.service.served;
  if (!served.chat) fail("this model serves only /v1/completions: {}", served.why_no_chat);
  return served.chat->prompt(conversation, request.most_tokens);
}

void settle_tool_choice(const Request& request, Conversation& conversation) {
  check_tool_choice(request.body["tool_choice"], conversation);
  if (conversation.tools.empty() && !request.body["tools"].list().empty()) {
    tell_of_missing_tools(conversation);
  }
}

GenerationRequest chat_generation(const Request& request, const Conversation& conversation,
                                  GenerateOptions options) {
  ChatPrompt prompt = render(request, conversation);
  if (!request.body["ignore_eos"].flag_or(false)) {
    options.eos_ids.insert(options.eos_ids.end(), prompt.end_ids.begin(), prompt.end_ids.end());
  }
  options.constraint = prompt.constraint;
  ReplyParser parser(prompt, std::exchange(options.stop_strings, {}));
  return {std::move(prompt.ids), std::move(options), std::move(parser), false, prompt.end_ids};
}

void add_chat_generation(const Request& request, Conversation conversation, GenerateOptions options,
                         Work& work) {
  for (const char* name : {"n", "best_of"}) {
    request.body[name].must_be(1, "send a request for each reply");
  }
  settle_tool_choice(request, conversation);
  work.generations.push_back(chat_generation(request, conversation, std::move(options)));
}

}  // namespace kogia::server
