#include "text/tokenizer/files/tokenizer_writer.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "text/tokenizer/files/tokenizer_json.h"

namespace kogia {
namespace {

// As an added token or the vocabulary spells it. Empty for an id that the tokenizer lacks.
std::string spelling_of(const TokenizerDefinition& definition, Size id) {
  for (const AddedToken& token : definition.added_tokens) {
    if (token.id == id) return token.content;
  }
  const Vocabulary& vocabulary = definition.bpe.vocabulary;
  return vocabulary.has(id) ? vocabulary.spellings()[id] : "";
}

Json byte_level_step(bool prefix_space) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", prefix_space},
          {"trim_offsets", false},
          {"use_regex", false}};
}

Json pre_tokenizer_json(const std::vector<SplitRule>& splits) {
  Json steps = Json::array();
  for (const SplitRule& rule : splits) {
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", rule.pattern}}},
                     {"behavior", split_behavior_names[static_cast<int>(rule.behavior)]},
                     {"invert", rule.invert}});
  }
  steps.push_back(byte_level_step(false));  // no GGUF tokenizer adds a space
  return {{"type", "Sequence"}, {"pretokenizers", steps}};
}

Json post_processor_json(const TokenizerDefinition& definition) {
  if (definition.prompt_prefix.empty() && definition.prompt_suffix.empty()) {
    return byte_level_step(false);
  }
  Json processor = {{"type", "TemplateProcessing"}};
  const auto add_tokens = [&](const char* form, const std::vector<TokenId>& ids) {
    for (const TokenId id : ids) {
      const std::string text = spelling_of(definition, id);
      processor[form].push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
      processor["special_tokens"][text] = {
          {"id", text}, {"ids", Json::array({id})}, {"tokens", Json::array({text})}};
    }
  };
  const auto add_text = [&](const char* form, const char* name) {
    add_tokens(form, definition.prompt_prefix);
    processor[form].push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
    add_tokens(form, definition.prompt_suffix);
  };
  add_text("single", "A");
  add_text("pair", "A");
  add_text("pair", "B");
  return processor;
}

}  // namespace

std::string tokenizer_json_text(const TokenizerDefinition& definition) {
  const BpeDefinition& bpe = definition.bpe;
  Json model = {{"type", "BPE"},
                {"fuse_unk", bpe.fuse_unknown},
                {"ignore_merges", bpe.ignore_merges},
                {"merges", Json::array()}};
  if (bpe.unknown) model["unk_token"] = spelling_of(definition, *bpe.unknown);
  Json& vocabulary = model["vocab"] = Json::object();
  for (Size id = 0; id < std::ssize(bpe.vocabulary.spellings()); ++id) {
    if (bpe.vocabulary.has(id)) vocabulary[bpe.vocabulary.spellings()[id]] = id;
  }
  for (const auto& [left, right] : bpe.merges)
    model["merges"].push_back(Json::array({left, right}));

  Json added = Json::array();
  for (const AddedToken& token : definition.added_tokens) {
    // The `tokenizers` library numbers an added token itself, unless the vocabulary has it.
    vocabulary[token.content] = token.id;
    added.push_back({{"id", token.id},
                     {"content", token.content},
                     {"special", token.special},
                     {"single_word", token.single_word},
                     {"lstrip", token.lstrip},
                     {"rstrip", token.rstrip},
                     {"normalized", token.normalized}});
  }
  const Json file = {{"version", "1.0"},
                     {"added_tokens", std::move(added)},
                     {"normalizer", definition.nfc ? Json{{"type", "NFC"}} : Json()},
                     {"pre_tokenizer", pre_tokenizer_json(definition.splits)},
                     {"post_processor", post_processor_json(definition)},
                     {"decoder", byte_level_step(false)},
                     {"model", std::move(model)}};
  return file.dump() + '\n';
}

}  // namespace kogia
