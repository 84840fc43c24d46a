#include "train/run/model_files.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/staging.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/tokenizer/files/tokenizer_source.h"
#include "text/tokenizer/files/tokenizer_writer.h"
#include "text/tokenizer/token_map.h"
#include "train/data/bpe_trainer.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

constexpr Size largest_file = 256'000'000;

void copy_if_present(const fs::path& file, std::string_view name, NamedTexts& texts) {
  if (fs::exists(file)) texts[std::string(name)] = read_file(file, largest_file);
}

// A run keeps its tokenizer as a tokenizer.json.
std::string tokenizer_text(const fs::path& file) {
  const TokenizerSource source(file);
  return source.is_tiktoken() ? tokenizer_json_text(source.read()) : read_file(file, largest_file);
}

// `json` need not exist: a model may have a chat format and no tokenizer.json.
void copy_tokenizer_files(const fs::path& json, NamedTexts& texts) {
  if (fs::exists(json)) texts[std::string(run_file::tokenizer)] = tokenizer_text(json);
  copy_if_present(tokenizer_config_path(json), run_file::tokenizer_config, texts);
  const fs::path folder = fs::absolute(json).parent_path();
  for (const std::string& name : chat_format_files(folder)) {
    copy_if_present(folder / name, name, texts);
  }
}

fs::path tokenizer_file(const fs::path& source) {
  const TokenizerSource found(source);
  if (found.is_gguf) {
    fail("{} is a GGUF model, and --tokenizer needs a tokenizer.json: `kogia convert` writes one",
         source.string());
  }
  return found.file;
}

bool differ(const fs::path& one, const fs::path& other) {
  return tokenizer_text(one) != tokenizer_text(other);
}

// A Tokenizer is read from files, and the run's folder may not be touched yet.
ModelFiles with_tokenizer(const NamedTexts& texts) {
  const Staging staging(fs::temp_directory_path());
  for (const auto& [file, text] : texts) OpenFile(staging.folder() / file).write(0, text);
  return {Tokenizer(staging.folder()), texts};
}

ModelFiles copy_tokenizer(const fs::path& source) {
  const fs::path json = tokenizer_file(source);
  ModelFiles files{Tokenizer(json), {}};
  copy_tokenizer_files(json, files.texts);
  return files;
}

// All that the model has of its own, and from --tokenizer only what it lacks.
ModelFiles files_of_start(const fs::path& start, const TrainOptions& options, bool finetunes) {
  const TokenizerSource found(start);
  const fs::path own = found.is_tiktoken() ? found.file : start / run_file::tokenizer;
  const bool has_own = fs::exists(own);
  if (!has_own && options.tokenizer.empty()) {
    fail("{} has no tokenizer.json: {}", options.init.string(),
         finetunes ? "add the model's tokenizer to it"
                   : "give the model's tokenizer with --tokenizer");
  }
  if (has_own && !options.tokenizer.empty() && differ(own, tokenizer_file(options.tokenizer))) {
    fail("--tokenizer differs from {}, which the model's embeddings belong to: leave it out",
         own.string());
  }
  ModelFiles files = copy_tokenizer(options.tokenizer.empty() ? start : options.tokenizer);
  if (!options.tokenizer.empty()) {
    copy_tokenizer_files(own, files.texts);
    files = with_tokenizer(files.texts);
  }
  copy_if_present(start / run_file::generation_config, run_file::generation_config, files.texts);
  return files;
}

ModelFiles learn_tokenizer(const Request& request, const TrainCallbacks& callbacks) {
  const Size wanted = request.recipe.vocabulary;
  const TrainedTokenizer trained =
      train_tokenizer(request.text.training, wanted, callbacks.progress);
  if (trained.size < wanted) {
    callbacks.notice(
        fmt::format("the data gives a vocabulary of {} tokens, not {}", trained.size, wanted));
  }
  return with_tokenizer({{std::string(run_file::tokenizer), trained.tokenizer_json},
                         {std::string(run_file::tokenizer_config), trained.tokenizer_config_json}});
}

std::string generation_config(TokenId begin, TokenId end) {
  nlohmann::ordered_json config;
  if (begin >= 0) config["bos_token_id"] = begin;
  if (end >= 0) config["eos_token_id"] = end;
  config["do_sample"] = false;
  return config.dump(2) + '\n';
}

}  // namespace

ModelFiles make_model_files(const TrainOptions& options, const Request& request,
                            const TrainCallbacks& callbacks) {
  const RunRecord& record = request.record;
  if (request.recipe.finetune.uses_lora()) {
    if (!options.tokenizer.empty())
      fail("an adapter keeps its model's tokenizer: leave out --tokenizer");
    return {Tokenizer(record.init), {{std::string(run_file::recipe), recipe_file_text(record)}}};
  }
  if (request.start) {
    ModelFiles files =
        files_of_start(request.start->folder(), options, request.recipe.finetune.is_on());
    files.texts.emplace(run_file::config, record.config);
    files.texts.emplace(run_file::recipe, recipe_file_text(record));
    return files;
  }
  const bool learns = options.tokenizer.empty();
  ModelFiles files =
      learns ? learn_tokenizer(request, callbacks) : copy_tokenizer(options.tokenizer);
  const Size size = files.tokenizer.size();
  if (!learns && request.sets_vocabulary && request.recipe.vocabulary != size) {
    fail("--set model.vocabulary has no effect beside --tokenizer, which has {} tokens", size);
  }
  const std::span<const TokenId> prefix = files.tokenizer.prompt_prefix();
  const TokenId begin = prefix.empty() ? -1 : prefix.front();
  const TokenId end = files.tokenizer.end_of_text().value_or(-1);
  const Size mapped =
      request.recipe.model.is_v41() ? std::ranges::max(engram_token_map(files.tokenizer)) + 1 : 0;
  files.texts.emplace(run_file::config, config_json(request.recipe, size, begin, end, mapped));
  files.texts.emplace(run_file::recipe, recipe_file_text(record));
  files.texts.emplace(run_file::generation_config, generation_config(begin, end));
  return files;
}

ModelFiles find_model_files(const TrainOptions& options, const Request& request,
                            const RunFolder& folder) {
  if (request.recipe.finetune.uses_lora()) return {Tokenizer(request.record.init), {}};
  if (!options.tokenizer.empty() &&
      differ(tokenizer_file(options.tokenizer), folder.path() / run_file::tokenizer)) {
    refuse_resume(folder, "its tokenizer is not the one that --tokenizer names");
  }
  return {Tokenizer(folder.path()), {}};
}

}  // namespace kogia
