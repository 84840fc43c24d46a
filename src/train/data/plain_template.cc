#include "train/data/plain_template.h"

#include "base/fail.h"
#include "base/fs/staging.h"
#include "io/chat_files.h"

namespace kogia {

// The vocabulary may have no tokens for roles. They are words, as in R1-Zero's template, and calls
// are written as Qwen's.
std::string plain_template(const Tokenizer& tokenizer) {
  if (!tokenizer.end_of_text()) fail("the tokenizer has no eos_token to end a reply with");
  return R"jinja({{- bos_token or "" }}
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
}

ChatFormat format_of_template(const std::filesystem::path& model, const Tokenizer& tokenizer,
                              std::string_view text) {
  const Staging staging(std::filesystem::temp_directory_path());
  OpenFile(staging.folder() / default_template_file).write(0, text);
  return {model, tokenizer, staging.folder() / default_template_file};
}

}  // namespace kogia
