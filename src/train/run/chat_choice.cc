#include "train/run/chat_choice.h"

#include "base/fail.h"
#include "io/chat_files.h"
#include "kogia/generate.h"
#include "text/chat_template.h"
#include "train/data/row_tokens.h"

namespace kogia {
namespace {

// For a base model, whose vocabulary may have no tokens for roles. They are words, as in R1-Zero's
// template, and calls are written as Qwen's.
constexpr std::string_view plain_template = R"jinja({{- bos_token or "" }}
{%- if tools %}
  {{- "Tools:\n" }}
  {%- for tool in tools %}{{ tool | tojson }}{{ "\n" }}{% endfor %}
  {{- "\n" }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == "assistant" %}
    {{- "Assistant:" }}
    {%- generation %}
      {%- if message.content %}{{ " " + message.content }}{% endif %}
      {%- for call in message.tool_calls or [] %}
        {{- '\n<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- call.function.arguments | tojson }}{{ "}\n</tool_call>" }}
      {%- endfor %}
      {{- eos_token }}
    {%- endgeneration %}
  {%- else %}
    {{- message.role | capitalize }}{{ ": " + message.content + "\n\n" }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}Assistant:{% endif %}
)jinja";

bool starts_with_conversation(const Request& request, const RunFolder& folder) {
  const TrainCallbacks quiet;
  const SplitRequest split = split_request(request, folder, quiet);
  bool found = false;
  for_rows_in(list_splits(split).training, split.columns, {}, ignore_progress, [&](const Row& row) {
    found = is_conversation(row);
    return false;
  });
  return found;
}

// Empty for the model's own format.
std::string choose_template(const TrainOptions& options, const Request& request,
                            const RunFolder& folder, const TrainCallbacks& callbacks,
                            const Tokenizer& tokenizer) {
  const RunRecord& record = request.record;
  const std::filesystem::path given = options.chat_template;
  if (!given.empty() && given != plain_template_name) return read_template_file(given);
  if (given.empty()) {
    const std::filesystem::path of_adapter = record.adapter / default_template_file;
    if (!record.adapter.empty() && exists(of_adapter)) return read_template_file(of_adapter);
    if (find_chat_format(record.init, tokenizer, {}) || !starts_with_conversation(request, folder))
      return {};
    callbacks.notice(
        "the model has no chat format, so it learns a plain one: User: … Assistant: …");
  }
  if (!tokenizer.end_of_text()) fail("the tokenizer has no eos_token to end a reply with");
  return std::string(plain_template);
}

}  // namespace

void settle_chat_format(const TrainOptions& options, const Request& request,
                        const RunFolder& folder, const TrainCallbacks& callbacks,
                        ModelFiles& files) {
  const bool has_base = request.recipe.finetune.uses_lora();
  const std::filesystem::path model =
      request.resumes && !has_base ? folder.path() : request.record.init;
  if (request.resumes) {
    const std::filesystem::path own = folder.path() / default_template_file;
    if (!options.chat_template.empty() &&
        (!exists(own) || read_template_file(own) != choose_template(options, request, folder,
                                                                    callbacks, files.tokenizer))) {
      refuse_resume(folder, "it had another --chat-template");
    }
    files.chat = find_chat_format(model, files.tokenizer, has_base && exists(own) ? own : "");
  } else if (const std::string text =
                 choose_template(options, request, folder, callbacks, files.tokenizer);
             text.empty()) {
    files.chat = find_chat_format(model, files.tokenizer, {});
  } else {
    std::erase_if(files.texts, [](const auto& file) { return is_template_or_encoder(file.first); });
    files.texts[default_template_file] = text;
    const Staging staging(std::filesystem::temp_directory_path());
    OpenFile(staging.folder() / default_template_file).write(0, text);
    files.chat.emplace(model, files.tokenizer, staging.folder() / default_template_file);
  }
  files.end_ids = generation_defaults(model, &files.tokenizer).eos_ids;
  if (!files.chat) return;
  const std::vector<TokenId> of_turns =
      files.chat->prompt({.messages = {{.content = "Hi"}}}).end_ids;
  files.end_ids.insert(files.end_ids.end(), of_turns.begin(), of_turns.end());
}

}  // namespace kogia
