#include "server/context_edits.h"

#include <algorithm>
#include <set>

#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr Size largest_count = Size{1} << 53;

// Each may render the prompt.
std::vector<Field> few_edits(const Field& list) {
  if (list.list().size() > 4) list.refuse("may hold 4 edits at most");
  return list.items();
}

// As in {"type": "tool_uses", "value": 3}.
Size read_amount(const Field& amount, std::string_view unit, Size absent) {
  amount["type"].must_be(unit);
  return amount["value"].integer_or(absent, 0, largest_count);
}

Size prompt_tokens(const Request& request, const Conversation& conversation) {
  return std::ssize(render(request, conversation).ids);
}

// A turn is all that the assistant says between two messages of the user. With no `turns`, only
// one that is under way keeps its reasoning.
void keep_reasoning(Conversation& conversation, Size turns) {
  std::vector<Message>& messages = conversation.messages;
  Size seen = 0;
  bool is_current = true;
  bool is_in_turn = false;
  for (Size i = std::ssize(messages) - 1; i >= 0; --i) {
    Message& message = messages[i];
    if (message.role == ChatRole::user) is_current = is_in_turn = false;
    if (message.role != ChatRole::assistant) continue;
    if (!std::exchange(is_in_turn, true)) ++seen;
    if (seen > turns && !is_current) message.reasoning.clear();
  }
}

void clear_thinking(const Field& keep, Conversation& conversation) {
  if (keep.is_text()) return keep.must_be("all");
  if (!keep || keep["type"].text() == "all") return;
  keep_reasoning(conversation, read_amount(keep, "thinking_turns", 1));
}

std::set<std::string> read_names(const Field& list) {
  std::set<std::string> names;
  for (const Field& name : list.items()) names.insert(name.text());
  return names;
}

void clear_tool_uses(const Request& request, const Field& edit, Conversation& conversation) {
  const std::set<std::string> excluded = read_names(edit["exclude_tools"]);
  const Field inputs = edit["clear_tool_inputs"];
  const bool lists_inputs = inputs.value().is_array();
  const bool clears_inputs = !lists_inputs && inputs.flag_or(false);
  const std::set<std::string> listed = lists_inputs ? read_names(inputs) : std::set<std::string>();

  Conversation edited = conversation;
  std::vector<ToolCall*> calls;
  for (Message& message : edited.messages) {
    for (ToolCall& call : message.tool_calls) calls.push_back(&call);
  }
  const Size uses = std::ssize(calls);
  std::erase_if(calls, [&](const ToolCall* call) { return excluded.contains(call->name); });
  calls.resize(std::max<Size>(std::ssize(calls) - read_amount(edit["keep"], "tool_uses", 3), 0));
  std::set<std::string> cleared;
  for (ToolCall* call : calls) {
    cleared.insert(call->id);
    if (clears_inputs || listed.contains(call->name)) call->arguments = "{}";
  }
  for (Message& message : edited.messages) {
    if (message.role == ChatRole::tool && cleared.contains(message.tool_call_id)) {
      message.content = "[this result has been cleared to make room]";
    }
  }

  const Field trigger = edit["trigger"];
  const bool counts_uses = trigger["type"].text_or("") == "tool_uses";
  const Size most = read_amount(trigger, counts_uses ? "tool_uses" : "input_tokens", 100'000);
  const Size least_spared = read_amount(edit["clear_at_least"], "input_tokens", 0);
  if (calls.empty()) return;
  const Size tokens = prompt_tokens(request, conversation);
  if ((counts_uses ? uses : tokens) > most &&
      (least_spared == 0 || tokens - prompt_tokens(request, edited) >= least_spared)) {
    conversation = std::move(edited);
  }
}

// Until it is due, it changes nothing.
void refuse_compaction(const Request& request, const Field& edit, Size threshold,
                       const Conversation& conversation) {
  edit.accept_members();
  if (prompt_tokens(request, conversation) <= threshold) return;
  edit.refuse(
      "asks for compaction now, which is not supported: leave it out, or shorten the conversation");
}

}  // namespace

void edit_anthropic_context(const Request& request, Conversation& conversation) {
  for (const Field& edit : few_edits(request.body["context_management"]["edits"])) {
    const std::string& type = edit["type"].text();
    if (type.starts_with("clear_thinking_")) {
      clear_thinking(edit["keep"], conversation);
    } else if (type.starts_with("clear_tool_uses_")) {
      clear_tool_uses(request, edit, conversation);
    } else if (type.starts_with("compact_")) {
      refuse_compaction(request, edit, read_amount(edit["trigger"], "input_tokens", 150'000),
                        conversation);
    } else {
      edit["type"].refuse_value();
    }
  }
}

void edit_openai_context(const Request& request, Conversation& conversation) {
  const Field context = request.body["reasoning"]["context"];
  if (context && context.one_of({"current_turn", "all_turns", "auto"}) == 0) {
    keep_reasoning(conversation, 0);
  }
  for (const Field& edit : few_edits(request.body["context_management"])) {
    edit["type"].must_be("compaction");
    refuse_compaction(request, edit,
                      edit["compact_threshold"].integer_or(largest_count, 0, largest_count),
                      conversation);
  }
}

}  // namespace kogia::server
