#include <random>

#include "formats.h"

namespace kogia::test {
namespace {

struct ReplyCase {
  std::string format;
  bool thinking;
  std::string reply;
  std::string events;
};

std::string marked_calls(const std::string& calls) {
  return "<｜tool▁calls▁begin｜>" + calls + "<｜tool▁calls▁end｜>";
}

std::string v31_call(const std::string& name, const std::string& arguments) {
  return "<｜tool▁call▁begin｜>" + name + "<｜tool▁sep｜>" + arguments + "<｜tool▁call▁end｜>";
}

std::string r1_call(const std::string& name, const std::string& arguments) {
  return v31_call("function", name + "\n```json\n" + arguments + "\n```");
}

// As the formats themselves write them.
const std::vector<ReplyCase> canonical_replies = {
    {"v4", false, "a <", "C:a <"},
    {"v4", false, "\n😀 深\n\n", "C:\n😀 深\n\n"},
    {"v4", true, "\nhm\n</think>\nyes", "R:\nhm\n|C:\nyes"},
    {"v4", true,
     dsml("hm</think>so\n{B}{I:f}{P:s:true} "
          "\"a\"\\\n<b>😀\n{/P}{P:n:false}12{/P}{/I}{I:g}\n{/I}{/B}"),
     R"(R:hm|C:so
|f({"s": " \"a\"\\\n<b>😀\n", "n": 12})|g({}))"},
    {"v4", false,
     dsml(
         R"({B}{I:g}{P:z:false}{"b": [1.50, null], "a": "é\n"}{/P}{P:y:true}7{/P}{P:x:true}{/P}{/I}{/B})"),
     R"(g({"z": {"b": [1.50, null], "a": "é\n"}, "y": "7", "x": ""}))"},
    {"v41", true,
     spaced_dsml("hm</think>so{B}{I:f}{P:s:true}a\n{/P}{P:n:false}12{/P}{/I}{I:g}\n{/I}{/B}"),
     R"(R:hm|C:so|f({"s": "a\n", "n": 12})|g({}))"},
    {"kimi", true,
     "hm\n</think>so" + kimi_section({"functions.f:0", R"({"s": "}"})", "functions.g:1", "{}"}),
     "R:hm\n|C:so|f({\"s\": \"}\"})|g({})"},
    {"glm", true, "hm</think>so" + glm_call("f", {"s", " 12\n", "n", "12"}) + glm_call("g"),
     R"(R:hm|C:so|f({"s": " 12\n", "n": 12})|g({}))"},
    {"v32", true,
     dsml("hm</think>\n\n<｜DSML｜function_calls>\n{I:f}{P:s:true}a{/P}{/I}</"
          "｜DSML｜function_calls>"),
     R"(R:hm|f({"s": "a"}))"},
    {"v31", false, "so" + marked_calls(v31_call("f", R"({"s":"}\"{"})") + v31_call("g", "{}")),
     R"(C:so|f({"s":"}\"{"})|g({}))"},
    {"qwen", true,
     "<think>\nhm\n</think>\n\nso\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": {\"a\": "
     "1}}}\n</tool_call>\n"
     "<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>",
     R"(R:hm|C:so|f({"s": {"a": 1}})|g({}))"},
    {"llama", false, R"({"name": "f", "parameters": {"n": 1}})", R"(f({"n": 1}))"},
    {"llama", false, R"({"name": "Ann", "parameters": {"n": 1}} {"name": "f"})",
     R"(C:{"name": "Ann", "parameters": {"n": 1}} {"name": "f"})"},
};

