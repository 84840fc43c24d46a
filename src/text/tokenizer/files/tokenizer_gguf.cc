#include "text/tokenizer/files/tokenizer_gguf.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/fail.h"
#include "io/config/config_keys.h"
#include "io/gguf/gguf_parts.h"
#include "text/chat_template.h"
#include "text/tokenizer/files/gguf_splits.h"
#include "text/tokenizer/files/tiktoken.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr std::string_view gguf_model_key = "tokenizer.ggml.model";
constexpr std::string_view gguf_tokens_key = "tokenizer.ggml.tokens";
constexpr std::string_view gguf_types_key = "tokenizer.ggml.token_type";
constexpr std::string_view gguf_merges_key = "tokenizer.ggml.merges";

// The format's numbers. Those not named are ordinary tokens.
constexpr Size unknown_token = 2;
constexpr Size control_token = 3;
constexpr Size user_defined_token = 4;
constexpr Size unused_token = 5;  // pads the vocabulary

const GgufSplits& named_splits(const ConfigKeys& keys, const std::vector<std::string_view>& pre) {
  if (const GgufSplits* const splits =
          find_gguf_splits(pre.empty() || pre[0].empty() ? "default" : pre[0])) {
    return *splits;
  }
  std::set<std::string_view> known;
  for (const GgufSplits& splits : gguf_splits()) {
    known.insert(splits.names.begin(), splits.names.end());
  }
  keys.refuse("tokenizer.ggml.pre", fmt::format("kogia supports only {}", fmt::join(known, ", ")));
}

// An added token is stored as its text, which the byte alphabet would read as other bytes. So it is
// a spelling too only where BPE needs it: as a byte of its own, or in a merge.
void spell_needed_tokens(const TokenizerDefinition& definition,
                         std::vector<std::string>& spellings) {
  std::unordered_map<std::string_view, TokenId> added;
  for (const AddedToken& token : definition.added_tokens) added.emplace(token.content, token.id);
  for (const std::string& spelling : spellings) added.erase(spelling);
  const auto spell_if_added = [&](const std::string& text) {
    if (const auto found = added.find(text); found != added.end()) spellings[found->second] = text;
  };
  for (char c = '!'; c <= '~'; ++c) spell_if_added(std::string(1, c));
  for (const auto& [left, right] : definition.bpe.merges) {
    spell_if_added(left);
    spell_if_added(right);
    spell_if_added(left + right);
  }
}

}  // namespace

GgufTokenizer::GgufTokenizer(const std::filesystem::path& first_part)
    : origin_(first_part.string()),
      file_(map_gguf_part(first_part)),
      metadata_(parse_gguf_metadata(file_->bytes(), origin_)) {}

std::vector<std::string_view> GgufTokenizer::texts(std::string_view key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) return {};
  if (found->second.type != GgufType::string) fail("{}: {} must be text", origin_, key);
  std::vector<std::string_view> items = found->second.strings();
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (!is_utf8(items[i])) {
      fail("{} is damaged: item {} of {} is not valid UTF-8; download it again", origin_, i, key);
    }
  }
  return items;
}

bool GgufTokenizer::exists() const {
  const std::vector<std::string_view> model = texts(gguf_model_key);
  return !model.empty() && model[0] != "none" && model[0] != "no_vocab";
}

std::map<std::string, std::string> GgufTokenizer::chat_templates() const {
  std::map<std::string, std::string> templates;
  const std::string prefix = std::string(gguf_template_key) + '.';
  for (const auto& [key, value] : metadata_) {
    if (key != gguf_template_key && !key.starts_with(prefix)) continue;
    const std::string_view name =
        key == gguf_template_key ? default_template_name : key.substr(prefix.size());
    if (std::optional<std::string> source = text(key)) templates.emplace(name, std::move(*source));
  }
  return templates;
}

std::optional<std::string> GgufTokenizer::text(std::string_view key) const {
  const std::vector<std::string_view> items = texts(key);
  if (items.empty()) return std::nullopt;
  return std::string(items[0]);
}

