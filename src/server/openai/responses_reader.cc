// Requests to OpenAI's /v1/responses, each of which holds its whole conversation.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/ascii.h"
#include "server/content.h"
#include "server/context_edits.h"
#include "server/openai/openai.h"
#include "server/openai/responses.h"
#include "server/reading.h"
#include "server/tools.h"

namespace kogia::server {
namespace {

// A shell in a container is the provider's, and so is a search for tools unless it says otherwise.
bool is_run_by_provider(const Field& field, const std::string& type) {
  if (type == "shell") return field["environment"]["type"].text_or("local") != "local";
  if (!type.starts_with("tool_search") && !type.starts_with("video_")) return is_hosted(type);
  return field["execution"].text_or("server") != "client";
}

std::string chosen_name(const Field& choice) {
  const std::string& type = choice["type"].text();
  if (type == "function" || type == "custom") {
    return flat_name(choice["namespace"].text_or(""), choice["name"].text());
  }
  return is_hosted(type) ? "" : type.starts_with("computer") ? "computer" : type;
}

// Each form stands for the others.
std::string read_reasoning(const Field& item) {
  std::string text = read_content(item["content"], "");
  const std::string sealed = item["encrypted_content"].text_or("");
  std::string summary = read_content(item["summary"]);
  if (!text.empty()) return text;
  return sealed.starts_with(reasoning_mark) ? sealed.substr(reasoning_mark.size()) : summary;
}

class InputReader {
 public:
  explicit InputReader(const Request& request)
      : conversation(start_conversation(request)), request_(request) {
    const Field& body = request.body;
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
      if (body[name]) body[name].refuse(nothing_is_stored);
    }
    if (body["background"].flag_or(false)) body["background"].refuse(nothing_is_stored);
    if (const Field text = body["instructions"]) add({ChatRole::system, text.text()});
    read_format(body["text"]["format"], conversation);
    read_tools(body["tools"]);
    const Field input = body["input"].required();
    if (input.is_text()) {
      add({ChatRole::user, input.text()});
    } else {
      for (const Field& item : input.items()) read_item(item);
    }
    read_tool_choice(request, body["tool_choice"], chosen_name, conversation);
    edit_openai_context(request, conversation);
  }

  Conversation conversation;
  ClientTools tools;

 private:
  using Places = std::set<std::size_t>;  // among the conversation's tools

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

  std::pair<Tool, ClientTool> read_tool(const Field& field, const std::string& type) {
    if (type == "function") return {read_function(field, "parameters"), {type}};
    if (type == "custom") return {read_custom_tool(field), {"custom_tool"}};
    if (type == "tool_search") {
      Tool search{.name = type, .parameters = field["parameters"].object_text()};
      read_tool_details(field, search);
      return {search, {type}};
    }
    const std::optional<Tool> built_in = read_openai_built_in(field);
    if (!built_in) field["type"].refuse_value();
    if (++built_ins_ > most_built_ins) field.refuse("is one built-in tool too many");
    return {*built_in, {built_in->name}};
  }

  // `about` is said of the namespace, and goes with its first tool alone.
  void read_tools(const Field& list, Places& read, const std::string& space, std::string about) {
    for (const Field& field : list.items()) {
      const std::string& type = field["type"].text();
      if (type == "namespace" && space.empty()) {
        read_tools(field["tools"], read, read_space(field["name"]),
                   field["description"].text_or(""));
      } else if (is_run_by_provider(field, type)) {
        if (type == "shell") field["environment"].accept_members();
        leave_out_hosted_tool(request_, field);
      } else {
        auto [tool, known] = read_tool(field, type);
        known.name = std::exchange(tool.name, flat_name(space, tool.name));
        known.space = space;
        if (!about.empty()) {
          add_to_description(tool, fmt::format("All tools named {}*: {}", flat_name(space, ""),
                                               std::exchange(about, {})));
        }
        const auto [place, is_new] = places_.emplace(tool.name, conversation.tools.size());
        if (tools.emplace(tool.name, known).first->second != known ||
            !read.insert(place->second).second) {
          field.refuse("has the name of an earlier tool");
        }
        // After an answer, one is defined where it comes, so that the turns before stay cached.
        tool.deferred = is_new ? has_answer_ : conversation.tools[place->second].deferred;
        (is_new ? conversation.tools.emplace_back() : conversation.tools[place->second]) = tool;
      }
    }
  }

