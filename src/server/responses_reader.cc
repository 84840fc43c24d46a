// Requests to OpenAI's /v1/responses, each of which holds its whole conversation.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "server/content.h"
#include "server/openai.h"
#include "server/reading.h"
#include "server/responses.h"

namespace kogia::server {
namespace {

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

std::string flat_name_of(const Field& item) {
  return flat_name(item["namespace"].text_or(""), item["name"].text_or(""));
}

Tool read_custom_tool(const Field& field) {
  std::string description = field["description"].text_or("");
  if (const Field grammar = field["format"]["definition"]) {
    append_text(description, fmt::format("`{}` follows this {} grammar:\n{}", custom_argument,
                                         field["format"]["syntax"].text_or(""), grammar.text()));
  }
  const Document schema{{"type", "object"},
                        {"properties", {{custom_argument, {{"type", "string"}}}}},
                        {"required", Document::array({custom_argument})}};
  return {field["name"].text(), description, to_text(schema)};
}

std::string read_reasoning(const Field& item) {
  if (std::string text = read_content(item["content"], ""); !text.empty()) return text;
  const std::string sealed = item["encrypted_content"].text_or("");
  if (sealed.starts_with(reasoning_mark)) return sealed.substr(reasoning_mark.size());
  return read_content(item["summary"]);
}

class InputReader {
 public:
  explicit InputReader(const Request& request) : request_(request) {
    const Field& body = request.body;
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
      if (body[name]) body[name].refuse(nothing_is_stored);
    }
    if (body["background"].flag_or(false)) body["background"].refuse(nothing_is_stored);
    if (const Field text = body["instructions"]) add({ChatRole::system, text.text()});
    read_tools(body["tools"], "");
    const Field input = body["input"].required();
    if (input.is_text()) {
      add({ChatRole::user, input.text()});
    } else {
      for (const Field& item : input.items()) read_item(item);
    }
    read_tool_choice(request, body["tool_choice"], flat_name_of, conversation);
    read_format(body["text"]["format"], body["text"]["format"], conversation);
  }

  Conversation conversation;
  ClientTools tools;

 private:
  static constexpr std::string_view nothing_is_stored =
      "is not supported, since this server stores no responses: send the whole conversation as "
      "input, with store set to false";

  void add(Message message) { conversation.messages.push_back(std::move(message)); }

  // One turn of the assistant is several items: reasoning, text and calls.
  Message& turn() {
    std::vector<Message>& messages = conversation.messages;
    if (messages.empty() || messages.back().role != ChatRole::assistant) add({ChatRole::assistant});
    has_answer_ = true;
    return messages.back();
  }

  void read_tools(const Field& list, const std::string& space) {
    for (const Field& field : list.items()) {
      const std::string type = field["type"].text();
      if (type == "namespace" && space.empty()) {
        read_tools(field["tools"], read_space(field["name"]));
      } else if (type == "function" || type == "custom") {
        Tool tool = type == "custom" ? read_custom_tool(field) : read_tool(field, "parameters");
        const ClientTool known{tool.name, space, type == "custom"};
        tool.name = flat_name(space, tool.name);
        if (tools.emplace(tool.name, known).second) conversation.tools.push_back(std::move(tool));
      } else {
        request_.journal.note_left_out("tool type", type);
      }
    }
  }

  // After an answer they are written where they stand, so that the turns before stay cached.
  void add_tools(const Field& list) {
    const std::size_t before = conversation.tools.size();
    read_tools(list, "");
    if (!has_answer_) return;
    for (Tool& tool : std::span(conversation.tools).subspan(before)) {
      tool.deferred = true;
      add({ChatRole::system, definition_of(tool)});
    }
  }

  // Each of its tools repeats it.
  static std::string read_space(const Field& name) {
    if (name.text().size() > 256) name.refuse("is over 256 bytes");
    return name.text();
  }

  void read_item(const Field& item) {
    const std::string type = item["type"].text_or(item["role"] ? "message" : "item_reference");
    if (type == "message") {
      if (const ChatRole role = read_role(item["role"]); role == ChatRole::assistant) {
        turn().content += read_content(item["content"], "");
      } else {
        add({role, read_content(item["content"])});
      }
    } else if (type == "reasoning") {
      if (const std::string text = read_reasoning(item); !text.empty()) turn().reasoning += text;
    } else if (type == "function_call" || type == "custom_tool_call") {
      const std::string arguments = type == "function_call"
                                        ? item["arguments"].text()
                                        : to_text({{custom_argument, item["input"].text()}});
      turn().tool_calls.push_back({item["call_id"].text_or(""), flat_name_of(item), arguments});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add({.role = ChatRole::tool,
           .content = read_content(item["output"]),
           .tool_call_id = item["call_id"].text_or("")});
    } else if (type == "additional_tools") {
      add_tools(item["tools"]);
    } else if (type == "item_reference") {
      item.refuse(fmt::format("is an item_reference, which {}", nothing_is_stored));
    } else {
      request_.journal.note_left_out("input item", type);  // what a hosted tool did elsewhere
    }
  }

  const Request& request_;
  bool has_answer_ = false;
};

}  // namespace

bool is_included(const Request& request, std::string_view name) {
  return std::ranges::any_of(request.body["include"].items(),
                             [&](const Field& item) { return item.text() == name; });
}

Work read_response(const Request& request) {
  GenerateOptions options = read_options(request);
  const Size rivals = request.body["top_logprobs"].integer_or(0, 0, most_top_logprobs);
  if (request.body["logprobs"].flag_or(false) || rivals > 0 ||
      is_included(request, "message.output_text.logprobs")) {
    options.logprobs = rivals;
  }
  InputReader input(request);
  auto writer = response_writer(request, options, std::move(input.tools));
  return chat_work(render(request, input.conversation), std::move(options), std::move(writer));
}

Document count_response_tokens(const Request& request) {
  InputReader input(request);
  return {{"object", "response.input_tokens"},
          {"input_tokens", render(request, input.conversation).ids.size()}};
}

}  // namespace kogia::server
