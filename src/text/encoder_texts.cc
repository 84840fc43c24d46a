#include "text/encoder_texts.h"

#include <charconv>
#include <set>

#include "base/fs/files.h"
#include "io/chat_files.h"
#include "text/json_field.h"
#include "text/python_literals.h"
#include "text/tokenizer/files/tokenizer_gguf.h"
#include "text/tokenizer/files/tokenizer_source.h"

namespace kogia {
namespace {

constexpr Size largest_encoder = 4'000'000;
constexpr std::size_t longest_tag_name = 64;

EncoderTexts encoder_texts_from_json(std::string_view text, const std::string& origin) {
  const Json json = parse_json(text, origin);
  const JsonField root(json, origin);
  EncoderTexts texts{root["tools_template"].text(), root["response_format_template"].text(), {}};
  const JsonField efforts = root["reasoning_effort_prompts"];
  for (const auto& entry : efforts.members())
    texts.efforts[entry.first] = efforts[entry.first].text();
  texts.default_effort = root["default_reasoning_effort"].text_or(texts.default_effort);
  texts.effort_line = root["reasoning_effort_template"].text_or("");
  const JsonField budgets = root["reasoning_effort_mappings"];
  for (const auto& entry : budgets.members())
    texts.effort_budgets[entry.first] = static_cast<int>(budgets[entry.first].integer(1, 100));
  texts.updated_tools = root["updated_tools_template"].text_or(texts.updated_tools);
  return texts;
}

// V4.1 leaves the names of its tags to `str.format`, and gives its efforts as numbers.
void read_v41_literals(std::map<std::string, std::string>& named, EncoderTexts& texts) {
  for (const auto& [placeholder, literal] : std::map<std::string, std::string>{
           {"{tc_block_name}", "tool_calls_block_name"},
           {"{tool_call_tag_name}", "tool_call_tag_name"},
           {"{tool_parameter_tag_name}", "tool_parameter_tag_name"}}) {
    if (!named.contains(literal) || named[literal].size() > longest_tag_name) continue;
    std::string filled;
    std::size_t done = 0;
    for (std::size_t at = 0; (at = texts.tools.find(placeholder, done)) != std::string::npos;) {
      filled.append(texts.tools, done, at - done).append(named[literal]);
      done = at + placeholder.size();
    }
    texts.tools = filled.append(texts.tools, done);
  }
  if (!named.contains("REASONING_EFFORT_TEMPLATE")) return;
  texts.effort_line = named["REASONING_EFFORT_TEMPLATE"];
  texts.default_effort = named["DEFAULT_REASONING_EFFORT"];
  for (const std::string& effort :
       {std::string("low"), std::string("high"), std::string("max"), texts.default_effort}) {
    const std::string& digits = named["REASONING_EFFORT_MAPPINGS." + effort];
    int budget = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), budget);
    if (budget >= 1 && budget <= 100) texts.effort_budgets[effort] = budget;
  }
}

// Nothing for a file that is not an encoder, such as its tests.
std::optional<EncoderTexts> encoder_texts_from_python(const std::string& file) {
  std::map<std::string, std::string> named =
      python_literals(read_file(file, largest_encoder), file);
  const char* tools = named.contains("TOOLS_TEMPLATE") ? "TOOLS_TEMPLATE" : "TOOLS_SYSTEM_TEMPLATE";
  if (!named.contains(tools)) return std::nullopt;
  if (!named.contains("response_format_template")) {
    fail("{} has no string literal named response_format_template", file);
  }
  EncoderTexts texts{named[tools], named["response_format_template"], {}};
  // The first V4 has only this one.
  if (named.contains("REASONING_EFFORT_MAX")) texts.efforts["max"] = named["REASONING_EFFORT_MAX"];
  for (const std::string effort : {"low", "high", "max"}) {
    const auto found = named.find("REASONING_EFFORT_PROMPTS." + effort);
    if (found != named.end()) texts.efforts[effort] = found->second;
  }
  read_v41_literals(named, texts);
  return texts;
}

}  // namespace

std::string EncoderTexts::json() const {
  Json object = {{"tools_template", tools},
                 {"response_format_template", response_format},
                 {"reasoning_effort_prompts", efforts}};
  if (!effort_line.empty()) {
    object["reasoning_effort_template"] = effort_line;
    object["reasoning_effort_mappings"] = effort_budgets;
    object["default_reasoning_effort"] = default_effort;
    object["updated_tools_template"] = updated_tools;
  }
  return object.dump(1) + '\n';
}

EncoderTexts read_encoder_texts(const std::filesystem::path& file) {
  if (file.extension() != ".py")
    return encoder_texts_from_json(read_file(file, largest_encoder), file);
  if (std::optional<EncoderTexts> texts = encoder_texts_from_python(file)) return std::move(*texts);
  fail("{} has no string literal named TOOLS_TEMPLATE or TOOLS_SYSTEM_TEMPLATE", file.string());
}

std::optional<EncoderTexts> encoder_texts(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  if (source.is_gguf) {
    const std::optional<std::string> text = GgufTokenizer(source.file).text(gguf_encoder_key);
    if (!text) return std::nullopt;
    return encoder_texts_from_json(*text,
                                   fmt::format("{} of {}", gguf_encoder_key, source.file.string()));
  }
  std::error_code absent;
  const std::set<std::filesystem::path> files(
      std::filesystem::directory_iterator(source.file.parent_path() / encoder_folder, absent), {});
  for (const std::filesystem::path& file : files) {
    if (file.filename() == encoder_json_name) return read_encoder_texts(file);
    // Copies made on macOS leave "._NAME" beside each file.
    if (file.extension() != ".py" || file.filename().string().starts_with('.')) continue;
    if (std::optional<EncoderTexts> texts = encoder_texts_from_python(file)) return texts;
  }
  return std::nullopt;
}

}  // namespace kogia
