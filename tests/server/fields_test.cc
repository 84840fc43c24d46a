// Whatever a request says is honoured, known to change nothing, or refused by name.

#include "client.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Fields : public ServerFixture {
 protected:
  // Each row starts with a route and with members that are laid over a plain request.
  static std::pair<std::string, Json> request_of(const Json& row) {
    const std::string path = "/v1/" + row[0].get<std::string>();
    Json body = asking(path);
    body.update(row[1]);
    return {path, body};
  }

  Size prompt_tokens(const std::string& path, const std::string& body) {
    const HttpAnswer answer = exchange(http_request("POST", path, body));
    EXPECT_EQ(answer.status, 200) << body << answer.body;
    const Json usage = answer.json().value("usage", Json::object());
    return usage.value("prompt_tokens", 0) + usage.value("input_tokens", 0) +
           usage.value("cache_read_input_tokens", 0);
  }

  // How many tokens the prompt gains when the @ of a row becomes 20 more.
  Size growth(const Json& row) {
    const auto [path, body] = request_of(row);
    std::string text = body.dump();
    const Size before = prompt_tokens(path, text);
    return prompt_tokens(path, text.insert(text.find('@'), 20, '@')) - before;
  }
};

TEST_F(Fields, WhatIsNotHonouredIsRefusedByItsPlace) {
  start();
  const Json rows = Json::parse(R"([
    ["completions", {"best_of": 2}], ["completions", {"suffix": "x"}],
    ["completions", {"prompt": [99999]}], ["completions", {"prompt": []}],
    ["completions", {"logprobs": 21}], ["completions", {"n": 129}],
    ["completions", {"mirostat_mode": 2}], ["completions", {"min_tokens": 1}],
    ["completions", {"add_special_tokens": false}], ["completions", {"tools": [{}]}],
    ["completions", {"response_format": {"type": "json_schema", "schema": {"contains": {}}}}],
    ["completions", {"ignore_eos": true, "response_format": {"type": "json_object"}}],
    ["completions", {"echo": true, "suffix": "x"}], ["responses", {"n": 2}], ["messages", {"n": 2}],
    ["chat/completions", {"n": 33, "response_format": {"type": "json_object"}}],
    ["chat/completions", {"n": 129}], ["chat/completions", {"typical_p": 0.5}],
    ["chat/completions", {"top_logprobs": 2}], ["chat/completions", {"temperature": -1}],
    ["chat/completions", {"logit_bias": {"99999": 1}}], ["chat/completions", {"seed": 0.5}],
    ["chat/completions", {"functions": [{}]}], ["chat/completions", {"reasoning_effort": "x"}],
    ["chat/completions", {"temprature": 0}], ["chat/completions", {"guided_json": {"a": 1}}],
    ["chat/completions", {"system": "x"}], ["chat/completions", {"cache_salt": "x"}],
    ["chat/completions", {"web_search_options": {}}],
    ["chat/completions", {"add_generation_prompt": false}],
    ["chat/completions", {"continue_final_message": true}],
    ["chat/completions", {"tool_choice": "required", "tools": [{"type": "web_search"}]}],
    ["chat/completions", {"tools": [{"type": "novel"}]}, "tools[0].type"],
    ["chat/completions", {"tools": [{"function": {"name": "f", "params": 1}}]},
     "tools[0].function.params"],
    ["chat/completions", {"messages": [{"role": "user", "content": "a", "images": ["b"]}]},
     "messages[0].images"],
    ["chat/completions", {"messages": [{"role": "user", "content": [{"type": "novel"}]}]},
     "messages[0].content[0].type"],
    ["chat/completions", {"response_format": {"type": "text", "regex": "a"}}, "response_format.regex"],
    ["responses", {"previous_response_id": "resp_1"}], ["responses", {"background": true}],
    ["responses", {"reasoning": {"mode": "pro"}}, "reasoning.mode"],
    ["responses", {"tool_choice": {"type": "web_search"}, "tools": [{"type": "web_search"}]}],
    ["responses", {"tool_choice": {"type": "allowed_tools", "mode": "auto",
                                   "tools": [{"type": "shell"}]}}, "tool_choice.tools[0]"],
    ["responses", {"tools": [{"type": "shell"}, {"type": "function", "name": "shell"}]}, "tools[1]"],
    ["responses", {"tools": [{"type": "shell", "allowed_callers": ["programmatic"]}]},
     "tools[0].allowed_callers"],
    ["responses", {"input": [{"type": "compaction_trigger"}]}, "input[0].type"],
    ["responses", {"input": [{"type": "compaction", "encrypted_content": "gAAAAABo"}]},
     "input[0].encrypted_content"],
    ["responses", {"input": [{"role": "user", "content": [{"type": "input_file", "file_data": "a!"}]}]},
     "input[0].content[0].file_data"],
    ["responses", {"context_management": [{"type": "compaction", "compact_threshold": 1}]},
     "context_management[0]"],
    ["messages", {"mirostat": 2}], ["messages", {"logprobs": true}],
    ["messages", {"thread": {"type": "create"}}],
    ["messages", {"thinking": {"type": "off"}}, "thinking.type"],
    ["messages", {"output_config": {"task_budget": {"total": 9}}}, "output_config.task_budget"],
    ["messages", {"tools": [{"type": "browser_toolset_20260801"}]}, "tools[0].type"],
    ["messages", {"tool_choice": {"type": "tool", "name": "web_search"},
                  "tools": [{"type": "web_search_20250305", "name": "web_search"}]}]])");
  for (const Json& row : rows) {
    const auto [path, body] = request_of(row);
    const std::string place = row.size() > 2 ? row[2].get<std::string>() : row[1].begin().key();
    const HttpAnswer answer = post(path, body);
    ASSERT_EQ(answer.status, 400) << row;
    EXPECT_THAT(answer.json()["error"]["message"].get<std::string>(), StartsWith(place + ' '));
  }
  EXPECT_THAT(
      exchange(http_request("POST", "/v1/responses", R"({"input": "a", "input": "b"})")).body,
      HasSubstr("input is given twice"));
  EXPECT_EQ(post("/v1/responses/input_tokens", {{"input", "a"}, {"novel", 1}}).status, 400);
}

