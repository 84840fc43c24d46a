#include "chat/reply_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "chat/json_text.h"
#include "chat/tidy.h"
#include "text/utf8.h"

namespace kogia::chat {
namespace {

using Markers = std::vector<std::string_view>;

bool forces_call(const Conversation& conversation) {
  return conversation.tool_choice == ToolChoice::required ||
         conversation.tool_choice == ToolChoice::named;
}

// The properties that may be any string. A schema's rule for them would admit spelled markup.
std::set<std::string> free_strings(std::string_view schema) {
  std::set<std::string> names;
  for (const char* key : {"allOf", "anyOf", "oneOf", "$ref"}) {
    if (!member_named(schema, key).empty()) return names;
  }
  const auto is_free = [](const JsonMember& keyword) {
    return keyword.key == "description" || keyword.key == "title" || keyword.key == "default" ||
           (keyword.key == "type" && keyword.value == R"("string")");
  };
  for (const auto& [name, property] : members_of(member_named(schema, "properties"))) {
    const std::vector<JsonMember> keywords = members_of(property);
    if (property != "false" && std::all_of(keywords.begin(), keywords.end(), is_free))
      names.insert(name);
  }
  return names;
}

class ReplyRules {
 public:
  ReplyRules(const Conversation& conversation, const ReplySyntax& syntax, const CallStyle* style,
             Grammar& grammar)
      : conversation_(conversation), syntax_(syntax), style_(style), grammar_(grammar) {}

  Rule reply() {
    const Rule padding = grammar_.repeat(grammar_.literal("\n"), 0, syntax_.pads_thinking ? 2 : 0);
    const Rule rest =
        grammar_.sequence({text_without({think_close}), markup(think_close), padding});
    if (syntax_.opening == Opening::thinking) return grammar_.sequence({rest, answer()});
    if (syntax_.opening == Opening::answer) return answer();
    return grammar_.sequence(
        {grammar_.optional(grammar_.sequence({markup(think_open), rest})), answer()});
  }

 private:
  [[nodiscard]] bool is(CallStyle::Kind kind) const { return style_->kind == kind; }

  // With its control tokens, where the tokenizer has them.
  Rule markup(std::string_view text) {
    std::vector<Rule> parts;
    for (const TokenId id : syntax_.tokenizer.encode(text)) {
      parts.push_back(syntax_.tokenizer.is_control(id)
                          ? grammar_.token(id)
                          : grammar_.literal(syntax_.tokenizer.bytes(id)));
    }
    return grammar_.sequence(parts);
  }

  // Any one character but these, none of which is special in a pattern's class.
  Rule character_except(const std::string& excluded) {
    if (const auto known = classes_.find(excluded); known != classes_.end()) return known->second;
    nlohmann::ordered_json schema;
    schema["properties"]["one"]["pattern"] = fmt::format("^[^{}]$", excluded);
    return classes_[excluded] = grammar_.properties(schema, Strictness::strict).at(0).at(0).string;
  }

  // A run of characters, none of them `excluded`, that starts with none of `starts`.
  Rule run_not_starting(const Markers& starts, const std::string& excluded) {
    std::map<std::string_view, Markers> rests;
    for (const std::string_view start : starts) {
      if (start.empty()) return grammar_.choice({});
      const std::size_t first = first_character(start).bytes;
      rests[start.substr(0, first)].push_back(start.substr(first));
    }
    std::vector<Rule> ways;
    std::string firsts;
    for (const auto& [first, rest] : rests) {
      firsts += first;
      ways.push_back(
          grammar_.sequence({grammar_.literal(first), run_not_starting(rest, excluded)}));
    }
    const Rule others =
        excluded.empty() ? grammar_.text() : grammar_.repeat(character_except(excluded));
    ways.push_back(grammar_.sequence({character_except(excluded + firsts), others}));
    return grammar_.optional(grammar_.choice(ways));
  }

  // The parser also knows a marker that is spelled in ordinary tokens, so banning its control token
  // is not enough. Each marker has one '<', at its start.
  Rule text_without(Markers markers) {
    for (std::string_view& marker : markers) marker.remove_prefix(1);
    const Rule from_bracket =
        grammar_.sequence({grammar_.literal("<"), run_not_starting(markers, "<")});
    return grammar_.sequence(
        {grammar_.repeat(character_except("<")), grammar_.repeat(from_bracket)});
  }

  Rule joined(Rule item, std::string_view between, int most) {
    return grammar_.sequence(
        {item, grammar_.repeat(grammar_.sequence({markup(between), item}), 0, most)});
  }

  Rule answer() {
    const bool json = conversation_.response_format != ResponseFormat::text;
    if (syntax_.most_calls == 0) return json ? json_answer() : text_answer();
    if (is(CallStyle::Kind::bare) && syntax_.answer_begun && forces_call(conversation_)) {
      fail("this model's calls are whole answers, so one that has been begun cannot be a call");
    }
    const Rule block = calls();
    const Rule after_text = grammar_.sequence({markup(style_->gap), block});
    const Rule alone = is(CallStyle::Kind::dsml) || syntax_.answer_begun ? after_text : block;
    if (forces_call(conversation_)) return alone;
    if (json) return grammar_.choice({json_answer(), alone});
    if (is(CallStyle::Kind::bare)) return grammar_.choice({text_answer(), alone});
    return grammar_.sequence({text_answer(), grammar_.optional(block)});
  }

