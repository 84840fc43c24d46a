// Requests to Anthropic's /v1/messages.

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/ascii.h"
#include "server/anthropic/messages.h"
#include "server/content.h"
#include "server/context_edits.h"
#include "server/reading.h"
#include "server/tools.h"

namespace kogia::server {
namespace {

// Claude Code starts its system text with a line that changes at every turn, and that no model is
// meant to read. Nothing after it could be cached.
std::string without_billing_header(std::string text) {
  if (text.starts_with("x-anthropic-billing-header:")) {
    text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
  }
  return text;
}

std::vector<Field> blocks_of(const Field& content) {
  return content.is_text() ? std::vector{content} : content.items();
}

std::string type_of(const Field& block) { return block.is_text() ? "text" : block["type"].text(); }

class TurnReader {
 public:
  explicit TurnReader(const Request& request)
      : conversation(start_conversation(request)), request_(request) {
    const Field& body = request.body;
    for (const char* name : {"compaction", "container", "resumption", "thread"}) {
      if (body[name] && body[name].value() != Document{{"type", "disabled"}}) {
        body[name].refuse("is not supported: leave it out, and send the whole conversation");
      }
    }
    conversation.thinking = conversation.thinking.value_or(false);
    read_output_effort(body["output_config"]);
    for (const Field& format : {body["output_format"], body["output_config"]["format"]}) {
      read_format(format, conversation);
    }
    read_tools();
    if (std::string system = read_blocks(body["system"], true); !system.empty()) {
      add({ChatRole::system, std::move(system)});
    }
    first_turn_ = conversation.messages.size();
    read_turns(body["messages"].required());
    read_choice(body["tool_choice"]);
    settle_tools();
    edit_anthropic_context(request, conversation);
  }

  Conversation conversation;

 private:
  void add(Message message) { conversation.messages.push_back(std::move(message)); }

  // Here an effort does not switch thinking on.
  void read_output_effort(const Field& config) {
    const std::optional<bool> thinking = conversation.thinking;
    read_effort(config["effort"], conversation);
    conversation.thinking = thinking;
  }

  // Null for a hosted one.
  Tool* add_tool(const Field& field, bool may_replace) {
    const std::string type = field["type"].text_or("custom");
    if (is_hosted(type)) {
      leave_out_hosted_tool(request_, field);
      return nullptr;
    }
    std::optional<Tool> tool =
        type == "custom" ? read_function(field, "input_schema") : read_anthropic_built_in(field);
    if (!tool) field["type"].refuse_value();
    if (type != "custom" && ++built_ins_ > most_built_ins)
      field.refuse("is one built-in tool too many");
    tool->deferred = field["defer_loading"].flag_or(false);
    const auto [place, is_new] = places_.emplace(tool->name, conversation.tools.size());
    if (is_new) return &conversation.tools.emplace_back(std::move(*tool));
    if (may_replace) return &(conversation.tools[place->second] = *tool);
    field["name"].refuse("is that of an earlier tool");
  }

  void read_tools() {
    bool has_hosted_search = false;
    for (const Field& tool : request_.body["tools"].items()) {
      if (add_tool(tool, false) == nullptr && tool["type"].text().starts_with("tool_search")) {
        has_hosted_search = true;
      }
    }
    const bool can_load =
        !has_hosted_search && !std::ranges::all_of(conversation.tools, &Tool::deferred);
    for (Tool& tool : conversation.tools) {
      tool.deferred = tool.deferred && can_load;
      if (tool.deferred) unloaded_.insert(tool.name);
    }
  }

  // Only the first reference to a tool brings its definition.
  std::string load(const std::string& name) {
    return unloaded_.erase(name) > 0 ? definition_of(conversation.tools[places_[name]]) : name;
  }

  std::string change_tools(const Field& block) {
    const Field change = block["tool"];
    const std::string& type = change["type"].text();
    if (is_hosted(type)) {
      change.accept_members();
      return "";
    }
    if (type == "tool_definition") {
      Tool* const tool = add_tool(change["definition"].required(), true);
      if (tool == nullptr) return "";
      tool->deferred = true;
      unloaded_.erase(tool->name);
      removed_.erase(tool->name);
      return definition_of(*tool);
    }
    const std::string& name = change["name"].text();
    if (block["type"].one_of({"tool_addition", "tool_removal"}) == 1) {
      removed_.insert(name);
      return "This tool can no longer be called: " + name;
    }
    removed_.erase(name);
    return unloaded_.contains(name) ? load(name) : "This tool can now be called: " + name;
  }

  std::string read_block(const Field& block) {
    const std::string type = type_of(block);
    if (type == "tool_reference") return load(block["tool_name"].text());
    if (type == "tool_addition" || type == "tool_removal") return change_tools(block);
    if (type == "compaction") {
      read_compaction(block);
    } else if (type == "redacted_thinking" || type == "fallback") {  // of other models
      request_.log.note_left_out("content block", type);
      block.accept_members();
    } else {
      return is_hosted(type) ? read_record(block) + "\n\n" : read_content_part(block);
    }
    return "";
  }

  std::string read_blocks(const Field& content, bool is_system = false) {
    std::string joined;
    for (const Field& block : blocks_of(content)) {
      append_text(joined,
                  is_system ? without_billing_header(read_block(block)) : read_block(block));
    }
    return joined;
  }

