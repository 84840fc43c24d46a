#include "train/model_files.h"

#include "base/fail.h"
#include "base/files.h"
#include "base/staging.h"
#include "data/bpe_trainer.h"
#include "text/tokenizer_json.h"
#include "text/tokenizer_source.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

using NamedTexts = std::map<std::string_view, std::string>;

constexpr Size largest_file = 256'000'000;

ModelFiles copy_tokenizer(const fs::path& source) {
  const TokenizerSource found(source);
  if (found.is_gguf) {
    fail("{} is a GGUF model, and training needs a tokenizer.json: `kogia convert` writes one",
         source.string());
  }
  ModelFiles files{Tokenizer(source), {}};
  const fs::path& json = found.file;
  const auto copy = [&](std::string_view name, const fs::path& file) {
    if (fs::exists(file)) files.texts[name] = read_file(file, largest_file);
  };
  copy(run_file::tokenizer, json);
  copy(run_file::tokenizer_config, tokenizer_config_path(json));
  copy(run_file::chat_template, json.parent_path() / run_file::chat_template);
  return files;
}

// A Tokenizer is read from files, and the run's folder may not be touched yet.
Tokenizer load_tokenizer(const NamedTexts& texts) {
  const Staging staging(fs::temp_directory_path());
  for (const auto& [file, text] : texts) OpenFile(staging.folder() / file).write(0, text);
  return Tokenizer(staging.folder());
}

ModelFiles learn_tokenizer(const Request& request, const TrainCallbacks& callbacks) {
  const Size wanted = request.recipe.vocabulary;
  const TrainedTokenizer trained = train_tokenizer(request.data_files, wanted, callbacks.progress);
  if (trained.size < wanted) {
    callbacks.notice(
        fmt::format("the data gives a vocabulary of {} tokens, not {}", trained.size, wanted));
  }
  const NamedTexts texts = {{run_file::tokenizer, trained.tokenizer_json},
                            {run_file::tokenizer_config, trained.tokenizer_config_json}};
  return {load_tokenizer(texts), texts};
}

std::string generation_config(TokenId begin, TokenId end) {
  std::string text = "{\n";
  if (begin >= 0) text += fmt::format("  \"bos_token_id\": {},\n", begin);
  if (end >= 0) text += fmt::format("  \"eos_token_id\": {},\n", end);
  return text + "  \"do_sample\": false\n}\n";
}

}  // namespace

ModelFiles make_model_files(const TrainOptions& options, const Request& request,
                            const TrainCallbacks& callbacks) {
  const fs::path& init = options.init;
  if (!init.empty() && !fs::exists(init / run_file::config)) {
    fail("--init needs a checkpoint folder, and {} has no config.json", init.string());
  }
  if (!init.empty() && options.tokenizer.empty() && !fs::exists(init / run_file::tokenizer)) {
    fail("{} has no tokenizer.json: give the model's tokenizer with --tokenizer", init.string());
  }
  const fs::path& source = options.tokenizer.empty() ? init : options.tokenizer;
  ModelFiles files = source.empty() ? learn_tokenizer(request, callbacks) : copy_tokenizer(source);

  if (const fs::path own = init / run_file::tokenizer;
      !init.empty() && fs::exists(own) &&
      read_file(own, largest_file) != files.texts[run_file::tokenizer]) {
    fail("--tokenizer differs from {}, which the model's embeddings belong to: leave it out",
         own.string());
  }

  const std::span<const TokenId> prefix = files.tokenizer.prompt_prefix();
  const TokenId begin = prefix.empty() ? -1 : prefix.front();
  const TokenId end = files.tokenizer.end_of_text().value_or(-1);
  NamedTexts& texts = files.texts;
  texts[run_file::recipe] = request.record.recipe;
  texts[run_file::generation_config] = generation_config(begin, end);
  if (init.empty()) {
    texts[run_file::config] = config_json(request.recipe, files.tokenizer.size(), begin, end);
    return files;
  }
  const fs::path config = init / run_file::config;
  texts[run_file::config] =
      continued_config_json(request.recipe, read_file(config, largest_file), config.string());
  if (const fs::path file = init / run_file::generation_config; fs::exists(file)) {
    texts[run_file::generation_config] = read_file(file, largest_file);
  }
  return files;
}

ModelFiles find_model_files(const TrainOptions& options, const RunFolder& folder) {
  if (!options.tokenizer.empty() &&
      copy_tokenizer(options.tokenizer).texts[run_file::tokenizer] !=
          read_file(folder.path() / run_file::tokenizer, largest_file)) {
    refuse_resume(folder, "its tokenizer is not the one that --tokenizer names");
  }
  return {Tokenizer(folder.path()), {}};
}

}  // namespace kogia
