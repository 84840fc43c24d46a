#include "convert/gguf/gguf_tokenizer_keys.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "convert/gguf/gguf_generation_keys.h"
#include "io/chat_files.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/files/gguf_splits.h"
#include "text/tokenizer/files/tokenizer_gguf.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/tokenizer/files/tokenizer_source.h"

namespace kogia {
namespace {

enum GgufTokenType : std::int32_t { ordinary = 1, control = 3, user_defined = 4, unused = 5 };

// Sets nothing, and fails with the reason, if GGUF cannot hold the tokenizer.
void add_vocabulary(const TokenizerDefinition& definition, Size vocabulary, GgufHeader& header) {
  const std::optional<std::string_view> pre = gguf_pre_name(definition);
  if (!pre) fail("GGUF has no name for its pre_tokenizer");
  const std::vector<TokenId>& suffix = definition.prompt_suffix;
  if (definition.prompt_prefix.size() > 1 || suffix.size() > 1 ||
      (!suffix.empty() && definition.end_of_text != suffix[0])) {
    fail("GGUF can put only a BOS and an EOS token around a text");
  }
  std::vector<std::string> tokens(vocabulary);
  std::vector<std::int32_t> types(vocabulary, unused);
  const auto put = [&](Size id, const std::string& text, GgufTokenType type) {
    if (id >= vocabulary) fail("it has token {}, and the model's vocab_size is {}", id, vocabulary);
    tokens[id] = text;
    types[id] = type;
  };
  for (Size id = 0; id < vocabulary; ++id) tokens[id] = fmt::format("[PAD{}]", id);
  const std::vector<std::string>& spellings = definition.bpe.vocabulary.spellings();
  for (Size id = 0; id < std::ssize(spellings); ++id) {
    if (!spellings[id].empty()) put(id, spellings[id], ordinary);
  }
  for (const AddedToken& token : definition.added_tokens) {
    put(token.id, token.content, token.special ? control : user_defined);
  }
  std::vector<std::string> merges;
  merges.reserve(definition.bpe.merges.size());
  for (const auto& [left, right] : definition.bpe.merges) {
    merges.push_back(fmt::format("{} {}", left, right));
  }
  header.text("tokenizer.ggml.model", "gpt2");
  header.text("tokenizer.ggml.pre", *pre);
  header.texts("tokenizer.ggml.tokens", tokens);
  header.integers("tokenizer.ggml.token_type", types);
  header.texts("tokenizer.ggml.merges", merges);
  header.flag("tokenizer.ggml.add_bos_token", !definition.prompt_prefix.empty());
  header.flag("tokenizer.ggml.add_eos_token", !suffix.empty());
}

// Empty if there is no tokenizer that GGUF can hold.
std::optional<TokenizerDefinition> add_tokenizer(const std::filesystem::path& folder,
                                                 Size vocabulary, GgufHeader& header,
                                                 std::vector<std::string>& notes) {
  header.text("tokenizer.ggml.model", "no_vocab");
  const TokenizerSource found(folder);
  if (found.is_gguf || !std::filesystem::exists(found.file)) return std::nullopt;
  TokenizerDefinition definition;
  try {
    definition = found.read();
    add_vocabulary(definition, vocabulary, header);
  } catch (const Error& error) {
    notes.push_back(fmt::format(
        "left out the tokenizer and any chat template, so the file runs only on token ids: {}",
        error.what()));
    return std::nullopt;
  }
  if (definition.nfc) notes.emplace_back("left out the tokenizer's NFC step, which GGUF lacks");
  if (std::any_of(definition.added_tokens.begin(), definition.added_tokens.end(),
                  [](const AddedToken& t) { return t.lstrip || t.rstrip || t.single_word; })) {
    notes.emplace_back("left out added tokens' lstrip, rstrip and single_word, which GGUF lacks");
  }
  if (definition.bpe.unknown && !spells_every_byte(definition.bpe.vocabulary)) {
    notes.emplace_back("left out unk_token's use for bytes that have no token, which GGUF lacks");
  }
  return definition;
}

void add_templates(const std::map<std::string, std::string>& templates, GgufHeader& header) {
  std::vector<std::string> named;
  for (const auto& [name, source] : templates) {
    if (name != default_template_name) named.push_back(name);
    header.text(std::string(gguf_template_key) + (name == default_template_name ? "" : '.' + name),
                source);
  }
  if (!named.empty()) header.texts("tokenizer.chat_templates", named);
}

void add_encoder(const std::filesystem::path& folder, GgufHeader& header,
                 std::vector<std::string>& notes) {
  if (!std::filesystem::exists(folder / encoder_folder)) return;
  try {
    const std::optional<EncoderTexts> texts = encoder_texts(folder);
    if (!texts) fail("it holds no chat encoder that kogia knows");
    header.text(gguf_encoder_key, texts->json());
  } catch (const Error& error) {
    notes.push_back(fmt::format("left out the folder `encoding`: {}", error.what()));
  }
}

// Sets the ids of the tokens that tokenizer_config.json names, and keeps its other settings whole.
void add_tokenizer_config(const std::filesystem::path& folder,
                          const TokenizerDefinition& definition,
                          const std::map<std::string, std::string>& templates, GgufHeader& header,
                          std::vector<std::string>& notes) {
  Json rest = read_tokenizer_config(folder / "tokenizer.json");
  const std::map<std::string, std::string> named = template_tokens(folder);
  for (const auto& [name, key] : special_token_keys) {
    rest.erase(name);
    const auto text = named.find(name);
    std::optional<TokenId> id =
        text == named.end() ? std::nullopt : find_token(definition, text->second);
    if (text != named.end() && !text->second.empty() && !id) {
      notes.push_back(fmt::format("left out {}, which is not one of the tokenizer's tokens", name));
    }
    if (name == std::string_view("bos_token") && !definition.prompt_prefix.empty()) {
      if (id && *id != definition.prompt_prefix[0]) {
        notes.emplace_back("left out bos_token: GGUF holds only the token that starts a text");
      }
      id = definition.prompt_prefix[0];
    }
    if (id) header.count(key, *id);
    const auto uses = [word = name](const auto& entry) {
      return entry.second.find(word) != std::string::npos;
    };
    if (text == named.end() && header.has(key) && std::ranges::any_of(templates, uses)) {
      notes.push_back(fmt::format(
          "the chat template now gets a {}, which tokenizer_config.json does not name", name));
    }
  }
  // Other keys say these, or tokenizer.json does.
  for (const char* key : {"add_bos_token", "add_eos_token", "added_tokens_decoder", "chat_template",
                          "tokenizer_class", "auto_map"}) {
    rest.erase(key);
  }
  if (!rest.empty()) header.text(gguf_tokenizer_config_key, rest.dump());
}

}  // namespace

void add_tokenizer_keys(const std::filesystem::path& folder, const ModelConfig& model,
                        GgufHeader& header, std::vector<std::string>& notes) {
  const std::optional<TokenizerDefinition> definition =
      add_tokenizer(folder, model.vocabulary, header, notes);
  add_generation_keys(folder, model, definition.value_or(TokenizerDefinition()), header, notes);
  if (definition) {
    const std::map<std::string, std::string> templates = chat_templates(folder);
    add_templates(templates, header);
    // Its ids replace those of the generation settings.
    add_tokenizer_config(folder, *definition, templates, header, notes);
  }
  add_encoder(folder, header, notes);
}

}  // namespace kogia
