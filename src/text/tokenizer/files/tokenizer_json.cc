#include "text/tokenizer/files/tokenizer_json.h"

#include <algorithm>
#include <map>

#include "text/json_field.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/files/tokenizer_file.h"
#include "text/tokenizer/pattern_syntax.h"

namespace kogia {
namespace {

using Behavior = SplitRule::Behavior;

[[noreturn]] void refuse_setting(const JsonField& setting, std::string_view supported) {
  setting.refuse(fmt::format("is {:.100}, which is not supported: use {}",
                             setting.value().is_primitive() ? setting.value().dump() : "set",
                             supported));
}

// The steps of a component, which is null, one step, or a Sequence with its steps under `key`.
std::vector<JsonField> steps_of(const JsonField& component, const std::string& key) {
  if (!component) return {};
  if (component["type"].text() != "Sequence") return {component};
  std::vector<JsonField> steps;
  for (const JsonField& item : component[key].required().items()) {
    for (JsonField& step : steps_of(item, key)) steps.push_back(std::move(step));
  }
  return steps;
}

bool is_below(const Json& id, std::size_t limit) {
  return id.is_number_unsigned() && id.get<std::uint64_t>() < limit;
}

// Tables are indexed by id, so ids may leave gaps but not run far ahead of their number.
std::size_t id_limit(std::size_t tokens) { return 2 * tokens + 65'536; }

[[noreturn]] void refuse_id(const JsonField& id, std::size_t limit) {
  id.refuse(fmt::format("must be a whole number from 0 to {}", limit - 1));
}

Vocabulary read_vocabulary(const JsonField& vocab, const TokenizerFile& file) {
  if (!vocab.value().is_object()) vocab.refuse("must be an object of spellings and their ids");
  const std::size_t limit = id_limit(file.vocab.size());
  std::vector<std::string> spellings(file.vocab.size());
  for (const auto& [spelling, number] : file.vocab) {
    if (!is_below(number, limit)) refuse_id(vocab[spelling], limit);
    const auto id = number.get<std::size_t>();
    if (id >= spellings.size()) spellings.resize(id + 1);
    if (!spellings[id].empty()) {
      vocab[spelling].refuse(fmt::format("has the same id as \"{:.100}\"", spellings[id]));
    }
    spellings[id] = spelling;
  }
  return Vocabulary(std::move(spellings));
}

std::vector<std::pair<std::string, std::string>> read_merges(const JsonField& field) {
  std::vector<std::pair<std::string, std::string>> merges;
  merges.reserve(field.list().size());
  for (const Json& merge : field.list()) {
    const auto* line = merge.get_ptr<const std::string*>();
    if (line != nullptr && std::count(line->begin(), line->end(), ' ') == 1) {
      const std::size_t space = line->find(' ');
      merges.emplace_back(line->substr(0, space), line->substr(space + 1));
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() &&
               merge[1].is_string()) {
      merges.emplace_back(merge[0].get<std::string>(), merge[1].get<std::string>());
    } else {
      field.item(merges.size()).refuse(R"(must be "left right" or ["left", "right"])");
    }
  }
  return merges;
}

BpeDefinition read_model(const JsonField& model, const TokenizerFile& file) {
  constexpr std::string_view supported = "a byte-level BPE tokenizer";
  if (model["type"] && model["type"].text() != "BPE") refuse_setting(model["type"], supported);
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key] && !model[key].text().empty()) refuse_setting(model[key], supported);
  }
  if (model["dropout"] && as_python_number(model["dropout"].value()) != 0)
    refuse_setting(model["dropout"], "null");

  BpeDefinition bpe;
  bpe.vocabulary = read_vocabulary(model["vocab"], file);
  // It does nothing without tokens to fall back on, or where every byte has its own.
  if (model["byte_fallback"].flag_or(false) && bpe.vocabulary.find("<0x80>") &&
      !spells_every_byte(bpe.vocabulary)) {
    refuse_setting(model["byte_fallback"], supported);
  }
  bpe.merges = read_merges(model["merges"].required());
  bpe.fuse_unknown = model["fuse_unk"].flag_or(false);
  bpe.ignore_merges = model["ignore_merges"].flag_or(false);
  // Files often name an unknown token that they lack, and never need.
  if (model["unk_token"]) bpe.unknown = bpe.vocabulary.find(model["unk_token"].text());
  return bpe;
}

