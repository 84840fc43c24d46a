// Requests to OpenAI's /v1/chat/completions, with DeepSeek's `reasoning_content` and `prefix`.

#include <algorithm>

#include "base/ascii.h"
#include "server/content.h"
#include "server/openai/chat_completions.h"
#include "server/openai/choices.h"
#include "server/openai/openai.h"
#include "server/reading.h"
#include "server/tools.h"

namespace kogia::server {
namespace {

// DeepSeek, vLLM, OpenRouter and LiteLLM each have a name for it, and clients may send several.
std::string read_chat_reasoning(const Field& message) {
  std::vector<std::string> forms{message["reasoning_content"].text_or(""),
                                 message["reasoning"].text_or("")};
  for (const Field& list : {message["reasoning_details"], message["thinking_blocks"]}) {
    std::string& joined = forms.emplace_back();
    for (const Field& block : list.items()) {
      for (const char* key : {"text", "summary", "thinking"}) joined += block[key].text_or("");
      block.accept_members();
    }
  }
  std::erase(forms, "");
  return forms.empty() ? "" : forms.front();
}

ToolCall read_chat_call(const Field& call) {
  const std::string id = call["id"].text_or("");
  if (call["type"] && call["type"].one_of({"function", "custom"}) == 1) {
    return {id, call["custom"]["name"].text(), custom_arguments(call["custom"]["input"])};
  }
  const Field function = call["function"].required();
  const Field arguments = function["arguments"];
  return {id, function["name"].text(),
          arguments.is_text() ? arguments.text() : arguments.object_text()};
}

Message read_chat_message(const Field& field) {
  Message message{.role = read_role(field["role"])};
  const bool is_assistant = message.role == ChatRole::assistant;
  message.content = read_content(field["content"], is_assistant ? "" : "\n\n");
  message.tool_call_id = field["tool_call_id"].text_or("");
  // A result's name is that of its call.
  if (const Field name = field["name"]; message.role != ChatRole::tool) {
    message.name = name.text_or("");
  }
  if (field["prefix"].flag_or(false) && !is_assistant) {
    field["prefix"].refuse("is only for a message of the assistant");
  }
  if (message.role == ChatRole::system || message.role == ChatRole::developer) {
    for (const Field& tool : field["tools"].items()) {
      tool["type"].must_be("function");
      message.tools.push_back(read_function(tool["function"], "parameters"));
    }
  }
  if (!is_assistant) return message;
  append_text(message.content, field["refusal"].text_or(""));
  message.reasoning = read_chat_reasoning(field);
  for (const Field& call : field["tool_calls"].items()) {
    message.tool_calls.push_back(read_chat_call(call));
  }
  return message;
}

void read_chat_messages(const Field& body, Conversation& conversation) {
  const std::vector<Field> messages = body["messages"].required().items();
  if (messages.empty()) body["messages"].refuse("is empty");
  for (const Field& message : messages) conversation.messages.push_back(read_chat_message(message));
  const Field continues = body["continue_final_message"];
  if (conversation.messages.back().role != ChatRole::assistant) {
    continues.must_be(false, "the last message is not the assistant's");
  }
  const Field opens_turn = body["add_generation_prompt"];
  if (continues.flag_or(false) || messages.back()["prefix"].flag_or(false)) {
    conversation.ending = Ending::prefill;
  } else {
    opens_turn.must_be(true, "continue_final_message goes on with the last message");
  }
}

// Returns the names of the custom ones.
std::set<std::string> read_chat_tools(const Request& request, Conversation& conversation) {
  const Field& body = request.body;
  if (const Field search = body["web_search_options"]) {
    search.refuse("is not supported, since this server cannot search");
  }
  std::set<std::string> custom;
  for (const Field& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].text_or("function"); type == "function") {
      conversation.tools.push_back(read_function(tool["function"], "parameters"));
      read_tool_details(tool, conversation.tools.back());  // some clients put `strict` out here
    } else if (type == "custom") {
      custom.insert(conversation.tools.emplace_back(read_custom_tool(tool["custom"])).name);
    } else if (is_hosted(type)) {
      leave_out_hosted_tool(request, tool);
    } else {
      tool["type"].refuse_value();
    }
  }
  const auto name_of = [](const Field& tool) -> std::string {
    const std::string& type = tool["type"].text();
    if (is_hosted(type)) return "";
    std::string name = tool[type]["name"].text();
    tool[type].accept_members();
    return name;
  };
  const Field choice = body["tool_choice"];
  read_tool_choice(request, choice.is_text() ? choice : choice["allowed_tools"], name_of,
                   conversation);
  return custom;
}

}  // namespace

void read_chat_completion(const Request& request, Work& work) {
  GenerateOptions options = read_options(request);
  const bool with_scores = request.body["logprobs"].flag_or(false);
  const Size rivals = request.body["top_logprobs"].integer_or(0, 0, most_top_logprobs);
  if (rivals > 0 && !with_scores) request.body["top_logprobs"].refuse("needs logprobs to be true");
  if (with_scores) options.logprobs = rivals;
  Conversation conversation = start_conversation(request);
  read_chat_messages(request.body, conversation);
  work.writer =
      chat_completion_writer(request, with_scores, read_chat_tools(request, conversation));
  settle_tool_choice(request, conversation);
  const auto has_tools = [](const auto& holder) { return !holder.tools.empty(); };
  const bool has_grammar = conversation.response_format != ResponseFormat::text ||
                           has_tools(conversation) ||
                           std::ranges::any_of(conversation.messages, has_tools);
  Choices(request.body, 1, has_grammar).add(request.body["messages"], work, [&] {
    return chat_generation(request, conversation, options);
  });
}

}  // namespace kogia::server