TEST_F(Fields, WhatCannotChangeTheAnswerIsAccepted) {
  options_.ignored_fields = {"novel"};
  start();
  const Json rows = Json::parse(R"([
    ["completions", {"user": "a", "typical_p": 1, "suffix": "", "grammar": null, "dry_base": 2}],
    ["chat/completions", {"store": true, "metadata": {"a": 1}, "prediction": {"content": "a"},
      "stream_options": {"include_obfuscation": false}, "messages": [{"role": "user", "novel": 1,
      "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]}]}],
    ["responses", {"client_metadata": {"a": 1}, "prompt_cache_key": "a", "truncation": "auto",
      "text": {"verbosity": "low"}, "reasoning": {"summary": "auto", "context": "all_turns"},
      "context_management": [{"type": "compaction", "compact_threshold": 1000}]}],
    ["messages", {"thinking": {"type": "disabled", "display": "omitted"}, "speed": "fast",
      "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}}]])");
  for (const Json& row : rows) {
    const auto [path, body] = request_of(row);
    EXPECT_EQ(prompt_tokens(path, body.dump()), prompt_tokens(path, asking(path).dump())) << row;
  }
  Json body = asking("/v1/messages");
  body["next_month"] = 1;
  EXPECT_EQ(exchange(http_request("POST", "/v1/messages", body.dump(),
                                  "Host: localhost\r\nUser-Agent: claude-cli/3\r\n"))
                .status,
            200);
  EXPECT_THAT(log(), testing::AllOf(HasSubstr("'novel'"), HasSubstr("'next_month'")));
}

TEST_F(Fields, TextForTheModelReachesIt) {
  start();
  const Json rows = Json::parse(R"([
    ["chat/completions", {"messages": [{"role": "user", "content": "a", "name": "@"}]}],
    ["chat/completions", {"messages": [{"role": "assistant", "refusal": "@"}]}],
    ["chat/completions", {"messages": [{"role": "assistant", "tool_calls":
      [{"type": "custom", "custom": {"name": "f", "input": "@"}}]}]}],
    ["chat/completions", {"tools": [{"type": "custom", "custom": {"name": "f", "description": "@"}}]}],
    ["chat/completions", {"response_format": {"type": "json_schema",
      "json_schema": {"description": "@", "schema": {"type": "object"}}}}],
    ["responses", {"tools": [{"type": "namespace", "name": "n", "description": "@",
      "tools": [{"type": "function", "name": "f"}, {"type": "function", "name": "g"}]}]}],
    ["responses", {"tools": [{"type": "function", "name": "f", "output_schema": {"title": "@"}}]}],
    ["responses", {"tools": [{"type": "shell",
      "environment": {"type": "local", "skills": [{"description": "@"}]}}]}],
    ["responses", {"input": [{"type": "agent_message",
      "content": [{"type": "encrypted_content", "encrypted_content": "@"}]}]}],
    ["responses", {"input": [{"type": "compaction", "encrypted_content": "@"}]}],
    ["responses", {"input": [{"type": "file_search_call", "results": [{"text": "@"}]}]}],
    ["responses", {"input": [{"type": "local_shell_call", "action": {"command": ["@"]}}]}],
    ["responses", {"input": [{"type": "computer_call", "action": {"type": "type", "text": "@"}}]}],
    ["responses", {"input": [{"type": "apply_patch_call", "operation": {"path": "@"}}]}],
    ["responses", {"input": [{"type": "apply_patch_call_output", "output": "@"}]}],
    ["responses", {"input": [{"type": "shell_call_output",
      "output": [{"stderr": "@", "outcome": {"type": "timeout"}}]}]}],
    ["responses", {"input": [{"type": "tool_search_call", "execution": "client", "arguments": {}},
      {"type": "tool_search_output", "execution": "client",
       "tools": [{"type": "function", "name": "f", "description": "@"}]}],
      "tools": [{"type": "tool_search", "execution": "client"}]}],
    ["messages", {"tools": [{"name": "f", "input_examples": [{"a": "@"}]}]}],
    ["messages", {"tools": [{"type": "bash_20250124", "name": "@"}]}],
    ["messages", {"tools": [{"type": "text_editor_20250728", "name": "@"}]}],
    ["messages", {"tools": [{"type": "memory_20250818", "name": "@"}]}],
    ["messages", {"tools": [{"type": "computer_20251124", "name": "@", "enable_zoom": true}]}],
    ["messages", {"messages": [{"role": "assistant", "content": [{"type": "compaction", "content": "@"}]}]}],
    ["messages", {"messages": [{"role": "assistant", "content":
      [{"type": "web_search_tool_result", "content": [{"title": "@"}]}]}]}],
    ["messages", {"tools": [{"name": "f"}], "messages": [{"role": "system", "content": [{"type":
      "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "@"}}}]},
      {"role": "user", "content": "a"}]}]])");
  for (const Json& row : rows) EXPECT_EQ(growth(row), 20) << row;

  const auto with = [&](const Json& part) {
    return prompt_tokens(
        "/v1/responses",
        Json{{"max_tokens", 1}, {"input", {{{"role", "user"}, {"content", {part}}}}}}.dump());
  };
  EXPECT_EQ(with({{"type", "input_file"}, {"file_data", "data:text/csv;base64,77u/I0AjDQpA"}}),
            with({{"type", "input_text"}, {"text", "#@#\n@"}}));
}

TEST_F(Fields, WhatIsToBeClearedLeavesThePrompt) {
  start();
  const Json history = Json::parse(R"({"tools": [{"name": "f"}], "thinking": {"type": "adaptive"},
    "messages": [{"role": "user", "content": "a"},
      {"role": "assistant", "content": [{"type": "thinking", "thinking": "b"},
                                        {"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
      {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "c"}]},
      {"role": "system", "content": "d"}, {"role": "user", "content": "e"},
      {"role": "assistant", "content": "f"}, {"role": "user", "content": "g"}]})");
  // Where the text is, and the member that clears it.
  const Json rows = Json::parse(R"([
    ["/messages/1/content/0/thinking", "/context_management/edits/0",
     {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}}],
    ["/messages/2/content/0/content", "/context_management/edits/0",
     {"type": "clear_tool_uses_20250919", "keep": {"type": "tool_uses", "value": 0},
      "trigger": {"type": "input_tokens", "value": 10}}],
    ["/messages/3/content", "/messages/3/clear_at", "next_user_message"],
    ["/messages/0/content", "/messages/5/content", [{"type": "compaction", "content": "h"}]]])");
  for (const Json& row : rows) {
    Json body = history;
    body[Json::json_pointer(row[0].get<std::string>())] = "@";
    EXPECT_EQ(growth({"messages", body}), 20) << row;
    body[Json::json_pointer(row[1].get<std::string>())] = row[2];
    EXPECT_EQ(growth({"messages", body}), 0) << row;
  }
}

TEST_F(Fields, TheModelIsToldWhenAllToolsWereHosted) {
  start();
  for (const char* path : {"/v1/chat/completions", "/v1/responses", "/v1/messages"}) {
    Json body = asking(path);
    const Size plain = prompt_tokens(path, body.dump());
    body["tools"] = Json::parse(R"([{"type": "web_search", "name": "web_search"}])");
    EXPECT_GT(prompt_tokens(path, body.dump()), plain + 30) << path;
  }
}

}  // namespace
}  // namespace kogia::test
