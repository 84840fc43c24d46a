#include "train/data/bpe_trainer.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "train/data/merges.h"

namespace kogia {
namespace {

// Longer pieces are counted in stretches, which bounds both a token and the cost of a merge.
constexpr std::size_t longest_word = 64;

constexpr std::array<const char*, 2> special_tokens = {"<|beginoftext|>", "<|endoftext|>"};

constexpr std::string_view tokenizer_settings = R"({
  "version": "1.0", "truncation": null, "padding": null, "normalizer": null,
  "pre_tokenizer":
    {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
  "decoder":
    {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
  "post_processor": {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<|beginoftext|>", "type_id": 0}},
               {"Sequence": {"id": "A", "type_id": 0}}],
    "pair": [{"SpecialToken": {"id": "<|beginoftext|>", "type_id": 0}},
             {"Sequence": {"id": "A", "type_id": 0}},
             {"SpecialToken": {"id": "<|beginoftext|>", "type_id": 1}},
             {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens":
      {"<|beginoftext|>": {"id": "<|beginoftext|>", "ids": [0], "tokens": ["<|beginoftext|>"]}}
  },
  "model": {"type": "BPE", "dropout": null, "unk_token": null, "byte_fallback": false, "merges": []}
})";

constexpr std::string_view tokenizer_config = R"({
  "tokenizer_class": "PreTrainedTokenizerFast",
  "bos_token": "<|beginoftext|>",
  "eos_token": "<|endoftext|>",
  "add_bos_token": true,
  "add_eos_token": false,
  "clean_up_tokenization_spaces": false
}
)";

WordCounts count_words(const Documents& data, Size sample_bytes, const ProgressCallback& progress) {
  const SplitRule rule{.pattern = std::string(gpt2_pattern)};
  const PreTokenizer pre_tokenizer({&rule, 1});
  Matcher matcher;
  WordCounts words;
  const PreTokenizer::Visit count = [&](std::string_view piece) {
    for (std::size_t start = 0; start < piece.size(); start += longest_word) {
      ++words[std::string(piece.substr(start, longest_word))];
    }
  };
  const double share = static_cast<double>(sample_bytes) / static_cast<double>(data.bytes);
  double seen = 0;
  double taken = 0;
  const auto sample = [&](const DocumentPart& part) {
    const auto bytes = static_cast<double>(part.text.size());
    if (taken <= share * seen) {
      pre_tokenizer.split(part.text, matcher, count);
      taken += bytes;
    }
    seen += bytes;
  };
  data.read(sample, "counting words", progress);
  return words;
}

std::string tokenizer_json(std::span<const Merge> merges) {
  Json json = parse_json(tokenizer_settings, "the tokenizer's settings");
  Json& model = json["model"];
  TokenId id = 0;
  for (const char* content : special_tokens) {
    json["added_tokens"].push_back({{"id", id},
                                    {"content", content},
                                    {"special", true},
                                    {"single_word", false},
                                    {"lstrip", false},
                                    {"rstrip", false},
                                    {"normalized", false}});
    model["vocab"][content] = id++;
  }
  std::vector<std::string> spellings;  // by symbol
  spellings.reserve(256 + merges.size());
  for (int byte = 0; byte < 256; ++byte) {
    spellings.push_back(spell(std::string(1, static_cast<char>(byte))));
  }
  for (const auto& [left, right] : merges) {
    model["merges"].push_back(spellings[left] + " " + spellings[right]);
    spellings.push_back(spellings[left] + spellings[right]);
  }
  for (const std::string& spelling : spellings) model["vocab"][spelling] = id++;
  return json.dump(1) + "\n";
}

}  // namespace

TrainedTokenizer train_tokenizer(const Documents& data, Size vocabulary_size,
                                 const ProgressCallback& progress, Size sample_bytes) {
  constexpr Size smallest = TrainedTokenizer::smallest_size;
  if (vocabulary_size < smallest) {
    fail("a vocabulary of {} is too small: the bytes and the special tokens take {}",
         vocabulary_size, smallest);
  }
  const WordCounts words = count_words(data, sample_bytes, progress);
  const std::vector<Merge> merges = learn_merges(words, vocabulary_size - smallest, progress);
  return {tokenizer_json(merges), std::string(tokenizer_config), smallest + std::ssize(merges)};
}

}  // namespace kogia