  Rule text_answer() {
    if (is(CallStyle::Kind::bare)) return run_not_starting({style_->opener}, "");
    return text_without({style_->opener});
  }

  Rule json_answer() {
    try {
      return grammar_.json(
          ordered_value(conversation_.response_schema),
          conversation_.strict_response ? Strictness::strict : Strictness::lenient);
    } catch (const Error& error) {
      fail("the response's schema: {}", error.what());
    }
  }

  Rule calls() {
    std::vector<Rule> tools;
    const Rule after_name = markup(style_->after_name);
    const Rule any = is(CallStyle::Kind::dsml) ? any_parameters() : grammar_.json_object();
    for (const Tool* tool : all_tools(conversation_)) {
      if (conversation_.tool_choice == ToolChoice::named && tool->name != conversation_.named_tool)
        continue;
      try {
        tools.push_back(grammar_.sequence(
            {grammar_.literal(tool->name), after_name, arguments(*tool).value_or(any)}));
      } catch (const Error& error) {
        fail("the parameters of {}: {}", tool->name, error.what());
      }
    }
    const Rule call = grammar_.sequence(
        {markup(style_->before_name), grammar_.choice(tools), markup(style_->after_arguments)});
    return grammar_.sequence(
        {markup(style_->open),
         joined(call, style_->between, syntax_.most_calls > 1 ? Grammar::unbounded : 0),
         markup(style_->close)});
  }

  // Nothing if any will do. A call that is forced on the model keeps to the schema as well as can
  // be.
  std::optional<Rule> arguments(const Tool& tool) {
    const bool lists_some = member_named(tool.parameters, "properties").size() > 2;
    if (!tool.strict && !(forces_call(conversation_) && lists_some)) return std::nullopt;
    const Strictness strictness = tool.strict ? Strictness::strict : Strictness::lenient;
    nlohmann::ordered_json schema = ordered_value(
        tool.parameters.empty() ? R"({"additionalProperties": false})" : tool.parameters);
    schema["type"] = "object";
    if (!is(CallStyle::Kind::dsml)) return grammar_.json(schema, strictness);
    const std::set<std::string> free = free_strings(tool.parameters);
    std::vector<Rule> ways;
    for (const auto& properties : grammar_.properties(schema, strictness))
      ways.push_back(parameters(properties, free));
    return grammar_.choice(ways);
  }

  Rule parameter(Rule name, Rule string, Rule other) {
    const Rule value =
        grammar_.choice({grammar_.sequence({grammar_.literal(string_follows), string}),
                         grammar_.sequence({grammar_.literal(json_follows), other})});
    return grammar_.sequence({markup(parameter_open), name, value, markup(parameter_close)});
  }

  Rule any_parameters() {
    const Rule name = grammar_.repeat(character_except("\"<\n"), 1);
    return grammar_.optional(
        joined(parameter(name, any_string_, grammar_.json_value()), "\n", Grammar::unbounded));
  }

  // One on each line, in the schema's order. They are put together from the last.
  Rule parameters(const std::vector<PropertyRules>& properties, const std::set<std::string>& free) {
    Rule first = grammar_.sequence({});  // the rest, if none has been written yet
    Rule later = first;
    for (std::size_t left = properties.size(); left > 0; --left) {
      const PropertyRules& property = properties[left - 1];
      const Rule one =
          parameter(grammar_.literal(property.name),
                    free.contains(property.name) ? any_string_ : property.string, property.other);
      const Rule from_here = grammar_.sequence({one, later});
      const Rule on_new_line = grammar_.sequence({grammar_.literal("\n"), from_here});
      first = property.required ? from_here : grammar_.choice({from_here, first});
      later = property.required ? on_new_line : grammar_.choice({on_new_line, later});
    }
    return first;
  }

  const Conversation& conversation_;
  const ReplySyntax& syntax_;
  const CallStyle* style_;
  Grammar& grammar_;
  std::map<std::string, Rule> classes_;
  Rule any_string_ = text_without({dsml_open, dsml_close});
};

}  // namespace

bool needs_constraint(const Conversation& conversation) {
  if (conversation.response_format != ResponseFormat::text) return true;
  const std::vector<const Tool*> tools = all_tools(conversation);
  if (tools.empty()) return false;
  return conversation.tool_choice != ToolChoice::automatic || !conversation.parallel_calls ||
         std::any_of(tools.begin(), tools.end(), [](const Tool* tool) { return tool->strict; });
}

std::unique_ptr<Constraint> reply_constraint(const Conversation& conversation,
                                             const ReplySyntax& syntax, const CallStyle* style,
                                             std::shared_ptr<const TokenIndex> index) {
  Grammar grammar(std::move(index));
  return grammar.constraint(ReplyRules(conversation, syntax, style, grammar).reply());
}

}  // namespace kogia::chat
