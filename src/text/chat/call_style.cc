#include "text/chat/call_style.h"

#include <algorithm>

#include "text/chat/json_text.h"

namespace kogia::chat {
namespace {

// V4.1 has a space before each name. Any other element is taken for a block, whose name differs by
// release.
constexpr auto dsml_tags = std::to_array<CallTag>({{"<｜DSML｜", TagRole::block_open},
                                                   {"</｜DSML｜", TagRole::block_close},
                                                   {"<｜DSML｜invoke", TagRole::call_open},
                                                   {"<｜DSML｜ invoke", TagRole::call_open},
                                                   {"</｜DSML｜invoke", TagRole::call_close},
                                                   {"</｜DSML｜ invoke", TagRole::call_close},
                                                   {"<｜DSML｜parameter", TagRole::key_open},
                                                   {"<｜DSML｜ parameter", TagRole::key_open},
                                                   {"</｜DSML｜param", TagRole::value_close},
                                                   {"</｜DSML｜ param", TagRole::value_close}});

constexpr auto v3_tags = std::to_array<CallTag>({{"<｜tool▁calls▁begin｜>", TagRole::block_open},
                                                 {"<｜tool▁call▁begin｜>", TagRole::call_open},
                                                 {"<｜tool▁sep｜>", TagRole::separator},
                                                 {"<｜tool▁call▁end｜>", TagRole::call_close},
                                                 {"<｜tool▁calls▁end｜>", TagRole::block_close}});

constexpr auto kimi_tags =
    std::to_array<CallTag>({{"<|tool_calls_section_begin|>", TagRole::block_open},
                            {"<|tool_call_begin|>", TagRole::call_open},
                            {"<|tool_call_argument_begin|>", TagRole::separator},
                            {"<|tool_call_end|>", TagRole::call_close},
                            {"<|tool_calls_section_end|>", TagRole::block_close}});

constexpr auto glm_tags = std::to_array<CallTag>({{"<tool_call>", TagRole::call_open},
                                                  {"<arg_key>", TagRole::key_open},
                                                  {"</arg_key>", TagRole::key_close},
                                                  {"<arg_value>", TagRole::value_open},
                                                  {"</arg_value>", TagRole::value_close},
                                                  {"</tool_call>", TagRole::call_close}});

// The call itself is the object between them.
constexpr auto qwen_tags = std::to_array<CallTag>(
    {{"<tool_call>", TagRole::block_open}, {"</tool_call>", TagRole::block_close}});

// What opens and closes a block, a call and an argument.
constexpr CallStyle dsml_style(const std::array<std::string_view, 6>& markup) {
  return {.name = CallStyle::Name::attribute,
          .tags = dsml_tags,
          .reserved = true,
          .opener = dsml_tags[0].text,
          .gap = "\n\n",
          .gap_after_nothing = true,
          .open = markup[0],
          .before_name = markup[2],
          .after_name = "\">\n",
          .elements = ElementStyle{.before_key = markup[4],
                                   .before_string = R"(" string="true">)",
                                   .before_other = R"(" string="false">)",
                                   .after_value = markup[5],
                                   .between = "\n",
                                   .value_ends = {dsml_tags[0].text, dsml_tags[1].text}},
          .after_arguments = markup[3],
          .between = "\n",
          .close = markup[1]};
}

constexpr CallStyle unspaced_dsml_style(std::string_view open, std::string_view close) {
  return dsml_style({open, close, "<｜DSML｜invoke name=\"", "\n</｜DSML｜invoke>",
                     "<｜DSML｜parameter name=\"", "</｜DSML｜parameter>"});
}

void write_elements(const ElementStyle& style, const ToolCall& call, PromptText& out) {
  const std::string object = arguments_object(call);
  std::string_view between;
  for (const auto& [key, value] : members_of(object)) {
    out.markup(std::exchange(between, style.between)).markup(style.before_key).text(key);
    if (value.starts_with('"')) {
      out.markup(style.before_string).text(unquoted(value));
    } else {
      out.markup(style.before_other).text(value);
    }
    out.markup(style.after_value);
  }
}

}  // namespace

const CallStyle v41_calls =
    dsml_style({"<｜DSML｜ calls>\n", "\n</｜DSML｜ calls>", "<｜DSML｜ invoke name=\"",
                "\n</｜DSML｜ invoke>", "<｜DSML｜ parameter name=\"", "</｜DSML｜ parameter>"});
const CallStyle v4_calls = unspaced_dsml_style("<｜DSML｜tool_calls>\n", "\n</｜DSML｜tool_calls>");
const CallStyle v32_calls =
    unspaced_dsml_style("<｜DSML｜function_calls>\n", "\n</｜DSML｜function_calls>");

