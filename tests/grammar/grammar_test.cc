#include "text/grammar/grammar.h"

#include <nlohmann/json.hpp>

#include "kogia/schema.h"
#include "languages.h"
#include "text/utf8.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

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
      {R"("\ud83d\uDE00\u00e9\/")", "-0.0E+10", "1e-300", "1e199", std::string(78, '1'), "[ ]",
       "[\n" + std::string(40, ' ') + "1]"},
      {R"("\ud83d")", R"("\ude00")", R"("\x")", "\"\n\"", "\"\xED\xA0\x80\"", "\"\xC0\x80\"",
       "\"\xF4\x90\x80\x80\"", "01", "1.", "1e200", std::string(101, '1'), "[1,]", "{1:1}", " 1",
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

TEST(Grammar, WritesArgumentsWithRawNamesAndStrings) {
  Grammar g(small_index());
  const ArgumentSyntax syntax{
      "=:;", g.literal(";"), [&](Rule name, Rule string, Rule other) {
        return g.sequence({name, g.choice({g.sequence({g.literal("="), string, g.token(markup_id)}),
                                           g.sequence({g.literal(":"), other})})});
      }};
  const auto arguments = [&](const char* schema) {
    return g.arguments(nlohmann::ordered_json::parse(schema), syntax);
  };
  expect_language(
      g, arguments(R"({
    "$ref": "#/$defs/call", "$defs": {"mode": {"enum": ["a\"b", 1]}, "call": {"properties": {
      "path": {"type": "string", "nullable": true}, "mode": {"$ref": "#/$defs/mode"},
      "list": {"type": "array"}}, "required": ["mode"]}}})"),
      {"mode:1", "path=a\n\"\\\2;mode=a\"b\2", "path:null;mode:1;list:[\"a\"]"},
      {"", "mode=1\2", R"(mode:"a\"b")", "path:\"a\";mode:1", "mode:1;list=\2", "mode:1;x:1"});
  expect_language(
      g,
      arguments(
          R"({"properties": {"a": {"const": 1}}, "maxProperties": 2, "additionalProperties": {"type": "null"}})"),
      {"", "a:1;ab:null", "b:null;c:null"}, {"a:null", "b:1", ":null", "a:1;b:null;c:null"});
  expect_language(
      g,
      arguments(
          R"({"patternProperties": {"^x": {"const": 1}}, "minProperties": 1, "additionalProperties": false})"),
      {"x:1", "xa:1;xb:1"}, {"", "y:1", "x:2", "x=:1"});
  EXPECT_THAT(error_of([&] { arguments(R"({"required": ["a=b"]})"); }),
              HasSubstr("the name \"a=b\""));
}

TEST(Grammar, KeepsMarkersOutOfAValue) {
  Grammar g(small_index());
  const Rule close = g.literal("</>");
  const Rule loose = g.without(g.regex("(?s).*!", Spelling::raw), {"</>", "<ab"});
  expect_language(g, g.sequence({loose, close, g.text()}), {"!</>", "<</<a!</></><ab"},
                  {"a</>!</>", "<<abc!</>", "</>"});
  expect_language(g, g.sequence({g.without(g.text(), {"</>"}), close}), {"<ab.</</>"},
                  {"</></>", "a.</></>"});
  EXPECT_THAT(error_of([&] { admits(g, g.without(close, {"</>"}), "</"); }), HasSubstr("markup"));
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

TEST(SchemaCompiler, HoldsPlainTextToASchemaAndThenEndsIt) {
  const Tokenizer tokenizer(data_path("tokenizers/tokenizer.json"));
  const TokenId special = tokenizer.encode("<s>")[0];
  const TokenId end = tokenizer.encode("</s>")[0];
  const SchemaCompiler compiler(tokenizer, {end});
  const auto constraint = compiler.constraint(R"({"type": "string"})");
  EXPECT_FALSE(constraint->allowed()->at(tokenizer.encode("1")[0]));
  for (const TokenId id : tokenizer.encode("\"a b\"")) {
    const std::vector<bool>& mask = *constraint->allowed();
    ASSERT_TRUE(mask[id]);
    EXPECT_FALSE(mask[special] || mask[end]);
    constraint->accept(id);
  }
  EXPECT_TRUE(constraint->allowed()->at(end));
  EXPECT_EQ(std::ranges::count(*constraint->allowed(), true), 1);

  EXPECT_THAT(error_of([&] { return compiler.constraint("{"); }), HasSubstr("the schema"));
  EXPECT_THAT(error_of([&] { return SchemaCompiler(tokenizer, {}).constraint("{}"); }),
              HasSubstr("no end-of-text token"));
}

}  // namespace
}  // namespace kogia::test
