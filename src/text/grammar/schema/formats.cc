#include "text/grammar/schema/formats.h"

#include <fmt/format.h>

#include <cmath>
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

// The host is a name or IPv4. `more` adds to the characters of the later parts. Path and query
// share one loop, since pydantic's maxLength of 2,083 multiplies the states.
std::string uri_pattern(std::string_view more, bool may_be_relative) {
  const std::string plain = fmt::format(R"(\w.~!$&'()*+,;=@{})", more);
  const std::string text = fmt::format("([{}:/?-]|%[0-9a-fA-F]{{2}})*", plain);
  const std::string scheme = "[a-zA-Z][a-zA-Z0-9+.-]*:";
  const std::string authority = R"(//([\w.~:-]*@)?[\w.~-]*(:\d*)?)";
  std::string start =
      fmt::format("{}(({}[/?]|/?[{}:?-]){}|{}|/?)", scheme, authority, plain, text, authority);
  if (may_be_relative) {
    start +=
        fmt::format("|(({0}|[{1}-]+)[/?]|/[{1}:?-]|\\?){2}|{0}|[{1}-]*|/", authority, plain, text);
  }
  return fmt::format("({})(#{})?", start, text);
}

std::string uuid_pattern(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                     variant);
}

std::map<std::string, std::string> format_patterns() {
  const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string host = label + R"((\.)" + label + ")*";
  const std::string word = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string email = word + R"((\.)" + word + R"()*@[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*)";
  const std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string base64 = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?";
  const char* const international = R"(\u00a0-\ud7ff)";
  return {
      {"date", date_pattern()},
      {"time", time},
      {"date-time", date_pattern() + "T" + time},
      {"duration",
       R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + hours + ")?|" + hours + R"(|\d+W))"},
      {"email", email},
      {"idn-email", email},
      {"hostname", host},
      {"idn-hostname", host},
      {"ipv4", ipv4},
      {"ipv6", ipv6_pattern()},
      {"ipvanyaddress", ipv4 + "|" + ipv6_pattern()},
      {"uuid", uuid_pattern("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"uri", uri_pattern("", false)},
      {"url", uri_pattern("", false)},
      {"uri-reference", uri_pattern("", true)},
      {"iri", uri_pattern(international, false)},
      {"iri-reference", uri_pattern(international, true)},
      {"json-pointer", pointer},
      {"relative-json-pointer", R"((0|[1-9]\d*)(#|)" + pointer + ")"},
      {"base64", base64},
      {"byte", base64},
  };
}

std::map<std::string, Format, std::less<>> known_formats() {
  std::map<std::string, Format, std::less<>> formats;
  std::map<std::string, std::string> patterns = format_patterns();
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    patterns["uuid" + version] = uuid_pattern(version, "[89abAB]");
  for (const auto& [name, pattern] : patterns) formats[name].pattern = "^(" + pattern + ")$";
  formats["hostname"].longest = formats["idn-hostname"].longest = 253;
  for (const char* name : {"binary", "password", "path", "file-path", "directory-path"})
    formats[name] = {};
  for (const int bits : {8, 16, 32, 64}) {
    const long double half = std::ldexp(1.0L, bits - 1);
    const std::string name = fmt::format("int{}", bits);
    formats[name].numbers = {.low = {-half}, .high = {half, true}};
    formats["u" + name].numbers = {.low = {0}, .high = {2 * half, true}};
    formats[name].pattern = R"(^-?\d+$)";  // Google's APIs write them as strings too
    formats["u" + name].pattern = R"(^\d+$)";
  }
  return formats;
}

}  // namespace

const Format* format_named(std::string_view name) {
  static const auto formats = known_formats();
  const auto known = formats.find(name);
  return known == formats.end() ? nullptr : &known->second;
}

}  // namespace kogia::grammar