// As in `tokenizers`, the ids written here decide nothing: a token keeps its id in the
// vocabulary, or else takes the next one after it.
std::vector<AddedToken> read_added_tokens(const JsonField& added, const Vocabulary& vocabulary,
                                          std::size_t vocab_entries) {
  std::vector<AddedToken> tokens;
  const std::size_t limit = id_limit(vocab_entries + added.list().size());
  auto next_id = static_cast<TokenId>(vocab_entries);
  std::map<std::string_view, std::size_t> places;
  for (const JsonField& entry : added.items()) {
    if (!is_below(entry["id"].value(), limit)) refuse_id(entry["id"], limit);
    const std::string& content = entry["content"].text();
    if (content.empty()) continue;
    const auto [place, is_new] = places.try_emplace(content, tokens.size());
    if (is_new) {
      const auto listed = vocabulary.find(content);
      if (!listed && vocabulary.has(next_id)) {
        entry.refuse(fmt::format("would get id {}, which model.vocab already uses", next_id));
      }
      tokens.push_back({content, listed ? *listed : next_id++});
    }
    AddedToken& token = tokens[place->second];
    token.special = entry["special"].flag_or(false);
    token.single_word = entry["single_word"].flag_or(false);
    token.lstrip = entry["lstrip"].flag_or(false);
    token.rstrip = entry["rstrip"].flag_or(false);
    token.normalized = entry["normalized"].flag_or(!token.special);
  }
  return tokens;
}

Behavior read_behavior(const JsonField& behavior) {
  const std::string& name = behavior.text();
  for (std::size_t i = 0; i < split_behavior_names.size(); ++i) {
    if (name == split_behavior_names[i]) return static_cast<Behavior>(i);
  }
  refuse_setting(behavior, "Isolated, Removed, MergedWithPrevious, MergedWithNext or Contiguous");
}

std::vector<SplitRule> read_splits(const JsonField& pre_tokenizer) {
  std::vector<SplitRule> splits;
  bool byte_level = false;
  for (const JsonField& step : steps_of(pre_tokenizer, "pretokenizers")) {
    const std::string& type = step["type"].text();
    if (byte_level) step.refuse("comes after ByteLevel, which is supported only as the last step");
    if (type == "Split") {
      const JsonField literal = step["pattern"]["String"];
      splits.push_back({literal ? literal_pattern(literal.text()) : step["pattern"]["Regex"].text(),
                        read_behavior(step["behavior"]), step["invert"].flag_or(false)});
    } else if (type == "Digits") {
      const bool individual = step["individual_digits"].flag_or(false);
      splits.push_back(
          {std::string(digit_pattern), individual ? Behavior::isolated : Behavior::contiguous});
    } else if (type == "ByteLevel") {
      byte_level = true;
      const bool use_regex = step["use_regex"].flag_or(true);
      const bool prefix_space = step["add_prefix_space"].flag_or(true);
      if (use_regex || prefix_space) {
        splits.push_back({.pattern = std::string(use_regex ? gpt2_pattern : R"([\s\S]+)"),
                          .prefix_space = prefix_space});
      }
    } else {
      refuse_setting(step["type"], "a tokenizer with Split, Digits and ByteLevel steps");
    }
  }
  if (!byte_level) pre_tokenizer.refuse("has no ByteLevel step: only byte-level BPE is supported");
  return splits;
}

bool has_id(const TokenizerDefinition& definition, const Json& number) {
  if (!is_below(number, INT32_MAX)) return false;
  const auto id = number.get<TokenId>();
  const auto& added = definition.added_tokens;
  return definition.bpe.vocabulary.has(id) ||
         std::any_of(added.begin(), added.end(), [&](const auto& token) { return token.id == id; });
}