  // Its summary stands for all the turns before it.
  void read_compaction(const Field& block) {
    std::string summary = block["content"].text_or("");
    block.accept_members();
    if (summary.empty()) return;
    if (++summaries_ > 100) block.refuse("follows too many others: send only the last");
    conversation.messages.resize(std::min(first_turn_, conversation.messages.size()));
    for (const Tool& tool : conversation.tools) {
      if (tool.deferred && !unloaded_.contains(tool.name))
        append_text(summary, definition_of(tool));
    }
    for (const Field& change : block["tool_changes"].items()) {
      append_text(summary, change_tools(change));
    }
    add({ChatRole::user, std::move(summary)});
  }

  void read_assistant_turn(const Field& content) {
    Message turn{ChatRole::assistant};
    bool is_summary_alone = false;
    for (const Field& block : blocks_of(content)) {
      const std::string type = type_of(block);
      if (type == "thinking") {
        turn.reasoning += block["thinking"].text();
      } else if (type == "tool_use") {
        turn.tool_calls.push_back(
            {block["id"].text(), block["name"].text(), block["input"].required().object_text()});
      } else {
        turn.content += read_block(block);
      }
      is_summary_alone = type == "compaction" && turn.content.empty() && turn.tool_calls.empty();
    }
    if (!is_summary_alone) add(std::move(turn));
  }

  // Its tool results are messages of their own, and come first.
  void read_user_turn(const Field& content) {
    bool has_results = false;
    std::string text;
    for (const Field& block : blocks_of(content)) {
      if (type_of(block) != "tool_result") {
        append_text(text, read_block(block));
        continue;
      }
      const std::string status = block["status"].text_or("");
      const char* const warning = block["is_error"].flag_or(status == "failed") ? "[error] "
                                  : status == "running"                         ? "[running] "
                                                                                : "";
      add({.role = ChatRole::tool,
           .content = warning + read_blocks(block["content"]),
           .tool_call_id = block["tool_use_id"].text()});
      has_results = true;
    }
    if (!text.empty() || !has_results) add({ChatRole::user, std::move(text)});
  }

  void read_system_turn(const Field& turn, bool is_before_user) {
    read_output_effort(turn["output_config"]);
    std::string text = read_blocks(turn["content"], true);
    const Field clearing = turn["clear_at"];
    const bool clears = clearing && clearing.one_of({"next_user_message", "never"}) == 0;
    if (!text.empty() && !(clears && is_before_user)) add({ChatRole::system, std::move(text)});
  }

  void read_turns(const Field& list) {
    const std::vector<Field> turns = list.items();
    if (turns.empty()) list.refuse("is empty");
    auto users_left = std::ranges::count_if(
        turns, [](const Field& turn) { return turn["role"].text() == "user"; });
    for (const Field& turn : turns) {
      const std::size_t role = turn["role"].one_of({"user", "assistant", "system"});
      if (role == 0) {
        read_user_turn(turn["content"].required());
        --users_left;
      }
      if (role == 1) read_assistant_turn(turn["content"].required());
      if (role == 2) read_system_turn(turn, users_left > 0);
    }
    const std::vector<Message>& messages = conversation.messages;
    if (!messages.empty() && messages.back().role == ChatRole::assistant) {
      conversation.ending = Ending::prefill;
    }
  }

  void read_choice(const Field& choice) {
    if (!choice) return;
    using enum ToolChoice;
    conversation.tool_choice = std::array{
        automatic, none, required, named}[choice["type"].one_of({"auto", "none", "any", "tool"})];
    if (conversation.tool_choice == named) conversation.named_tool = choice["name"].text();
    conversation.parallel_calls = !choice["disable_parallel_tool_use"].flag_or(false);
  }

  void settle_tools() {
    for (Tool& tool : conversation.tools) {
      if (tool.name == conversation.named_tool && unloaded_.erase(tool.name) > 0) {
        tool.deferred = false;
      }
      if (!removed_.empty() && !removed_.contains(tool.name)) {
        conversation.allowed_tools.push_back(tool.name);
      }
    }
    if (!unloaded_.empty()) {
      request_.log.note_once(
          "the model sees a tool with defer_loading only after a tool_reference");
    }
    if (removed_.empty()) return;
    const bool has_none = conversation.allowed_tools.empty();
    if (removed_.contains(conversation.named_tool) ||
        (has_none && conversation.tool_choice == ToolChoice::required)) {
      request_.body["tool_choice"].refuse(unmet_choice);
    }
    if (has_none) conversation.tool_choice = ToolChoice::none;
  }

  const Request& request_;
  std::size_t first_turn_ = 0;                 // among the messages
  std::map<std::string, std::size_t> places_;  // among the tools
  std::set<std::string> unloaded_;             // deferred, and not yet defined in a message
  std::set<std::string> removed_;
  Size built_ins_ = 0;
  Size summaries_ = 0;  // each repeats the loaded tools
};

}  // namespace

void read_message(const Request& request, Work& work) {
  GenerateOptions options = read_options(request);
  work.writer = message_writer(request);
  add_chat_generation(request, std::move(TurnReader(request).conversation), std::move(options),
                      work);
}

}  // namespace kogia::server