const CallStyle v31_calls = {.tags = v3_tags,
                             .reserved = true,
                             .opener = "<｜tool▁call",
                             .open = "<｜tool▁calls▁begin｜>",
                             .before_name = "<｜tool▁call▁begin｜>",
                             .after_name = "<｜tool▁sep｜>",
                             .after_arguments = "<｜tool▁call▁end｜>",
                             .close = "<｜tool▁calls▁end｜>"};

const CallStyle v3_calls = {.tags = v3_tags,
                            .reserved = true,
                            .opener = "<｜tool▁call",
                            .open = "<｜tool▁calls▁begin｜>",
                            .before_name = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
                            .name_prefix = "function\n",
                            .after_name = "\n```json\n",
                            .after_arguments = "\n```<｜tool▁call▁end｜>",
                            .between = "\n",
                            .close = "<｜tool▁calls▁end｜>"};

const CallStyle kimi_calls = {.tags = kimi_tags,
                              .reserved = true,
                              .opener = "<|tool_call",
                              .open = "<|tool_calls_section_begin|>",
                              .before_name = "<|tool_call_begin|>functions.",
                              .name_prefix = "functions.",
                              .number_mark = ":",
                              .after_name = "<|tool_call_argument_begin|>",
                              .after_arguments = "<|tool_call_end|>",
                              .close = "<|tool_calls_section_end|>"};

const CallStyle glm_calls = {.tags = glm_tags,
                             .opener = "<tool_call>",
                             .before_name = "<tool_call>",
                             .elements = ElementStyle{.before_key = "<arg_key>",
                                                      .before_string = "</arg_key><arg_value>",
                                                      .before_other = "</arg_key><arg_value>",
                                                      .after_value = "</arg_value>",
                                                      .value_ends = {"</arg_value>", "<arg_key>"}},
                             .after_arguments = "</tool_call>"};

const CallStyle qwen_calls = {.name = CallStyle::Name::member,
                              .tags = qwen_tags,
                              .opener = "<tool_call>",
                              .gap = "\n",
                              .before_name = "<tool_call>\n{\"name\": \"",
                              .after_name = R"(", "arguments": )",
                              .after_arguments = "}\n</tool_call>",
                              .between = "\n"};

const CallStyle llama_calls = {.name = CallStyle::Name::member,
                               .opener = R"({"name")",
                               .before_name = R"({"name": ")",
                               .after_name = R"(", "parameters": )",
                               .after_arguments = "}",
                               .between = "; "};

TagRole CallStyle::role_of(std::string_view tag) const {
  TagRole role = tag.starts_with("</") ? TagRole::block_close : TagRole::block_open;
  for (const CallTag& known : tags) {
    if (tag.starts_with(known.text)) role = known.role;
  }
  return role;
}

bool is_call_markup(std::string_view token) {
  return token == dsml_token || std::ranges::any_of(call_styles, [&](const CallStyle* style) {
           return std::ranges::count(style->tags, token, &CallTag::text) > 0;
         });
}

std::string numbered_id(const CallStyle& style, const ToolCall& call, std::size_t number) {
  return std::string(style.name_prefix).append(call.name).append(style.number_mark) +
         std::to_string(number);
}

std::string arguments_object(const ToolCall& call) {
  if (std::optional<std::string> object = spaced_object(call.arguments)) return std::move(*object);
  return to_json(JsonObject::spaced().add("arguments", call.arguments));
}

std::string function_object(const Tool& tool) {
  JsonObject object = JsonObject::spaced().add("name", tool.name);
  if (tool.description) object.add("description", *tool.description);
  if (!tool.parameters.empty()) object.add("parameters", RawJson{tool.parameters});
  return to_json(object);
}

PromptText calls_text(const CallStyle& style, std::span<const ToolCall> calls, bool with_gap) {
  PromptText out;
  if (calls.empty()) return out;
  out.markup(with_gap ? style.gap : "").markup(style.open);
  for (std::size_t i = 0; i < calls.size(); ++i) {
    out.markup(i > 0 ? style.between : "").markup(style.before_name).text(calls[i].name);
    if (!style.number_mark.empty()) out.markup(style.number_mark).markup(std::to_string(i));
    out.markup(style.after_name);
    if (style.elements) {
      write_elements(*style.elements, calls[i], out);
    } else {
      out.text(calls[i].arguments);
    }
    out.markup(style.after_arguments);
  }
  out.markup(style.close);
  return out;
}

}  // namespace kogia::chat
