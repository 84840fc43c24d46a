#include "cli/flags/flags.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "cli/flags/arguments.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

// CLI11 rewrites values such as "{}", "[a,b]" and "[[aa]]", in ways that change with its version.
// A NUL at the end, which no argument can hold, hides them. It takes the last argument first.
std::vector<std::string> masked_arguments(int argc, const char* const* argv) {
  std::vector<std::string> words;
  for (int at = argc - 1; at > 0; --at) {
    std::string& word = words.emplace_back(argv[at]);
    if (word.ends_with(']') || word.ends_with('}')) word += '\0';
  }
  return words;
}

std::string unmasked(const std::string& word) { return word.substr(0, word.find('\0')); }

// Which flags need or exclude which would bury the help. A mistake gets its own message.
class HelpFormatter final : public CLI::Formatter {
 public:
  [[nodiscard]] std::string make_option_opts(const CLI::Option* option) const override {
    const std::string value = option->get_type_size() != 0 ? option->get_type_name() : "";
    return (value.empty() ? "" : ' ' + value) + (option->get_items_expected_max() > 1 ? "..." : "");
  }

  [[nodiscard]] std::string make_option_desc(const CLI::Option* option) const override {
    const std::string usual = option->get_default_str();
    return option->get_description() + (usual.empty() ? "" : " (default " + usual + ')') +
           (option->get_required() && !option->get_positional() ? " (required)" : "");
  }
};

}  // namespace

// CLI11's own conversions take "010" for 8, wrap "-1" into an unsigned, and let NaN into a range.
template <class Number>
Number parse_number(std::string_view flag, const std::string& text, Range<Number> range) {
  const char* const end = text.data() + text.size();
  Number value{};
  bool is_number = false;
  if constexpr (std::is_integral_v<Number>) {
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    is_number = stop == end && error == std::errc();
  } else {
    char* stop = nullptr;
    value = std::strtod(text.c_str(), &stop);
    is_number = stop == end && !text.empty();
  }
  if (is_number && value >= range.least && value <= range.most) return value;
  throw UsageError(fmt::format("{} takes a {}number from {} to {}, not {}", flag,
                               std::is_integral_v<Number> ? "whole " : "", range.least, range.most,
                               quote(text)));
}

template int parse_number(std::string_view, const std::string&, Range<int>);
template Size parse_number(std::string_view, const std::string&, Range<Size>);
template std::uint64_t parse_number(std::string_view, const std::string&, Range<std::uint64_t>);
template double parse_number(std::string_view, const std::string&, Range<double>);

Flag Flag::required() { return Flag(option_->required()); }
Flag Flag::repeatable() { return Flag(option_->take_all()); }
Flag Flag::with_many_values() { return Flag(option_->expected(1, -1)->allow_extra_args()); }
Flag Flag::needs(Flag other) { return Flag(option_->needs(other.option_)); }
Flag Flag::excludes(Flag other) { return Flag(option_->excludes(other.option_)); }
Flag Flag::under_heading(const std::string& heading) { return Flag(option_->group(heading)); }
Flag Flag::with_default(const std::string& value) { return Flag(option_->default_str(value)); }

Flag Flags::value(const std::string& names, const std::string& value_name, const std::string& help,
                  const Take& take) {
  const CLI::callback_t take_each = [take](const CLI::results_t& values) {
    for (const std::string& text : values) take(unmasked(text));
    return true;
  };
  return Flag(command_.add_option(names, take_each, help)->type_name(value_name));
}

Flag Flags::toggle(const std::string& name, const std::string& help,
                   const std::function<void()>& act) {
  return Flag(command_.add_flag_callback(name, act, help));
}

Flag Flags::toggle(const std::string& name, bool& target, const std::string& help) {
  return Flag(command_.add_flag(name, target, help));
}

Flag Flags::gigabytes(const std::string& name, Size& bytes, const std::string& help) {
  return value(name, "GB", help, [&bytes, name](const std::string& text) {
    bytes = static_cast<Size>(1e9 * parse_number<double>(name, text, {1e-6, 1e6}));
  });
}

Flag Flags::choice(const std::string& name, const std::vector<std::string>& words,
                   const std::string& help, const std::function<void(std::size_t)>& take) {
  return value(name, fmt::to_string(fmt::join(words, "|")), help, [=](const std::string& text) {
    const auto word = std::ranges::find(words, text);
    if (word == words.end()) {
      throw UsageError(fmt::format("{} takes {} or {}, not {}", name,
                                   fmt::join(words.begin(), words.end() - 1, ", "), words.back(),
                                   quote(text)));
    }
    take(word - words.begin());
  });
}

void Flags::footer(const std::string& text) { command_.footer(text); }

void Flags::later_ones_need(const std::string& first) {
  CLI::Option* const needed = command_.get_option(first);
  const std::vector<CLI::Option*> all = command_.get_options();
  std::for_each(std::ranges::find(all, needed) + 1, all.end(),
                [&](CLI::Option* option) { option->needs(needed); });
}

CommandLine::CommandLine()
    : app_(std::make_unique<CLI::App>("Runs DeepSeek's architectures, from MHA to V4.", "kogia")) {
  app_->set_version_flag("--version", "kogia " KOGIA_VERSION);
  app_->require_subcommand(0, 1);
  app_->formatter(std::make_shared<HelpFormatter>());
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
}

CommandLine::~CommandLine() = default;

Flags CommandLine::add_command(const std::string& name, const std::string& help,
                               const std::function<void()>& chosen) {
  return Flags(*app_->add_subcommand(name, help)->group("Commands")->callback(chosen));
}

std::optional<std::string> CommandLine::parse(int argc, const char* const* argv) {
  const auto mistake = [&](const std::string& what) {
    const std::vector<CLI::App*> chosen = app_->get_subcommands();
    return UsageError(fmt::format("{}; see `kogia {}--help`", what,
                                  chosen.empty() ? "" : chosen.front()->get_name() + ' '));
  };
  try {
    app_->parse(masked_arguments(argc, argv));
  } catch (const CLI::CallForHelp&) {
    return app_->help();
  } catch (const CLI::CallForVersion& version) {
    return std::string(version.what()) + '\n';
  } catch (const CLI::ExtrasError&) {
    // CLI11's own message lists every later word too, and backwards.
    const std::string word = unmasked(app_->remaining(true).at(0));
    const std::vector<CLI::App*> chosen = app_->get_subcommands();
    if (chosen.empty() && word == "help") return app_->help();
    const bool may_be_text = !word.starts_with('-') && !chosen.empty() &&
                             chosen.front()->get_option_no_throw("--prompt") != nullptr;
    throw mistake(quote(word) + " was not expected" +
                  (may_be_text ? " (give a text in quotes after -p, or a file after -f)" : ""));
  } catch (const CLI::ParseError& error) {
    throw mistake(error.what());
  }
  if (app_->get_subcommands().empty()) throw mistake("no command was given");
  return std::nullopt;
}

}  // namespace kogia::cli
