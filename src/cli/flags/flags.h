#pragma once

// Flags and their values, over CLI11. That is slow to compile, so only flags.cc includes it.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace kogia::cli {

constexpr Size most_tokens = 1'000'000'000;

// The numbers that a flag accepts.
template <class Number>
struct Range {
  Number least;
  Number most;
};

// Any other text is a UsageError. For int, Size, std::uint64_t and double.
template <class Number>
Number parse_number(std::string_view flag, const std::string& text, Range<Number> range);

// Gets a value as it was typed.
using Take = std::function<void(const std::string&)>;

Take into(auto& target) {
  return [&target](const std::string& text) { target = text; };
}

Take onto(auto& list) {
  return [&list](const std::string& text) { list.emplace_back(text); };
}

// A flag that has been declared, or with a name in capitals a positional argument.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag required();
  Flag repeatable();
  Flag with_many_values();
  Flag needs(Flag other);
  Flag excludes(Flag other);
  // These two are for the help.
  Flag under_heading(const std::string& heading);
  Flag with_default(const std::string& value);

 private:
  CLI::Option* option_;
};

// One command's flags. The targets must last until the command line has been parsed.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  Flag value(const std::string& names, const std::string& value_name, const std::string& help,
             const Take& take);
  Flag toggle(const std::string& name, const std::string& help, const std::function<void()>& act);
  Flag toggle(const std::string& name, bool& target, const std::string& help);
  Flag gigabytes(const std::string& name, Size& bytes, const std::string& help);

  template <class Number, class Target>
  Flag number(const std::string& names, Target& target, Range<Number> range,
              const std::string& help) {
    const std::string name = names.substr(0, names.find(','));
    Flag flag = value(names, std::is_integral_v<Number> ? "N" : "X", help,
                      [&target, name, range](const std::string& text) {
                        target = parse_number(name, text, range);
                      });
    if constexpr (std::is_arithmetic_v<Target>) flag.with_default(std::to_string(target));
    return flag;
  }

  // `take` gets the place of the word that was given.
  Flag choice(const std::string& name, const std::vector<std::string>& words,
              const std::string& help, const std::function<void(std::size_t)>& take);
  // The words are in the order of the enumeration.
  template <class Enumeration>
  Flag choice(const std::string& name, Enumeration& target, const std::vector<std::string>& words,
              const std::string& help) {
    return choice(name, words, help,
                  [&target](std::size_t index) { target = static_cast<Enumeration>(index); });
  }

  void footer(const std::string& text);
  // Every flag that is declared after `first` needs it. Call it after the last.
  void later_ones_need(const std::string& first);

 private:
  CLI::App& command_;
};

class CommandLine {
 public:
  CommandLine();
  ~CommandLine();

  // parse() calls `chosen` if this is the command that was given.
  Flags add_command(const std::string& name, const std::string& help,
                    const std::function<void()>& chosen);
  // Returns the help or the version, if one of them is all that was asked for.
  std::optional<std::string> parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace kogia::cli
