#include "convert/gguf_tokenizer_keys.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "kogia/tokenizer.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"
#include "text/gguf_splits.h"
#include "text/tokenizer_json.h"

namespace kogia {
namespace {

enum GgufTokenType : std::int32_t { ordinary = 1, control = 3, user_defined = 4, unused = 5 };

Json settings_in(const std::filesystem::path& file) {
  Json settings = std::filesystem::exists(file) ? read_json(file) : Json::object();
  if (!settings.is_object()) fail("{} must hold a JSON object", file.string());
  return settings;
}

// Those of the ids under `key`, one or a list, that the model has.
std::vector<TokenId> listed_ids(const Json& settings, const char* key, Size vocabulary) {
  std::vector<TokenId> ids;
  for (const Json& id : settings.value(key, Json())) {
    if (id.is_number_integer() && id >= 0 && id < vocabulary) ids.push_back(id.get<TokenId>());
  }
  return ids;
}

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
TokenizerDefinition add_tokenizer(const std::filesystem::path& folder, Size vocabulary,
                                  GgufHeader& header, std::vector<std::string>& notes) {
  header.text("tokenizer.ggml.model", "no_vocab");
  if (!std::filesystem::exists(folder / "tokenizer.json")) return TokenizerDefinition();
  TokenizerDefinition definition;
  try {
    definition = read_tokenizer_json(folder / "tokenizer.json");
    add_vocabulary(definition, vocabulary, header);
  } catch (const Error& error) {
    notes.push_back(fmt::format("left out the tokenizer, so the file runs only on token ids: {}",
                                error.what()));
    return TokenizerDefinition();
  }
  std::vector<std::string> named;
  for (const auto& [name, source] : chat_templates(folder)) {
    if (name != default_template_name) named.push_back(name);
    header.text(std::string(gguf_template_key) + (name == default_template_name ? "" : '.' + name),
                source);
  }
  if (!named.empty()) header.texts("tokenizer.chat_templates", named);
  if (definition.nfc) notes.emplace_back("left out the tokenizer's NFC step, which GGUF lacks");
  if (std::any_of(definition.added_tokens.begin(), definition.added_tokens.end(),
                  [](const AddedToken& t) { return t.lstrip || t.rstrip || t.single_word; })) {
    notes.emplace_back("left out added tokens' lstrip, rstrip and single_word, which GGUF lacks");
  }
  return definition;
}

void add_encoder(const std::filesystem::path& folder, GgufHeader& header,
                 std::vector<std::string>& notes) {
  if (!std::filesystem::exists(folder / "encoding")) return;
  try {
    const std::optional<EncoderTexts> texts = encoder_texts(folder);
    if (!texts) fail("it holds no chat encoder that kogia knows");
    header.text(gguf_encoder_key, texts->json());
  } catch (const Error& error) {
    notes.push_back(fmt::format("left out the folder `encoding`: {}", error.what()));
  }
}

void add_sampling(const Json& generation, GgufHeader& header, std::vector<std::string>& notes) {
  const auto carry = [&](const char* name, const char* key) {
    if (const Json value = generation.value(name, Json()); value.is_number()) {
      header.number(fmt::format("general.sampling.{}", key), value.get<double>());
    }
  };
  carry("repetition_penalty", "penalty_repeat");
  if (generation.value("do_sample", Json()) != true) {
    // A chat would use these, but in GGUF any of them turns sampling on for `generate` too.
    for (const char* name : {"temperature", "top_k", "top_p", "min_p"}) {
      if (!generation.value(name, Json()).is_number()) continue;
      notes.push_back(fmt::format("left out {}, which GGUF holds only with do_sample", name));
    }
    return;
  }
  header.number("general.sampling.temp", 1);
  carry("temperature", "temp");
  carry("top_p", "top_p");
  carry("min_p", "min_p");
  if (const Json top_k = generation.value("top_k", Json()); top_k.is_number_unsigned()) {
    header.count("general.sampling.top_k", top_k.get<Size>());
  }
}

}  // namespace

void add_tokenizer_keys(const std::filesystem::path& folder, Size vocabulary, GgufHeader& header,
                        std::vector<std::string>& notes) {
  const TokenizerDefinition definition = add_tokenizer(folder, vocabulary, header, notes);
  const Json config = settings_in(folder / "config.json");
  const Json generation = settings_in(folder / "generation_config.json");
  add_sampling(generation, header, notes);

  const std::vector<TokenId> begin = definition.prompt_prefix.empty()
                                         ? listed_ids(config, "bos_token_id", vocabulary)
                                         : definition.prompt_prefix;
  if (!begin.empty()) header.count("tokenizer.ggml.bos_token_id", begin[0]);
  std::vector<TokenId> ends = listed_ids(generation, "eos_token_id", vocabulary);
  if (ends.empty()) ends = listed_ids(config, "eos_token_id", vocabulary);
  if (definition.end_of_text) {
    std::erase(ends, *definition.end_of_text);
    ends.insert(ends.begin(), *definition.end_of_text);
  }
  constexpr std::array end_keys = {"eos", "eot", "eom"};
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (i < end_keys.size()) {
      header.count(fmt::format("tokenizer.ggml.{}_token_id", end_keys[i]), ends[i]);
    } else {
      notes.push_back(fmt::format("left out end-of-text id {}: GGUF holds three", ends[i]));
    }
  }
  add_encoder(folder, header, notes);
}

}  // namespace kogia
