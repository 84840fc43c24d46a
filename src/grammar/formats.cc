#include "grammar/formats.h"

#include <fmt/format.h>

#include <map>

namespace kogia::grammar {
namespace {

std::string date_pattern() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
                          "(0[13578]|1[02])-31)";
  return "(" + year + "-" + day + R"(|(\d\d)" + by_four + "|" + by_four + "00)-02-29)";
}

// Eight groups, or seven at most around "::".
std::string ipv6_pattern() {
  const auto groups = [](int least, int most) {
    return fmt::format("{0}(:{0}){{{1},{2}}}", "[0-9a-fA-F]{1,4}", least - 1, most - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += fmt::format("|{}::({})?", before > 0 ? groups(before, before) : "",
                           before < 7 ? groups(1, 7 - before) : "");
  }
  return pattern;
}

std::map<std::string_view, std::string> format_patterns() {
  const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string host = label + R"((\.)" + label + ")*";
  const std::string word = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string uri_text = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*)";
  return {
      {"date", date_pattern()},
      {"time", time},
      {"date-time", date_pattern() + "T" + time},
      {"duration",
       R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + hours + ")?|" + hours + R"(|\d+W))"},
      {"email", word + R"((\.)" + word + R"()*@[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*)"},
      {"hostname", host},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"ipv6", ipv6_pattern()},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
      {"uri", "[a-zA-Z][a-zA-Z0-9+.-]*:" + uri_text + "(#" + uri_text + ")?"},
  };
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  static const auto patterns = format_patterns();
  const auto known = patterns.find(format);
  if (known == patterns.end()) return std::nullopt;
  return "^(" + known->second + ")$";
}

}  // namespace kogia::grammar