const std::vector<ReplyCase> other_replies = {
    {"r1", true,
     "hm\n</think>\n\nso" + marked_calls(r1_call("f", R"({"n": 1})") + "\n" + r1_call("g", "{}")),
     R"(R:hm|C:so|f({"n": 1})|g({}))"},
    {"v4", true, "never closed <", "R:never closed <"},
    {"v4", true, "<think>hm</think></think>Close with </think>.", "R:hm|C:Close with </think>."},
    {"v4", false, dsml("{B}{I:f}{P:s:true}<think></think>{/P}{/I}{/B}"),
     R"(f({"s": "<think></think>"}))"},
    // The schema types a value, and one that is no JSON is a string.
    {"v4", false, dsml("{B}{I:f}{P:s:false}12{/P}{P:n:true}12{/P}{P:x:false}a b{/P}{/I}{/B}"),
     R"(f({"s": "12", "n": 12, "x": "a b"}))"},
    // Calls that come before </think> count only if no answer follows. Otherwise they are thought.
    {"v4", true, dsml("hm{B}{I:g}{/I}{/B}"), "R:hm\n\n|g({})"},
    {"v4", true, dsml("hm{B}{I:g}{/I}{/B}</think>\n"), "R:hm\n\n|g({})"},
    {"v4", true, dsml("hm{B}{I:g}{P:x:true}a{/P}{/I}{/B}no</think>{B}{I:f}{/I}{/B}"),
     "R:hm\n\ng\nx: a\n\nno|f({})"},
    // Tags are missing, or stray.
    {"v4", false, dsml("{B}{I:f}{P:s:true}a\n{P:n:false}1\n{/I}{/B}"), R"(f({"s": "a", "n": 1}))"},
    {"v4", false, dsml("{I:f}{P:s:true}a{/P}{I:g}{/B}"), R"(f({"s": "a"})|g({}))"},
    {"v4", false, dsml("a｜DSML｜b{/P}{P:s:true}c{/P}<｜DSML"), "C:a｜DSML｜b\n\nc"},
    {"v4", false, dsml("{B}{I:f}{P:s:true}a ｜DSML｜ b{/P}{/I}{/B}"),
     R"(f({"s": "a ｜DSML｜ b"}))"},
    {"v4", false, dsml("{B}{I:f}{\"n\":1}\n{/I}{/B}"), R"(f({"n": 1}))"},
    {"v4", false, dsml("so{B}{I:g}{/I}</"), "C:so|g({})"},
    {"v4", false, dsml("{B}{I:g}{/I}{/B}\n</think>\nDone"), "g({})|C:Done"},
    {"r1", false, marked_calls(r1_call("g", "")), "g({})"},
    {"v41", false, dsml("{B}{I:f}{P:s:true}a{/P}{/I}{/B}"), R"(f({"s": "a"}))"},
    {"kimi", false, kimi_section({" functions.g:12 ", "", "f:0", "{}", "g", "{}"}),
     "g({})|f({})|g({})"},
    {"kimi", true, "hm" + kimi_section({"functions.g:0", "{}"}), "R:hm|g({})"},
    {"glm", false, "So: " + glm_call("g") + "\n" + glm_call("f", {"s", glm_call("g")}),
     R"(C:So: |g({})|f({"s": "<tool_call>g</tool_call>"}))"},
    {"glm", false,
     "<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>a\n<arg_key>n<arg_value>1</arg_value>\n</"
     "tool_call>",
     R"(f({"s": "a", "n": 1}))"},
    {"v31", false, marked_calls(v31_call("f", "{\"s\": \"a\nb\"}") + v31_call("g", "")),
     R"(f({"s": "a\nb"})|g({}))"},
    {"qwen", false,
     R"(<tool_call>{"arguments":{"s":"</tool_call>"},"name":"f"}</tool_call><tool_call>{"name":"g"})",
     R"(f({"s": "</tool_call>"})|g({}))"},
    {"qwen", false, R"({"name": "f", "arguments": {"n": 1}})", R"(f({"n": 1}))"},
    {"qwen", false, R"({"a": 1}<tool_call>{"name": "g"}</tool_call>{"b": 2})",
     "C:{\"a\": 1}|g({})|C:\n\n{\"b\": 2}"},
    {"v31", false, marked_calls(v31_call("f", R"({"s": "\bC:\users\\\d\n\u00e9", "t": "\b"})")),
     R"(f({"s": "\\bC:\\users\\\\d\n\u00e9", "t": "\b"}))"},
    {"qwen", false, R"(So: <tool_call> {"name": "g"}</tool_call>)", "C:So: |g({})"},
    {"qwen", false, "So\n<tool_call>\n{\"name\": \"g\"}\n</tool_call>\nDone",
     "C:So|g({})|C:\n\nDone"},
    {"llama", false,
     "\n{\"type\": \"function\", \"name\": \"g\", \"parameters\": {}}; {\n  \"parameters\": "
     "{\"n\": 1},\n  \"name\": \"f\"\n}",
     R"(g({})|f({"n": 1}))"},
    // A call that is unfinished or broken is text, without its markup.
    {"v4", false, dsml("so{B}{I:g}{/I}{I:f}{P:n:false}1{/P}{P:s:true}half a"),
     "C:so|g({})|C:\n\nf\nn: 1\ns: half a"},
    {"v4", false, dsml("{B}{I:f}{P:s:true}a{/P}"), "C:f\ns: a"},
    {"v4", false, dsml("{B}<｜DSML｜invoke name=\"f (\nOr not."), "C:f (\nOr not."},
    {"v4", false, dsml("{B}{I:f}{P:s:true}a {/B} b{/P}{/I}{/B}"), "C:f\ns: a \n\nb"},
    {"v4", false, dsml("{B}{I:f}{P:s:true}a{/P}and{/I}{/B}"), "C:f\ns: a\nand"},
    {"v31", false, marked_calls(v31_call("f", "[1]") + v31_call("g", "{}")), "C:f\n[1]|g({})"},
    {"v31", false, "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f", "C:f"},
    {"v31", false, marked_calls(v31_call("f", R"({"s": "a)")), "C:f\n{\"s\": \"a"},
    {"v31", false, marked_calls(v31_call("f", "{s}")) + "more", "C:f\n{s}\n\nmore"},
    {"v31", false, marked_calls(v31_call("other", "{}")), "C:other\n{}"},
    {"r1", false, marked_calls(r1_call("f", R"("s": {"n": 1})")), "C:f\n\"s\": {\"n\": 1}"},
    {"qwen", false, R"(<tool_call>{"name": "f", "n": 1}</tool_call>)",
     R"(C:{"name": "f", "n": 1})"},
    {"qwen", false, R"(<tool_call>{"name": "f", "arguments": {"s": 'a'}}</tool_call>)",
     R"(C:{"name": "f", "arguments": {"s": 'a'}})"},
    {"qwen", false, R"(So <tool_call>{"name": "f)", "C:So \n\n{\"name\": \"f"},
    {"qwen", false, "<tool_call>\nno call</tool_call>", "C:no call"},
    {"llama", false, R"({"name": "f", "parameters": {"s": "a)",
     R"(C:{"name": "f", "parameters": {"s": "a)"},
    {"glm", false, "<tool_call>f<arg_key>s</arg_key></tool_call>", "C:f\ns: "},
    {"glm", false, "<tool_call>f<arg_value>a</arg_value></tool_call>", "C:fa"},
    {"glm", false, "<tool_call>f<arg_key>s</arg_key><arg_value>a", "C:f\ns: a"},
    {"glm", false, glm_call("other", {"s", "a"}), "C:other\ns: a"},
    {"kimi", false, kimi_section({"functions.other:0", "{}"}), "C:other\n{}"},
    // So is one with a value that a tag within it has cut.
    {"v4", false, dsml("{B}{I:f}{P:s:true}a{/P}{/P}{/I}{/B}"), "C:f\ns: a"},
    {"v4", false, dsml("{B}{I:f}{P:s:true}use {/I}here{/P}{/I}{/B}"), "C:f\ns: use \n\nhere"},
    {"v4", false, dsml("{B}{I:f}{P:s:true}use {P:n:false}1{/P}{/I}{/B}"), "C:f\ns: use \nn: 1"},
    {"v4", false, dsml("{B}{I:f}{\"s\": \"a{/P}b\"}\n{/I}{/B}"), "C:f\n{\"s\": \"a\nb\"}"},
    {"glm", false, glm_call("f", {"s", "a</arg_value>"}), "C:f\ns: a"},
    // Code that is never closed quotes nothing.
    {"v4", false, dsml("```c\na;```{B}{I:g}{/I}{/B}"), "C:```c\na;```|g({})"},
    {"v4", false, dsml("```c\na;\n```{B}{I:g}{/I}{/B}"), "C:```c\na;\n```|g({})"},
    {"qwen", false, "- ```a``` ~~b\n<tool_call>\n{\"name\": \"g\"}</tool_call>\n```",
     "C:- ```a``` ~~b|g({})|C:\n\n```"},
    {"qwen", false, "It`s<tool_call>\n{\"name\": \"g\"}", "C:It`s|g({})"},
};

const std::vector<std::pair<std::string, std::string>> mentions = {
    {"v4", "A call starts with `<｜DSML｜invoke name=\"f\">`. I make none."},
    {"v4", "Write <｜DSML｜tool_calls>, and then <｜DSML｜invoke name=\"f\">"},
    {"v4", "<｜DSML｜tool_calls> is a tag."},
    {"v4", dsml("Like so:\n```xml{B}{I:f}{P:s:true}a{/P}{/I}{/B}\n```")},
    {"v31", "It has <｜tool▁calls▁begin｜> and <｜tool▁sep｜>."},
    {"qwen", "Calls go in <tool_call></tool_call> tags, or \"<tool_call>\"."},
    {"qwen", R"(As in `<tool_call>{"name": "g"}</tool_call>`, or `a`<tool_call>.)"},
    {"qwen", "Use <tool_call>{json}</tool_call>\nor (<tool_call>name</tool_call>)."},
    {"qwen", R"(Use <tool_call> {"name": ...} or <tool_call>{"name": "NAME"}</tool_call>)"},
    {"qwen", "~~~\n<tool_call>\n{\"name\": \"g\"}\n</tool_call>\n~~~"},
    {"qwen", "1. ```\n<tool_call>\n{\"name\": \"g\"}\n</tool_call>\n   ```"},
    {"v31", "Use <｜tool▁call▁begin｜>name<｜tool▁sep｜>arguments<｜tool▁call▁end｜>"},
    {"glm", "Write <tool_call>NAME<arg_key>k</arg_key><arg_value>v</arg_value></tool_call>"},
    {"glm", "As in `" + glm_call("g") + "`, or with <tool_call>NAME"},
    {"glm", "An argument:\n<arg_key>k</arg_key>\n<arg_value>v</arg_value>"},
    {"kimi", "It has <|tool_call_begin|> and <|tool_call_end|>."},
    {"llama", R"(Write {"name": "g", "parameters": {}})"},
    {"llama", R"({"name": "f", "age": 3})"},
    {"qwen", R"({"name": "f"})"},
};

std::vector<ReplyCase> all_replies() {
  std::vector<ReplyCase> all = canonical_replies;
  all.insert(all.end(), other_replies.begin(), other_replies.end());
  for (const auto& [format, text] : mentions) {
    all.push_back({format, false, text, "C:" + text});
    if (format == "v4") all.push_back({format, true, text + "</think>so", "R:" + text + "|C:so"});
  }
  return all;
}

TEST(Reply, IsReadTheSameHoweverItIsTokenized) {
  for (const auto& [format, thinking, reply, events] : all_replies()) {
    const ChatModel& model = chat_model(format);
    const ChatPrompt prompt = model.format.prompt(with_tools(thinking));
    EXPECT_EQ(parse_reply(prompt, model.reply_ids(prompt, reply)).events, events) << reply;
    EXPECT_EQ(parse_reply(prompt, model.spelled(reply)).events, events) << reply;
    for (std::size_t cut = 1; cut < reply.size(); ++cut) {
      if ((reply[cut] & 0xC0) == 0x80) continue;
      Ids ids = model.tokenizer.encode(reply.substr(0, cut));
      for (const TokenId id : model.tokenizer.encode(reply.substr(cut))) ids.push_back(id);
      ASSERT_EQ(parse_reply(prompt, ids).events, events) << cut << ": " << reply;
    }
  }
}

TEST(Reply, LosesNoWordWhateverMarkupSurroundsIt) {
  const std::vector<std::string> common = {"@", "@",  " ", "\n", "`",       "```",
                                           "<", "\"", "{", "}",  "<think>", "</think>"};
  const std::vector<std::string> wrapped = {
      "<tool_call>", "</tool_call>", R"({"name": "f")", R"(, "parameters": {"s": "@"})", "}", ";"};
  const std::map<std::string, std::vector<std::string>> markup = {
      {"v4", {"{B}", "{/B}", "{I:f}", "{I:f}", "{/I}", "{P:s:true}", "{P:n:false}", "{/P}"}},
      {"r1",
       {"<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n", "<｜tool▁call▁end｜>", R"({"s": "@"})"}},
      {"kimi",
       {"<|tool_calls_section_begin|>", "<|tool_calls_section_end|>",
        "<|tool_call_begin|>functions.f:1", "<|tool_call_argument_begin|>", "<|tool_call_end|>",
        R"({"s": "@"})"}},
      {"glm",
       {"<tool_call>f", "<tool_call>", "</tool_call>", "<arg_key>s</arg_key><arg_value>",
        "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}},
      {"qwen", wrapped},
      {"llama", wrapped}};
  std::mt19937 random(1);
  for (const auto& [format, tags] : markup) {
    const ChatModel& model = chat_model(format);
    const std::array prompts = {model.format.prompt(with_tools(false)),
                                model.format.prompt(with_tools(true))};
    for (int round = 0; round < 300; ++round) {
      std::string reply;
      for (int i = random() % 12; i >= 0; --i) {
        const std::vector<std::string>& from = random() % 2 == 0 ? common : tags;
        reply += dsml(from[random() % from.size()]);
      }
      const bool cut_short = round % 4 > 1;
      const ChatPrompt& prompt = prompts[round % 2];
      const std::string events = parse_reply(prompt, model.spelled(reply), cut_short).events;
      ASSERT_EQ(parse_reply(prompt, model.tokenizer.encode_plain(reply), cut_short).events, events)
          << reply;
      ASSERT_EQ(std::ranges::count(events, '@'), std::ranges::count(reply, '@')) << reply;
    }
  }
}

TEST(Reply, LeaksNoMarkupWhereverItIsCutShort) {
  for (const auto& [format, thinking, reply, events] : canonical_replies) {
    const ChatModel& model = chat_model(format);
    const ChatPrompt prompt = model.format.prompt(with_tools(thinking));
    const std::vector<ToolCall> calls =
        parse_reply(prompt, model.spelled(reply)).message.tool_calls;
    for (Ids ids = model.spelled(reply); !ids.empty(); ids.pop_back()) {
      const Parsed cut = parse_reply(prompt, ids, true);
      for (const char* markup : {"｜", "<thi", "</th", "<too", "<|to", "<arg", "</ar", "�"}) {
        ASSERT_THAT(cut.events, testing::Not(testing::HasSubstr(markup)));
      }
      for (std::size_t i = 0; i < cut.message.tool_calls.size(); ++i) {
        ASSERT_EQ(cut.message.tool_calls[i].arguments, calls.at(i).arguments);
      }
    }
  }
  const ChatModel& v4 = chat_model("v4");
  EXPECT_EQ(parse_reply(v4.format.prompt(with_tools()), v4.spelled("a <"), true).events, "C:a <");
}

TEST(Reply, ThatOnlyLooksLikeACallIsNeitherHeldBackNorLost) {
  const ChatModel& llama = chat_model("llama");
  const ChatPrompt prompt = llama.format.prompt(with_tools());
  const std::string answer = R"({"name": "Alice", "friend": {"name": "Bo"}, "age)";
  for (std::string part = answer; !part.empty(); part.pop_back()) {
    EXPECT_EQ(parse_reply(prompt, llama.spelled(part), true).events, "C:" + part);
  }
  ReplyParser parser(prompt);
  for (const TokenId id : llama.spelled(answer)) parser.push(id);
  EXPECT_EQ(parser.message().content, answer);
}

TEST(Reply, ThatIsSentBackExtendsItsPrompt) {
  for (const auto& [format, thinking, reply, events] : canonical_replies) {
    const ChatModel& model = chat_model(format);
    Conversation conversation = with_tools(thinking);
    const ChatPrompt prompt = model.format.prompt(conversation);
    Ids written = model.reply_ids(prompt, reply);
    conversation.messages.push_back(parse_reply(prompt, written).message);
    const bool calls = !conversation.messages.back().tool_calls.empty();
    if (format == "glm" && calls) written.back() = prompt.end_ids.at(1);
    conversation.messages.push_back(
        {.role = calls ? ChatRole::tool : ChatRole::user, .content = "ok"});
    Ids cached = prompt.ids;
    cached.insert(cached.end(), written.begin(), written.end());
    ASSERT_THAT(model.text(conversation), testing::StartsWith(model.tokenizer.decode(cached)));
    // After a newline, the prompt's last token may merge with the reply's first.
    if (model.tokenizer.is_control(prompt.ids.back())) {
      const Ids next = model.format.prompt(conversation).ids;
      EXPECT_TRUE(std::equal(cached.begin(), cached.end(), next.begin())) << reply;
    }
  }
}

TEST(Reply, HoldsACallBackAndGivesItsWordsIfItIsCutShort) {
  for (const auto& [format, start] : std::map<std::string, std::string>{
           {"v4", dsml("{B}{I:f}{P:s:true}so far")},
           {"v31", R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"s": "so far)"},
           {"qwen", R"(<tool_call>{"name": "f", "arguments": {"s": "so far)"}}) {
    ReplyParser parser(chat_model(format).format.prompt(with_tools()), {"so"});
    for (const TokenId id : chat_model(format).spelled(start))
      ASSERT_THAT(parser.push(id), testing::IsEmpty());
    parser.finish(true);
    EXPECT_THAT(parser.message().content, testing::EndsWith("so far"));
    EXPECT_THAT(parser.message().tool_calls, testing::IsEmpty());
  }
}

TEST(Reply, TypesADsmlValueByTheWholeSchema) {
  const ChatModel& v4 = chat_model("v4");
  for (const auto& [schema, parameter, value] : std::vector<std::array<std::string, 3>>{
           {R"({"anyOf": [{"type": "string"}, {"type": "null"}]})", "{P:a:false}2", R"("2")"},
           {R"({"type": ["string", "null"]})", "{P:a:false}2", R"("2")"},
           {R"({"type": ["string", "null"]})", "{P:a:false}null", "null"},
           {R"({"type": ["string", "null"]})", "{P:a:true}null", R"("null")"},
           {R"({"enum": ["1", "2"]})", "{P:a:false}2", R"("2")"},
           {R"({"$ref": "#/$defs/Text"})", "{P:a:false}[2]", R"("[2]")"},
           {R"({"oneOf": [{"type": "integer"}, {"type": "null"}]})", "{P:a:true}2", "2"},
           {R"({"type": ["string", "integer"]})", "{P:a:true}2", R"("2")"},
           {R"({"type": ["string", "integer"]})", "{P:a:false}2", "2"}}) {
    Conversation conversation = with_tools();
    conversation.tools[0].parameters =
        R"({"$defs": {"Text": {"type": "string"}}, "properties": {"a": )" + schema + "}}";
    const Ids reply = v4.spelled(dsml("{B}{I:f}" + parameter + "{/P}{/I}{/B}"));
    EXPECT_EQ(parse_reply(v4.format.prompt(conversation), reply).events,
              "f({\"a\": " + value + "})")
        << schema;
  }
}

TEST(Reply, TypesAValueWithoutAMarkByItsSchemaAlone) {
  const ChatModel& glm = chat_model("glm");
  const auto events = [&](const std::string& schema, const std::string& text, bool strict) {
    Conversation conversation = with_tools();
    conversation.tools[0].parameters = R"({"properties": {"a": )" + schema + R"(, "b": {}}})";
    conversation.tools[0].strict = strict;
    return parse_reply(glm.format.prompt(conversation),
                       glm.spelled(glm_call("f", {"a", text, "b", "1"})))
        .events;
  };
  for (const auto& [schema, text, value] : std::vector<std::array<std::string, 3>>{
           {R"({"type": "string"})", "2", R"("2")"},
           {R"({"type": "string"})", "null", R"("null")"},
           {R"({"type": "string"})", R"("a")", R"("\"a\"")"},
           {R"({"type": "string"})", R"({"a":1})", R"("{\"a\":1}")"},
           {R"({"type": ["string", "null"]})", "null", "null"},
           {R"({"type": ["string", "integer"]})", "2", "2"},
           {R"({"type": ["string", "integer"]})", "true", R"("true")"},
           {R"({"type": "array"})", "[1,2]", "[1, 2]"},
           {"{}", "false", "false"},
           {"{}", "007", R"("007")"}}) {
    for (const bool strict : {false, true})
      EXPECT_EQ(events(schema, text, strict), "f({\"a\": " + value + ", \"b\": 1})") << schema;
  }
  // Only the string fits.
  EXPECT_EQ(events(R"({"enum": ["1", 12]})", "1", true), R"(f({"a": "1", "b": 1}))");
  EXPECT_EQ(events(R"({"type": ["string", "integer"]})", "1.5", true),
            R"(f({"a": "1.5", "b": 1}))");
}

TEST(Reply, InJsonHasNoCallInItsStrings) {
  Conversation conversation = with_tools();
  conversation.response_format = ResponseFormat::json_object;
  const ChatModel& qwen = chat_model("qwen");
  const std::string answer = R"({"a": "x<tool_call>y"})";
  EXPECT_EQ(parse_reply(qwen.format.prompt(conversation), qwen.spelled(answer)).events,
            "C:" + answer);
}

TEST(Reply, StopsOnlyInItsContentAndCountsItsReasoning) {
  const ChatModel& v4 = chat_model("v4");
  ReplyParser parser(v4.format.prompt(with_tools(true)), {"three", "END"});
  for (const TokenId id : v4.spelled(
           dsml("END</think>EN{B}{I:f}{P:s:true}END{/P}{/I}{/B}D two END three{B}{I:g}{/I}")))
    parser.push(id);
  parser.finish(false);
  EXPECT_EQ(parser.stopped_at(), "END");
  EXPECT_EQ(parser.reasoning_tokens(), 11);
  EXPECT_EQ(parser.message().reasoning, "END");
  EXPECT_EQ(parser.message().content, "EN\n\nD two ");
  ASSERT_EQ(parser.message().tool_calls.size(), 1);
  EXPECT_EQ(parser.message().tool_calls[0].arguments, R"({"s": "END"})");
}

TEST(Reply, HasNoTagWhereTheModelClosesAThoughtThatItsBudgetEnded) {
  const ChatModel& v4 = chat_model("v4");
  const auto events = [&](Size budget, const std::string& answer) {
    Conversation conversation = with_tools(true);
    conversation.thinking_budget = budget;
    return parse_reply(v4.format.prompt(conversation), v4.spelled("hm</think>" + answer)).events;
  };
  EXPECT_EQ(events(10, "a <b.</think>So</think>"), "R:hm|C:a <b.\n\nSo</think>");
  EXPECT_EQ(events(11, "a</think>b"), "R:hm|C:a</think>b");
  EXPECT_EQ(events(10, "`</think>` </"), "R:hm|C:`</think>` </");
  EXPECT_EQ(events(10, dsml("{B}{I:f}{P:s:true}</think>{/P}{/I}{/B}")),
            R"(R:hm|f({"s": "</think>"}))");
}

TEST(Reply, HasOnlyTheCallsThatWereAllowed) {
  const ChatModel& v4 = chat_model("v4");
  const Ids reply = v4.spelled(dsml("so{B}{I:f}{/I}{I:g}{/I}{/B}"));
  const auto events = [&](const Conversation& conversation) {
    return parse_reply(v4.format.prompt(conversation), reply).events;
  };
  Conversation conversation = with_tools();
  conversation.allowed_tools = {"g"};
  EXPECT_EQ(events(conversation), "C:so\n\nf|g({})");
  conversation = with_tools();
  conversation.tools[0] = {
      .name = "f", .parameters = R"({"properties": {"n": {}}, "required": ["n"]})", .strict = true};
  EXPECT_EQ(events(conversation), "C:so\n\nf|g({})");
  conversation = with_tools();
  conversation.parallel_calls = false;
  EXPECT_EQ(events(conversation), "C:so|f({})|C:\n\ng");
  conversation.tool_choice = ToolChoice::none;
  EXPECT_EQ(events(conversation), "C:so\n\nf\n\ng");
}

}  // namespace
}  // namespace kogia::test
