#include "grammar/grammar.h"

#include <nlohmann/json.hpp>

#include "replies.h"
#include "support/support.h"
#include "text/utf8.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

void expect_language(const Grammar& grammar, Rule rule, const std::vector<std::string>& inside,
                     const std::vector<std::string>& outside) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    for (const std::string& text : inside) EXPECT_TRUE(admits(grammar, rule, text, seed)) << text;
    for (const std::string& text : outside) EXPECT_FALSE(admits(grammar, rule, text, seed)) << text;
  }
}

TEST(Grammar, CombinesRules) {
  Grammar g(small_index());
  const Rule a = g.literal("a");
  expect_language(g, g.sequence({g.repeat(g.choice({a, g.literal("ab")}), 2, 3), g.optional(a)}),
                  {"aa", "abab", "aaaa", "aababa"}, {"", "a", "ab", "aaaaa", "aaaab"});
  expect_language(g, g.repeat(g.optional(a), 2, 3), {"", "a", "aaa"}, {"aaaa"});
  expect_language(g, g.repeat(g.repeat(a)), {"", "aaaaa"}, {"b"});
  expect_language(g, g.choice({g.choice({}), g.repeat(a, 2, 1), g.repeat(a, 0, 0)}), {""}, {"a"});
}

TEST(Grammar, EndsFreeTextAtControlTokensAndNotAtTheirSpelling) {
  Grammar g(small_index());
  const Rule raw = g.sequence({g.text(), g.literal("</"), g.token(markup_id), g.literal(">")});
  expect_language(g, g.sequence({g.text(), g.token(think_id), raw}),
                  {"\1</\2>", "</think>\n\"中\1</b></>.</\2>"},
                  {"</\2>", "\2\1</\2>", "\1\1</\2>", "\1a\2>", "\xE4\xB8\1</\2>", "\1</\2"});
  EXPECT_THAT(error_of([&] { g.token('a'); }), HasSubstr("not a control token"));
}

TEST(Grammar, AllowsOnlyTheEndAfterAWholeReply) {
  Grammar g(small_index());
  const auto constraint = g.constraint(g.json_object());
  EXPECT_THAT(error_of([&] { constraint->accept(end_id); }), HasSubstr("cannot come here"));
  constraint->accept('{');
  EXPECT_FALSE((*constraint->allowed())[end_id]);
  constraint->accept('}');
  EXPECT_TRUE((*constraint->allowed())[end_id]);
  EXPECT_EQ(std::ranges::count(*constraint->allowed(), true), 1);
}

TEST(Grammar, JsonIsWellFormedAndItsSpaceIsBounded) {
  Grammar g(small_index());
  expect_language(
      g, g.json_value(),
      {R"("\ud83d\uDE00\u00e9\/")", "-0.0E+10", "[ ]", "[\n" + std::string(40, ' ') + "1]"},
      {R"("\ud83d")", R"("\ude00")", R"("\x")", "\"\n\"", "\"\xED\xA0\x80\"", "\"\xC0\x80\"",
       "\"\xF4\x90\x80\x80\"", "01", "1.", "1e999", std::string(25, '1'), "[1,]", "{1:1}", " 1",
       "1\n", "[\n\n]", "[  ]", "[\n" + std::string(41, ' ') + "1]"});
}

TEST(Grammar, RangesOfCharactersEndWhereTheyShould) {
  const std::vector<char32_t> edges{0x7F,   0x80,   0x7FF,  0x800,   0xFFF,   0x1041,
                                    0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x4103F, 0x10FFFE};
  for (const char32_t first : edges) {
    for (const char32_t last : edges) {
      if (first > last) continue;
      std::string pattern = "^[";
      append_character(pattern, first);
      append_character(pattern += '-', last);
      Grammar g(small_index());
      const Rule rule = g.json({{"pattern", pattern + "]$"}});
      for (const char32_t code :
           {first - 1U, first + 0U, (first + last) / 2U, last + 0U, last + 1U}) {
        if (code >= 0xD800 && code <= 0xDFFF) continue;
        std::string text = "\"";
        append_character(text, code);
        EXPECT_EQ(admits(g, rule, text + '"'), code >= first && code <= last) << pattern << text;
      }
    }
  }
}

TEST(Grammar, ListsPropertiesWithRawStrings) {
  Grammar g(small_index());
  const auto lists = g.properties(nlohmann::ordered_json::parse(R"({
    "$ref": "#/$defs/call", "$defs": {"mode": {"enum": ["a\"b", 1]}, "call": {"properties": {
      "path": {"type": "string", "nullable": true}, "mode": {"$ref": "#/$defs/mode"},
      "list": {"type": "array"}}, "required": ["mode"]}}})"));
  ASSERT_EQ(lists.size(), 1);
  const std::vector<PropertyRules>& list = lists[0];
  ASSERT_EQ(list.size(), 3);
  EXPECT_EQ(list[0].name + list[1].name + list[2].name, "pathmodelist");
  EXPECT_TRUE(!list[0].required && list[1].required);
  expect_language(g, list[0].string, {"", "a\n\"\\"}, {"\xFF"});
  expect_language(g, list[0].other, {"null"}, {"\"a\""});
  expect_language(g, list[1].string, {"a\"b"}, {"1", "a"});
  expect_language(g, list[1].other, {"1"}, {R"("a\"b")"});
  expect_language(g, g.choice({list[2].string, list[2].other}), {"[\"a\"]"}, {"", "a"});
}

TEST(Grammar, AvoidsBytesThatHaveNoToken) {
  const std::vector<std::string> tokens{"a", "b", "bc"};
  Grammar g(std::make_shared<const TokenIndex>(tokens, std::vector{3}));
  const auto constraint = g.constraint(g.choice({g.literal("ac"), g.literal("b")}));
  EXPECT_EQ(*constraint->allowed(), (std::vector{false, true, false, false}));
}

TEST(Grammar, KeepsSpecialAndControlTokensOutOfText) {
  const Tokenizer tokenizer(data_path("tokenizers/tokenizer.json"));
  const TokenId control = tokenizer.encode("a")[0];
  const TokenId end = tokenizer.encode("</s>")[0];
  Grammar g(index_tokens(tokenizer, std::vector{control}, std::vector{end}));
  const auto constraint = g.constraint(g.sequence({g.text(), g.literal(".")}));
  const std::vector<bool>& mask = *constraint->allowed();
  EXPECT_TRUE(mask[tokenizer.encode("b")[0]]);
  EXPECT_FALSE(mask[control] || mask[end] || mask[tokenizer.encode("<s>")[0]]);
}

}  // namespace
}  // namespace kogia::test
