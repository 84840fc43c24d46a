#include "train/data/row_tokens.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"

namespace kogia {
namespace {

Row messages_field(const Row& row) { return row.any_of({"messages", "conversations"}); }

bool is_list(const Row& field) { return field.value().is_array(); }

// Parquet gives every object the members of all, so JSON comes as text too.
std::string json_text_of(const Row& field) {
  return !field ? "" : field.is_text() ? field.text() : to_json(field.value());
}

std::string content_of(const Row& content) {
  if (content.value().is_object()) return to_json(content.value());  // a tool's result
  if (!is_list(content)) return content ? content.written() : "";
  std::string text;
  for (const Row& part : content.items()) {
    if (!part.is_text() && part["type"].text_or("text") != "text")
      part.refuse("is not text, and kogia's models read only text");
    append_text(text, part.is_text() ? part.text() : part["text"].text());
  }
  return text;
}

ChatRole role_of(const Row& field) {
  const std::string role = lower_ascii(field.text());
  if (is_among(role, {"user", "human"})) return ChatRole::user;
  if (is_among(role, {"assistant", "gpt"})) return ChatRole::assistant;
  if (role == "system") return ChatRole::system;
  if (role == "developer") return ChatRole::developer;
  if (role != "tool") field.refuse("must be system, developer, user, assistant or tool");
  return ChatRole::tool;
}

Row function_of(const Row& item) { return item["function"] ? item["function"] : item; }

// OpenAI's form, or ShareGPT's.
Message message_of(const Row& field) {
  Message message{role_of(field.any_of({"role", "from"})),
                  content_of(field.any_of({"content", "value"})),
                  field.any_of({"reasoning_content", "reasoning", "thinking"}).text_or("")};
  message.tool_call_id = field["tool_call_id"].text_or("");
  if (message.role != ChatRole::tool) message.name = field["name"].text_or("");
  for (const Row& call : field["tool_calls"].items()) {
    message.tool_calls.push_back({call["id"].text_or(""), function_of(call)["name"].text(),
                                  json_text_of(function_of(call)["arguments"])});
  }
  if (!field.any_of({"content", "value"}) && message.tool_calls.empty())
    field["content"].refuse("is required");
  if (field["weight"] && field["weight"].value() != 1)
    field["weight"].refuse("must be 1: put what is not to be learned in \"prompt\"");
  return message;
}

// Text is one message in that role.
void add_messages(const Row& field, ChatRole role, Conversation& conversation) {
  if (field.value().is_object()) return conversation.messages.push_back(message_of(field));
  if (!is_list(field)) return conversation.messages.push_back({role, field.written()});
  for (const Row& item : field.items()) conversation.messages.push_back(message_of(item));
}

Conversation opening_of(const Row& row) {
  Conversation conversation;
  for (const Row& item : row["tools"].items()) {
    const Row tool = function_of(item);
    conversation.tools.push_back({tool["name"].text(), {}, json_text_of(tool["parameters"])});
    if (tool["description"]) conversation.tools.back().description = tool["description"].text();
  }
  if (std::string system = row["system"].text_or(""); !system.empty())
    conversation.messages.push_back({ChatRole::system, std::move(system)});
  conversation.template_variables = json_text_of(row["chat_template_kwargs"]);
  return conversation;
}

void add_prompt(const Row& row, Conversation& conversation) {
  if (!prompt_field(row) && messages_field(row))
    return add_messages(messages_field(row), {}, conversation);
  if (is_list(prompt_field(row))) return add_messages(prompt_field(row), {}, conversation);
  conversation.messages.push_back({ChatRole::user, prompt_text(row)});
}

// The format's own errors do not know the row.
template <class Work>
auto for_row(const Row& row, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", row.place(), error.what());
  }
}

std::vector<Transcript> replies_in(const Row& row, const ChatFormat& format,
                                   const Conversation& conversation, Size first) {
  std::vector<Transcript> found =
      for_row(row, [&] { return format.transcripts(conversation, first); });
  if (found.empty()) row.refuse("has no reply of the assistant to learn from");
  return found;
}

}  // namespace

Row prompt_field(const Row& row) {
  return row.any_of({"prompt", "question", "problem", "instruction", "query", "ctx"});
}

std::string prompt_text(const Row& row) {
  const Row field = prompt_field(row);
  const auto is = [&](const char* key) { return row[key] && row[key].value() == field.value(); };
  std::string text;
  if ((is("instruction") || is("question")) && row["context"].is_text())
    text = row["context"].text();
  append_text(text, field.written());
  if (is("instruction")) append_text(text, row["input"].text_or(""));
  return text;
}

Row completion_field(const Row& row) {
  return row.any_of({"completion", "response", "output", "answer"});
}

bool is_conversation(const Row& row) {
  return std::ranges::any_of(
      std::array{messages_field(row), prompt_field(row), row["completion"], row["chosen"]},
      is_list);
}

