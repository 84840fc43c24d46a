#include "cli/commands/conversation_file.h"

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/output.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "cli/text.h"
#include "cli/think_level.h"

namespace kogia::cli {
namespace {

constexpr const char* version_key = "kogia_conversation";
constexpr int conversation_version = 1;
constexpr Size largest_conversation = 256'000'000;

void refuse_other_keys(const Json& object, std::initializer_list<std::string_view> known) {
  for (const auto& member : object.items()) {
    if (!is_among(member.key(), known)) {
      fail("the key {:.60} is not part of the format", quote(member.key()));
    }
  }
}

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) return {};
  if (!found->is_string()) fail("\"{}\" must be text", key);
  return found->get<std::string>();
}

std::string_view role_name(ChatRole role) { return role == ChatRole::user ? "user" : "assistant"; }

Transcript transcript_of(const Json& root) {
  if (!root.contains(version_key)) fail("it has no \"{}\" key", version_key);
  if (root[version_key] != conversation_version) {
    fail("it has version {:.20}, and this kogia reads {}", root[version_key].dump(),
         conversation_version);
  }
  refuse_other_keys(root, {version_key, "system", "think", "messages"});
  Transcript transcript{text_at(root, "system"), text_at(root, "think"), {}};
  if (const std::string problem = think_problem(transcript.think, "\"think\"");
      !transcript.think.empty() && !problem.empty()) {
    throw Error(problem);
  }
  if (!root.contains("messages") || !root["messages"].is_array()) {
    fail("\"messages\" must be a list");
  }
  for (const Json& item : root["messages"]) {
    const ChatRole role = transcript.awaits_answer() ? ChatRole::assistant : ChatRole::user;
    if (!item.contains("content") || text_at(item, "role") != role_name(role)) {
      fail("message {} needs \"content\" and the \"role\" {}", transcript.messages.size() + 1,
           quote(role_name(role)));
    }
    refuse_other_keys(item, {"role", "content", "reasoning"});
    transcript.messages.push_back({role, text_at(item, "content"), text_at(item, "reasoning")});
  }
  return transcript;
}

// A message to a line, for people and for diff.
std::string file_text(const Transcript& transcript) {
  std::string text = fmt::format("{{\n  \"{}\": {},\n", version_key, conversation_version);
  if (!transcript.system.empty()) text += "  \"system\": " + to_json(transcript.system) + ",\n";
  if (!transcript.think.empty()) text += "  \"think\": " + to_json(transcript.think) + ",\n";
  text += "  \"messages\": [";
  for (const Message& message : transcript.messages) {
    JsonObject object;
    object.add("role", role_name(message.role));
    if (!message.reasoning.empty()) object.add("reasoning", message.reasoning);
    text += &message == transcript.messages.data() ? "\n    " : ",\n    ";
    text += to_json(object.add("content", message.content));
  }
  return text + "\n  ]\n}\n";
}

[[noreturn]] void cannot_save(const std::filesystem::path& path, std::string_view reason) {
  fail("cannot save the conversation in {}: {}", path.string(), reason);
}

}  // namespace

// A link stays one: its target is what gets replaced.
ConversationFile::ConversationFile(const std::filesystem::path& path)
    : path_(output_target(path)), seen_(file_facts(path_)) {
  if (!std::filesystem::exists(path_.parent_path())) cannot_save(path, "its folder does not exist");
}

Transcript ConversationFile::read() const {
  if (is_blank()) return {};
  try {
    return transcript_of(parse_json(read_file(path_, largest_conversation), "it"));
  } catch (const Error& error) {
    fail("cannot open the conversation {}, which is left as it is: {}", path_.string(),
         error.what());
  }
}

void ConversationFile::write(const Transcript& transcript) {
  const std::optional<FileFacts> now = file_facts(path_);
  if (now && !(seen_ && now->inode == seen_->inode && now->size == seen_->size &&
               now->modified == seen_->modified)) {
    cannot_save(path_, "another program has changed it");
  }
  const std::string text = file_text(transcript);
  if (std::ssize(text) > largest_conversation) {
    cannot_save(path_, "it is larger than the limit of " + readable_bytes(largest_conversation));
  }
  replace_text(path_, text, {.if_new = FileAccess()});
  seen_ = file_facts(path_);
}

}  // namespace kogia::cli