  // Returns the definitions, if they come too late for the list of tools.
  std::string read_tools(const Field& list) {
    Places read;
    read_tools(list, read, "", "");
    std::string definitions;
    for (const std::size_t place : has_answer_ ? read : Places()) {
      append_text(definitions, definition_of(conversation.tools[place]));
    }
    return definitions;
  }

  void add_tools(const Field& list) {
    if (std::string definitions = read_tools(list); !definitions.empty()) {
      add({ChatRole::system, std::move(definitions)});
    }
  }

  // Each of its tools repeats it.
  static std::string read_space(const Field& name) {
    if (name.text().empty() || name.text().size() > 256) name.refuse("must have 1 to 256 bytes");
    return name.text();
  }

  void read_message_item(const Field& item) {
    const ChatRole role = read_role(item["role"]);
    if (role == ChatRole::assistant) {
      turn().content += read_content(item["content"], "");
    } else {
      add({role, read_content(item["content"])});
    }
    conversation.messages.back().name = item["name"].text_or("");
  }

  // Returns false for an item that has nothing to do with tools.
  bool read_tool_item(const Field& item, const std::string& type) {
    const bool is_hosted_item = is_run_by_provider(item, type);
    if (type == "additional_tools" || (type == "tool_search_output" && is_hosted_item)) {
      add_tools(item["tools"]);
      item.accept_members();
    } else if (type == "tool_search_output") {
      add({.role = ChatRole::tool,
           .content = read_tools(item["tools"]),
           .tool_call_id = item["call_id"].text_or("")});
    } else if (is_hosted_item) {
      turn().content += read_record(item) + "\n\n";
    } else if (std::optional<ToolCall> call = read_call_item(item, type)) {
      turn().tool_calls.push_back(std::move(*call));
    } else if (std::optional<Message> result = read_output_item(item, type)) {
      add(std::move(*result));
    } else {
      return false;
    }
    return true;
  }

  void read_item(const Field& item) {
    const std::string type = item["type"].text_or(item["role"] ? "message" : "item_reference");
    if (type == "message") {
      read_message_item(item);
    } else if (type == "reasoning") {
      if (const std::string text = read_reasoning(item); !text.empty()) turn().reasoning += text;
    } else if (type == "agent_message") {
      add({ChatRole::user,
           fmt::format("From {} to {}:\n{}", item["author"].text_or("an agent"),
                       item["recipient"].text_or("you"), read_content(item["content"]))});
    } else if (type == "compaction" || type == "compaction_summary" ||
               type == "context_compaction") {
      const Field summary = item["encrypted_content"];
      if (summary) add({ChatRole::user, read_unencrypted(summary)});
    } else if (type == "current_time_reminder") {
      add({ChatRole::reminder, "The time is " + item["current_time"].text()});
    } else if (type == "configuration_update") {
      read_effort(item["reasoning"]["effort"], conversation);
      read_format(item["text"]["format"], conversation, true);
    } else if (type == "item_reference") {
      item.refuse(fmt::format("is an item_reference, which {}", nothing_is_stored));
    } else if (!read_tool_item(item, type)) {
      item["type"].refuse_value();
    }
  }

  const Request& request_;
  std::map<std::string, std::size_t> places_;
  Size built_ins_ = 0;
  bool has_answer_ = false;
};

}  // namespace

bool is_included(const Request& request, std::string_view name) {
  return std::ranges::any_of(request.body["include"].items(),
                             [&](const Field& item) { return item.text() == name; });
}

void read_response(const Request& request, Work& work) {
  GenerateOptions options = read_options(request);
  const Size rivals = request.body["top_logprobs"].integer_or(0, 0, most_top_logprobs);
  if (request.body["logprobs"].flag_or(false) || rivals > 0 ||
      is_included(request, "message.output_text.logprobs")) {
    options.logprobs = rivals;
  }
  InputReader input(request);
  // Before the prompt is tokenized, since a stream has to report an overflow as an event.
  work.writer = response_writer(request, options, std::move(input.tools));
  add_chat_generation(request, std::move(input.conversation), std::move(options), work);
}

}  // namespace kogia::server