void read_template(const JsonField& processor, TokenizerDefinition& definition) {
  int sequences = 0;
  for (const JsonField& part : processor["single"].items()) {
    if (part["Sequence"]) {
      ++sequences;
      continue;
    }
    const JsonField token = processor["special_tokens"][part["SpecialToken"]["id"].text()];
    for (const JsonField& id : token["ids"].required().items()) {
      if (!has_id(definition, id.value())) id.refuse("is not the id of a token");
      auto& side = sequences == 0 ? definition.prompt_prefix : definition.prompt_suffix;
      side.push_back(id.value().get<TokenId>());
    }
  }
  if (sequences != 1) processor["single"].refuse("must hold the text once");
}

// Returns whether there is a template.
bool read_post_processor(const JsonField& post_processor, TokenizerDefinition& definition) {
  bool found = false;
  for (const JsonField& step : steps_of(post_processor, "processors")) {
    const std::string& type = step["type"].text();
    if (type == "ByteLevel") continue;  // it changes only offsets
    if (type != "TemplateProcessing" || found) {
      refuse_setting(step["type"], "a tokenizer with ByteLevel and at most one TemplateProcessing");
    }
    read_template(step, definition);
    found = true;
  }
  return found;
}

Json read_object_if_present(const std::string& file) {
  std::error_code absent;
  const Json json = std::filesystem::exists(file, absent) ? read_json(file) : Json::object();
  return JsonField(json, file).value();
}

}  // namespace

const std::string& token_text(const JsonField& name) {
  return name.value().is_object() ? name["content"].text() : name.text();
}

std::optional<TokenId> find_token(const TokenizerDefinition& definition, const std::string& text) {
  if (text.empty()) return std::nullopt;
  for (const AddedToken& token : definition.added_tokens) {
    if (token.content == text) return token.id;
  }
  return definition.bpe.vocabulary.find(text);
}

Json read_tokenizer_config(const std::filesystem::path& path) {
  Json config = read_object_if_present(tokenizer_config_path(path));
  const Json older = read_object_if_present(path.parent_path() / special_tokens_file);
  for (const auto& entry : older.items()) {
    if (config[entry.key()].is_null()) config[entry.key()] = entry.value();
  }
  return config;
}

void read_prompt_tokens(const std::filesystem::path& path, bool has_template,
                        TokenizerDefinition& definition) {
  const std::string file = tokenizer_config_path(path);
  const Json json = read_tokenizer_config(path);
  const JsonField config(json, file);
  // A name that is left over from another tokenizer matters only if a prompt is to hold it.
  const auto add_if = [&](const char* flag, const JsonField& name, std::vector<TokenId>& side) {
    if (!config[flag].flag_or(false) || !name || token_text(name).empty()) return;
    const std::optional<TokenId> id = find_token(definition, token_text(name));
    if (!id)
      name.refuse(fmt::format("is \"{:.100}\", which the tokenizer lacks", token_text(name)));
    side.push_back(*id);
  };
  if (const JsonField end = config["eos_token"]) {
    definition.end_of_text = find_token(definition, token_text(end));
  }
  // DeepSeek's files have no template, and ask for BOS here alone.
  if (has_template) return;
  add_if("add_bos_token", config["bos_token"], definition.prompt_prefix);
  add_if("add_eos_token", config["eos_token"], definition.prompt_suffix);
}

TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path) {
  const std::string name = path.string();
  const TokenizerFile file = parse_tokenizer_file(name);
  const JsonField root(file.settings, name);

  TokenizerDefinition definition;
  definition.bpe = read_model(root["model"].required(), file);
  definition.added_tokens =
      read_added_tokens(root["added_tokens"], definition.bpe.vocabulary, file.vocab.size());
  definition.splits = read_splits(root["pre_tokenizer"]);
  for (const JsonField& step : steps_of(root["normalizer"], "normalizers")) {
    if (step["type"].text() != "NFC")
      refuse_setting(step["type"], "a tokenizer with NFC or no normalizer");
    definition.nfc = true;
  }
  for (const JsonField& step : steps_of(root["decoder"], "decoders")) {
    if (step["type"].text() != "ByteLevel")
      refuse_setting(step["type"], "a byte-level BPE tokenizer");
  }
  // `truncation` and `padding` are what the last caller asked for. Transformers resets both.
  const bool has_template = read_post_processor(root["post_processor"], definition);
  read_prompt_tokens(path, has_template, definition);
  return definition;
}

}  // namespace kogia