std::optional<ChatFormat> find_chat_format(const std::filesystem::path& model,
                                           const Tokenizer& tokenizer,
                                           const std::filesystem::path& replacement) {
  if (replacement.empty() && chat_templates(model).empty() && !encoder_texts(model))
    return std::nullopt;
  return ChatFormat(model, tokenizer, replacement);
}

bool RowTokenizer::is_chat(const Row& row) const {
  if (is_conversation(row) && !format_)
    row.refuse("is a conversation, and the model has no chat format: give --chat-template");
  if (is_conversation(row) || (format_ && wraps_text_ && prompt_field(row))) return true;
  for (const char* key : {"system", "tools"}) {
    if (!(row[key].is_text() ? row[key].text().empty() : row[key].value().empty()))
      row[key].refuse("needs a chat format: give --chat-template, or put it into the prompt");
  }
  return false;
}

std::vector<TokenId> RowTokenizer::plain(std::string_view text) const {
  std::vector<TokenId> ids = tokenizer_.encode_plain(text);
  ids.insert(ids.begin(), tokenizer_.prompt_prefix().begin(), tokenizer_.prompt_prefix().end());
  return ids;
}

// The prompt has the tokens that `generate` would give it.
Transcript RowTokenizer::continued(const Row& row, std::string_view prompt,
                                   std::string_view completion) const {
  Transcript own{plain(prompt), {}};
  own.is_reply.resize(std::max<std::size_t>(own.ids.size(), 1));
  std::ranges::copy(tokenizer_.encode_plain(completion), std::back_inserter(own.ids));
  if (tokenizer_.end_of_text()) own.ids.push_back(*tokenizer_.end_of_text());
  if (own.ids.size() <= own.is_reply.size()) row.refuse("has no token to learn");
  own.is_reply.resize(own.ids.size(), 1);
  return own;
}

// Without a prompt, what it shares with its rival is that.
std::vector<Transcript> RowTokenizer::completed(const Row& row, const Row& completion,
                                                const Row& rival) const {
  if (!is_chat(row)) {
    if (prompt_field(row) || !rival)
      return {continued(row, prompt_text(row), completion.written())};
    const std::string_view text = completion.text();
    const std::size_t same = std::ranges::mismatch(text, rival.text()).in1 - text.begin();
    const std::size_t space = text.substr(0, same).find_last_of(" \n");
    const std::size_t cut = space == std::string_view::npos ? 0 : space;
    return {continued(row, text.substr(0, cut), text.substr(cut))};
  }
  Conversation conversation = opening_of(row);
  const bool is_whole = is_list(completion) && !completion.list().empty() &&
                        message_of(completion.item(0)).role != ChatRole::assistant;
  if (!is_whole) add_prompt(row, conversation);
  Size first = std::ssize(conversation.messages);
  add_messages(completion.required(), ChatRole::assistant, conversation);
  if (is_whole && rival) {
    const auto& own = completion.list();
    first += std::min(std::ranges::mismatch(own, rival.list()).in1, own.end() - 1) - own.begin();
  }
  return replies_in(row, *format_, conversation, first);
}

std::vector<Transcript> RowTokenizer::replies(const Row& row) const {
  if (const Row messages = messages_field(row); messages && is_chat(row)) {
    Conversation conversation = opening_of(row);
    add_messages(messages, {}, conversation);
    if (completion_field(row) && !conversation.messages.empty() &&
        conversation.messages.back().role != ChatRole::assistant) {
      add_messages(completion_field(row), ChatRole::assistant, conversation);
    }
    return replies_in(row, *format_, conversation, 0);
  }
  if (prompt_field(row) && completion_field(row))
    return completed(row, completion_field(row), row["no rival"]);
  if (row["chosen"])
    row.refuse(R"(has "chosen" and no "completion", so it is for finetune --method dpo)");
  if (!row["text"]) {
    row.refuse(
        R"(needs a value in "messages", or in "prompt" and "completion"; --column names other columns)");
  }
  return {continued(row, "", row["text"].text())};
}

std::vector<Transcript> RowTokenizer::compared(const Row& row, std::string_view which) const {
  return completed(row, row[which].required(),
                   row[which == "chosen" ? "rejected" : "chosen"].required());
}

ChatPrompt RowTokenizer::prompt(const Row& row, bool thinks) const {
  if (!prompt_field(row) && !messages_field(row))
    row.refuse(R"(needs "prompt" or "messages"; --column names another column)");
  if (!is_chat(row)) {
    ChatPrompt own{plain(prompt_text(row)), {}, {}, {}};
    if (own.ids.empty()) prompt_field(row).refuse("is empty");
    if (tokenizer_.end_of_text()) own.end_ids.push_back(*tokenizer_.end_of_text());
    return own;
  }
  Conversation conversation = opening_of(row);
  add_prompt(row, conversation);
  if (thinks && format_->can_think()) conversation.thinking = true;
  std::vector<Message>& messages = conversation.messages;
  while (!messages.empty() && messages.back().role == ChatRole::assistant) messages.pop_back();
  ChatPrompt own = for_row(row, [&] { return format_->prompt(conversation); });
  return {std::move(own.ids), std::move(own.end_ids), {}, {}};
}

}  // namespace kogia
