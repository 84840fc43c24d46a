#include "train/run/chat_choice.h"

#include "io/chat_files.h"
#include "kogia/generate.h"
#include "text/chat_template.h"
#include "train/data/plain_template.h"
#include "train/data/row_tokens.h"

namespace kogia {
namespace {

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
  return plain_template(tokenizer);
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
    files.chat = format_of_template(model, files.tokenizer, text);
  }
  files.end_ids = generation_defaults(model, &files.tokenizer).eos_ids;
  if (!files.chat) return;
  const std::vector<TokenId> of_turns =
      files.chat->prompt({.messages = {{.content = "Hi"}}}).end_ids;
  files.end_ids.insert(files.end_ids.end(), of_turns.begin(), of_turns.end());
}

}  // namespace kogia
