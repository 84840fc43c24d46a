// What the chat page is given to show. tests/pages has the page itself.

#include "client.h"

namespace kogia::test {
namespace {

class Markdown : public ServerFixture {
 protected:
  void SetUp() override { start(); }

  std::string rendered(const std::string& text) {
    const Json answer = post("/markdown", {{"text", text}}).json();
    return answer.contains("html") ? answer["html"] : answer["error"]["message"];
  }
};

TEST_F(Markdown, TagsStayTextAndNothingIsFetched) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"**a** ~b~ <i x='y'>", "<p><strong>a</strong> ~b~ &lt;i x='y'&gt;</p>\n"},
      {"<script>\na\n</script>", "<pre><code>&lt;script&gt;\na\n&lt;/script&gt;\n</code></pre>\n"},
      {"![<b>](https://a.example/b)", "<p><a href=\"https://a.example/b\">&lt;b&gt;</a></p>\n"},
      {"[a](javascript:b)", "<p><a href=\"\">a</a></p>\n"},
      {"```c\"\n<a", "<pre><code class=\"language-c&quot;\">&lt;a\n</code></pre>\n"},
      {"", ""}};
  for (const auto& [text, html] : cases) EXPECT_EQ(rendered(text), html);
  EXPECT_THAT(rendered("a|b\n-|-\n<br>|c"), testing::HasSubstr("<td>&lt;br&gt;</td>"));
}

TEST_F(Markdown, WhatWouldTakeTooMuchIsRefused) {
  EXPECT_EQ(rendered(std::string(256'001, 'a')), "text has over 256000 bytes");
  // Each short row is filled up with empty cells.
  std::string names;
  std::string rule;
  std::string rows;
  for (int i = 0; i < 20'000; ++i) {
    names += "a|";
    rule += "-|";
    rows += "a\n";
  }
  EXPECT_THAT(
      rendered(names + '\n' + rule + '\n' + rows),
      testing::AnyOf("text takes too much work to render",
                     testing::SizeIs(testing::Lt(20'000'000U))));  // later cmarks stop early
  EXPECT_EQ(rendered("~~a~~"), "<p><del>a</del></p>\n");
}

}  // namespace
}  // namespace kogia::test
