#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/fs/files.h"
#include "languages.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;
using Texts = std::vector<std::string>;
using Reader = Rule (Grammar::*)(std::string_view, Spelling);

// Both raw and within a JSON string.
void expect_texts(Reader read, const std::string& definition, Texts inside, Texts outside) {
  SCOPED_TRACE(definition);
  Grammar g(small_index());
  expect_language(g, (g.*read)(definition, Spelling::raw), inside, outside);
  for (Texts* texts : {&inside, &outside}) {
    for (std::string& text : *texts) text = nlohmann::json{{"input", text}}.dump();
  }
  expect_language(g, g.json_object("input", (g.*read)(definition, Spelling::json)), inside,
                  outside);
}

std::string text_refusal(Reader read, const std::string& definition) {
  Grammar g(small_index());
  return error_of([&] { (g.*read)(definition, Spelling::raw); });
}

TEST(Regex, MatchesTheWholeTextAsRustDoes) {
  expect_texts(&Grammar::regex, "[0-9]+|a", {"12", "a"}, {"", "1a", "a1", "1\n"});
  expect_texts(&Grammar::regex, R"(^(?P<word>\w+) \W.\z)", {"é中 -\r", "a \"\\"},
               {"a é.", "a -\n"});
  expect_texts(&Grammar::regex, R"((?i:é[^k])x(?s).)", {"Éax\n"}, {"éKx.", "éaX."});
  expect_texts(&Grammar::regex, R"([]\p{Lu}]\PL\x{1F600}(?!a)[ab])", {"]1😀b", "É 😀b"},
               {"é1😀b", "A中😀b", "A1😀a"});
  for (const auto& [pattern, fault] :
       std::vector<std::array<const char*, 2>>{{"a)|(b", "malformed"},
                                               {R"(\bx)", R"(\b)"},
                                               {"(?<=a)b", "lookbehind"},
                                               {"(?m)^a", "flags"},
                                               {"[[:alpha:]]", "within a class"},
                                               {R"(\p{Han})", "Han"},
                                               {"a^b", "no text"}}) {
    EXPECT_THAT(text_refusal(&Grammar::regex, pattern), HasSubstr(fault));
  }
}

TEST(Lark, HoldsAPatchToItsForm) {
  const std::string edits = read_file(data_path("edits.lark"), 1 << 20);
  std::string saved_on_windows = "\uFEFF";
  for (const char byte : edits) saved_on_windows += byte == '\n' ? "\r\n" : std::string(1, byte);
  for (const std::string& definition : {edits, saved_on_windows}) {
    expect_texts(&Grammar::lark, definition,
                 {"=== Edits\n=== Create a \"b\"\n+\n+\tx\\ 中\r\n=== Done",
                  "=== Edits\n=== Remove a\n=== Change b\n@\n-1\n 2\n@ f\n=== Done\n"},
                 {"=== Edits\n=== Done", "=== Edits\n=== Create a\nx\n=== Done",
                  "=== Edits\n=== Remove a\n", "=== Edits\n=== Remove \n=== Done"});
  }
}

TEST(Lark, ReadsEachOperator) {
  const Reader lark = &Grammar::lark;
  expect_texts(lark, R"(start: "a"~2 "b"~1..2 "c"{,1} ["d"] "e"{2,} # no more)",
               {"aabee", "aabbcdeee"}, {"abee", "aabbbee", "aabccee", "aabe"});
  expect_texts(lark, "!start.2: \"if\"i my-digit /x.\\//is\nmy-digit: \"0\"..\"7\"", {"iF7X\n/"},
               {"if8x./"});
  expect_texts(lark, "start: (\n\"\\x41\\n\\\"\" // one\n| \"\\u00e9\" |\n)", {"A\n\"", "é", ""},
               {"A"});
  expect_texts(lark, R"(start: PAIR+ S
    PAIR: LETTER INT
    %import common (LETTER, INT, WS)
    %import common.ESCAPED_STRING -> S
    %ignore WS
    %ignore /#.*\n/)",
               {" a12\n#x\nb3 \"\\\"\" "}, {"a 1\"\"", "a1 2\"\"", "a1\"\"\""});
}

TEST(Lark, FollowsLeftRecursion) {
  expect_texts(&Grammar::lark, R"~(start: sum
    sum: sum "+" product | product
    product: product "*" factor | factor
    factor: "(" sum ")" | "1" | call
    call: product "!")~",
               {"1", "1+1*1+1", "(1+1)*1!!*1"}, {"", "1+", "+1", "(1", "!", "1+!"});
  expect_texts(&Grammar::lark, R"(start: | start "a")", {"", "aaa"}, {"b"});
  expect_texts(&Grammar::lark, R"(start: (start "a")* "b")", {"b", "babab"}, {"", "ab", "ba"});
}

TEST(Lark, NamesWhatItRefuses) {
  std::string chain = "start: r0\n";
  for (int at = 0; at < 300; ++at) chain += fmt::format("r{}: r{}\n", at, at + 1);
  for (const auto& [definition, fault] : std::vector<std::array<std::string, 2>>{
           {"a: \"a\"", "`start` is not defined"},
           {"start: B", "`B` is not defined"},
           {"start: \"a\"\nstart: \"b\"", "line 2: `start` is defined twice"},
           {"start: A\nA: start", "cannot use the rule"},
           {"start: A\nA.2: \"a\"", "priority"},
           {"list{x}: x", "templates"},
           {"%declare A", "%declare"},
           {"start: %json {}", "%json"},
           {"start[lazy]: \"a\"", "[lazy]"},
           {"%import other.A", "only from `common`"},
           {"%import common.NONE", "`NONE`"},
           {"start: /a.*?b/", "lazy"},
           {"start: /a(?=b)/", "lookahead"},
           {"start: /a/x", "flags"},
           {"start: \"a", "`\"a`"},
           {"start: (\"a\"", "too soon"},
           {"start: \"a\" start", "no text"},
           {"start: \"a\"? start \"b\" | \"c\"", "begins with itself"},
           {"start: " + std::string(40, '('), "nested"},
           {chain, "over 200 rules"},
           {std::string(300'000, ' '), "longer than"}}) {
    EXPECT_THAT(text_refusal(&Grammar::lark, definition), HasSubstr(fault));
  }
}

}  // namespace
}  // namespace kogia::test