std::optional<std::string> GgufTokenizer::named_token(std::string_view key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) return std::nullopt;
  const std::vector<Size> id = found->second.integers();
  const std::vector<std::string_view> tokens = texts(gguf_tokens_key);
  if (id.empty() || id[0] < 0 || id[0] >= std::ssize(tokens)) return std::nullopt;
  return std::string(tokens[id[0]]);
}

void GgufTokenizer::read_merges(TokenizerDefinition& definition) const {
  if (!metadata_.contains(gguf_merges_key)) fail("{}: {} is missing", origin_, gguf_merges_key);
  auto& merges = definition.bpe.merges;
  for (const std::string_view merge : texts(gguf_merges_key)) {
    const std::size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
      fail("{}: {}[{}] must be \"left right\"", origin_, gguf_merges_key, merges.size());
    }
    merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
  }
}

void GgufTokenizer::read_tokens(TokenizerDefinition& definition) const {
  const std::vector<std::string_view> tokens = texts(gguf_tokens_key);
  if (tokens.empty()) fail("{}: {} is missing or empty", origin_, gguf_tokens_key);
  const auto listed = metadata_.find(gguf_types_key);
  const std::vector<Size> types =
      listed == metadata_.end() ? std::vector<Size>(tokens.size()) : listed->second.integers();
  if (types.size() != tokens.size()) {
    fail("{}: {} must have a number for each of the {} tokens", origin_, gguf_types_key,
         tokens.size());
  }
  std::vector<std::string> spellings(tokens.size());
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    if (tokens[id].empty() || types[id] == unused_token) continue;
    const bool special = types[id] == control_token || types[id] == unknown_token;
    if (special || types[id] == user_defined_token) {
      definition.added_tokens.push_back(
          {.content = std::string(tokens[id]), .id = id, .special = special});
    } else {
      spellings[id] = tokens[id];
    }
  }
  spell_needed_tokens(definition, spellings);
  definition.bpe.vocabulary = Vocabulary(std::move(spellings));
}

TokenizerDefinition GgufTokenizer::read() const {
  if (!exists()) fail("{} has no tokenizer, so it runs only on token ids", origin_);
  const Json settings = gguf_settings(metadata_);
  const ConfigKeys keys(settings, origin_);
  if (texts(gguf_model_key)[0] != "gpt2") {
    keys.refuse(gguf_model_key, "kogia supports only gpt2, which is byte-level BPE");
  }
  // llama.cpp applies add_space_prefix and remove_extra_whitespaces only to SentencePiece.
  const GgufSplits& splits = named_splits(keys, texts("tokenizer.ggml.pre"));

  TokenizerDefinition definition;
  for (const std::string_view pattern : splits.patterns) {
    definition.splits.push_back({.pattern = std::string(pattern)});
  }
  definition.bpe.ignore_merges = splits.ignore_merges;
  // Kimi's ids are its ranks, so llama.cpp lets its files leave the merges out.
  const bool by_rank = splits.patterns[0] == kimi_pattern && !metadata_.contains(gguf_merges_key);
  if (!by_rank) read_merges(definition);
  read_tokens(definition);
  if (by_rank) merge_by_rank(definition.bpe);

  const auto id_at = [&](std::string_view key) {
    const Size last = std::ssize(definition.bpe.vocabulary.spellings()) - 1;
    return static_cast<TokenId>(keys.integer(key, {0, last}));
  };
  constexpr std::string_view eos_key = "tokenizer.ggml.eos_token_id";
  if (named_token(eos_key)) definition.end_of_text = id_at(eos_key);
  constexpr std::string_view bos_key = "tokenizer.ggml.bos_token_id";
  if (keys.flag("tokenizer.ggml.add_bos_token", splits.bos && keys.has(bos_key))) {
    definition.prompt_prefix = {id_at(bos_key)};
  }
  if (keys.flag("tokenizer.ggml.add_eos_token", false)) definition.prompt_suffix = {id_at(eos_key)};
  file_->check_unchanged();
  return definition;
}

}  // namespace kogia
