// For tools/compare_templates.py. Reads lines of {"source", "variables"}, and answers each with a
// line of {"text"} or {"error"}.
#include <iostream>
#include <nlohmann/json.hpp>

#include "text/jinja/template.h"

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    const auto request = nlohmann::ordered_json::parse(line);
    nlohmann::ordered_json answer;
    try {
      const kogia::jinja::Template chat(request.at("source").get<std::string>(), "template");
      std::string text;
      for (const auto& piece : chat.render({}, request.at("variables"))) text += piece.text;
      answer["text"] = text;
    } catch (const std::runtime_error& error) {
      answer["error"] = error.what();
    }
    std::cout << answer.dump() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
