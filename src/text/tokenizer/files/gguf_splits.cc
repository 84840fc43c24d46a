#include "text/tokenizer/files/gguf_splits.h"

#include <algorithm>
#include <string>

#include "text/tokenizer/files/tiktoken.h"
#include "text/tokenizer/files/tokenizer_json.h"

// Patterns are spelled as the models' own tokenizer.json files spell them, so that gguf_pre_name
// knows those.

namespace kogia {
namespace {

// deepseek-llm's fixed list of cased letters.
constexpr std::string_view cased_words =
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-"
    "\u02af\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    "\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    "\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    "\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-"
    "\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d"
    "\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4"
    "\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e"
    "\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\U00010400-\U0001044f"
    "\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2"
    "\U000118a0-\U000118df\U0001e900-\U0001e943]+";
constexpr std::string_view cased_punctuation =
    "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+";
constexpr std::string_view asian_runs = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+";
constexpr std::string_view v3_asian_runs = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+";
constexpr std::string_view v3_words =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|)"
    R"( ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view one_digit = R"(\p{N})";
constexpr std::string_view all_digits = R"(\p{N}+)";

// Line ends may be written as themselves or as escapes, and Digits is a Split by another name.
std::string usual_spelling(std::string_view pattern) {
  if (pattern == digit_pattern) return std::string(one_digit);
  std::string text;
  for (const char c : pattern) text += c == '\r' ? "\\r" : c == '\n' ? "\\n" : std::string(1, c);
  return text;
}

}  // namespace

std::span<const GgufSplits> gguf_splits() {
  static const std::vector<GgufSplits> table = {
      {{"deepseek-v3", "joyai-llm", "hunyuan-dense"}, {R"(\p{N}{1,3})", v3_asian_runs, v3_words}},
      {{"deepseek-llm"},
       {R"([\r\n])", cased_words, cased_punctuation, R"(\s+$)", asian_runs, all_digits}},
      // The same, as its tokenizer.json has it. The vocabulary merges no digits.
      {{"deepseek-llm"},
       {R"([\r\n])", cased_words, cased_punctuation, R"(\s+$)", asian_runs, one_digit}},
      {{"deepseek-coder"}, {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", asian_runs, one_digit}},
      {{"glm4", "chatglm-bpe"}, {llama3_words}, true, false, "[gMASK]"},
      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "pixtral", "midm-2.0"},
       {llama3_words},
       true,
       true},
      {{"kimi-k2"}, {kimi_pattern}, true},
      {{"smaug-bpe", "dbrx"}, {llama3_words}},
      {{"qwen2", "deepseek-r1-qwen", "megrez", "kormo"}, {qwen2_words}},
      {{"smollm", "minerva-7b", "refact", "starcoder"}, {one_digit, gpt2_pattern}},
      {{"gpt-2"}, {gpt2_pattern}},
      {{"default"}, {R"([\p{P}\$\+<=>\^~\|]+)", gpt2_pattern, all_digits, "[0-9][0-9][0-9]"}},
  };
  return table;
}

const GgufSplits* find_gguf_splits(std::string_view pre) {
  for (const GgufSplits& splits : gguf_splits()) {
    if (std::find(splits.names.begin(), splits.names.end(), pre) != splits.names.end()) {
      return &splits;
    }
  }
  return nullptr;
}

std::optional<std::string_view> gguf_pre_name(const TokenizerDefinition& definition) {
  const auto same = [](const SplitRule& rule, std::string_view pattern) {
    return rule.behavior == SplitRule::Behavior::isolated && !rule.invert && !rule.prefix_space &&
           usual_spelling(rule.pattern) == pattern;
  };
  for (const GgufSplits& splits : gguf_splits()) {
    if (splits.ignore_merges == definition.bpe.ignore_merges &&
        (splits.mark.empty() || find_token(definition, std::string(splits.mark))) &&
        std::equal(definition.splits.begin(), definition.splits.end(), splits.patterns.begin(),
                   splits.patterns.end(), same)) {
      return splits.names[0];
    }
  }
  return std::nullopt;
}

}  // namespace kogia
