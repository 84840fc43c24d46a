#include "formats.h"

namespace kogia::test {
namespace {

// The prompt and the ids of each run of tokens that is learned.
std::vector<std::pair<Ids, Ids>> learned_replies(const std::vector<Transcript>& transcripts) {
  std::vector<std::pair<Ids, Ids>> found;
  for (const auto& [ids, is_reply] : transcripts) {
    for (Size i = 1; i < std::ssize(ids); ++i) {
      if (is_reply[i] == 0) continue;
      if (is_reply[i - 1] == 0) found.emplace_back(Ids(ids.begin(), ids.begin() + i), Ids());
      found.back().second.push_back(ids[i]);
    }
  }
  return found;
}

TEST(Transcripts, TeachWhatTheServerWouldReadAsEachReplyAfterItsOwnPrompt) {
  for (const std::string& name : chat_formats) {
    SCOPED_TRACE(name);
    const ChatFormat& format = chat_model(name).format;
    const std::string thought = format.can_think() ? "Hm" : "";
    const std::string of_call = name == "v31" || name == "r1" ? "" : thought;  // no place for one
    Conversation whole = with_tools(format.can_think());
    const std::size_t first = whole.messages.size();
    whole.messages.insert(
        whole.messages.end(),
        {{.role = ChatRole::assistant, .reasoning = of_call, .tool_calls = {{"1", "f", "{}"}}},
         {.role = ChatRole::tool, .content = "7", .tool_call_id = "1"},
         {.role = ChatRole::assistant, .content = "Seven", .reasoning = thought},
         {.content = "Thanks"},
         {.role = ChatRole::assistant, .content = "Bye", .reasoning = thought}});
    const auto replies = learned_replies(format.transcripts(whole));
    ASSERT_EQ(replies.size(), 3);
    for (std::size_t at = first; const auto& [before, ids] : replies) {
      Conversation asked = whole;
      asked.messages.resize(at);
      asked.thinking = !whole.messages[at].reasoning.empty();
      const ChatPrompt prompt = format.prompt(asked);
      // R1's template leaves out the empty thought before a call.
      const bool is_shorter = name == "r1" && at == first;
      EXPECT_EQ(before, is_shorter
                            ? Ids(prompt.ids.begin(), prompt.ids.begin() + std::ssize(before))
                            : prompt.ids)
          << at;
      const Message read = parse_reply(prompt, ids).message;
      EXPECT_EQ(read.content, whole.messages[at].content);
      EXPECT_EQ(read.reasoning, whole.messages[at].reasoning);
      EXPECT_EQ(read.tool_calls.size(), whole.messages[at].tool_calls.size());
      EXPECT_TRUE(std::ranges::find_first_of(ids, prompt.end_ids) != ids.end()) << at;
      at += 2;
    }
  }
}

}  // namespace
}  // namespace kogia::test
