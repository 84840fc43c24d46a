#include "text/tokenizer/files/tiktoken.h"

#include <openssl/evp.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>

#include "base/ascii.h"
#include "base/fs/files.h"
#include "io/lfs_pointer.h"
#include "text/json_field.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr Size largest_rank_file = 32'000'000;
constexpr std::size_t longest_ranked_token = 1024;  // bytes; finding its merge takes their square
constexpr Size reserved_tokens = 256;               // after the ranked ones

// -1 for anything but a whole number.
Size whole_number(std::string_view text) {
  Size number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? number : -1;
}

// Empty if it is not base64.
std::string token_bytes(std::string_view base64) {
  if (base64.size() % 4 != 0) return {};
  std::string bytes(base64.size() / 4 * 3, '\0');
  const std::size_t padding = base64.size() - std::min(base64.find('='), base64.size());
  if (padding > 2 || EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(base64.data()),
                                     static_cast<int>(base64.size())) != std::ssize(bytes)) {
    return {};
  }
  bytes.resize(bytes.size() - padding);
  return bytes;
}

// Each line has a token's bytes in base64, and its rank.
Vocabulary read_ranks(const std::string& file) {
  const std::string text = with_plain_newlines(read_file(file, largest_rank_file));
  refuse_lfs_pointer(text, file);
  const Size lines = std::ranges::count(text, '\n') + 1;
  std::vector<std::string> spellings;
  Size count = 0;
  std::string_view rest = text;
  for (Size number = 1; !rest.empty(); ++number) {
    const std::size_t end = std::min(rest.find('\n'), rest.size());
    const std::string_view line = trimmed(rest.substr(0, end), " \t");
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (line.empty()) continue;
    const std::size_t gap = std::min(line.find_first_of(" \t"), line.size());
    const std::string bytes = token_bytes(line.substr(0, gap));
    const Size rank = whole_number(trimmed_start(line.substr(gap), " \t"));
    if (bytes.empty() || rank < 0 || rank >= lines) {
      fail("{}: line {} must hold a token in base64, and its rank among them", file, number);
    }
    spellings.resize(std::max<Size>(std::ssize(spellings), rank + 1));
    if (!spellings[rank].empty()) fail("{}: line {} repeats the rank {}", file, number, rank);
    spellings[rank] = spell(bytes);
    ++count;
  }
  Vocabulary vocabulary(std::move(spellings));
  const bool has_gaps = count != std::ssize(vocabulary.spellings());
  if (has_gaps || !spells_every_byte(vocabulary)) {
    fail("{} is incomplete, as it lacks some {}; download it again", file,
         has_gaps ? "ranks" : "bytes");
  }
  return vocabulary;
}

// Where the two parts of a token meet in its last merge. Empty if no merges lead to it.
std::optional<std::size_t> last_merge(std::string_view token, const Vocabulary& vocabulary) {
  constexpr TokenId no_rank = std::numeric_limits<TokenId>::max();
  std::vector<std::size_t> cuts = {0};
  while (cuts.back() < token.size()) {
    cuts.push_back(cuts.back() + first_character(token.substr(cuts.back())).bytes);
  }
  if (cuts.size() > longest_ranked_token + 1) {
    fail("a token has more than {} bytes, which is not supported", longest_ranked_token);
  }
  if (cuts.size() < 3) return std::nullopt;
  const auto rank_at = [&](std::size_t i) {  // of parts i and i + 1, joined
    return vocabulary.find(token.substr(cuts[i], cuts[i + 2] - cuts[i])).value_or(no_rank);
  };
  std::vector<TokenId> ranks(cuts.size() - 2);
  for (std::size_t i = 0; i < ranks.size(); ++i) ranks[i] = rank_at(i);
  while (ranks.size() > 1) {
    const Size i = std::min_element(ranks.begin(), ranks.end()) - ranks.begin();
    if (ranks[i] == no_rank) return std::nullopt;
    cuts.erase(cuts.begin() + i + 1);
    ranks.erase(ranks.begin() + i);
    if (i > 0) ranks[i - 1] = rank_at(i - 1);
    if (i < std::ssize(ranks)) ranks[i] = rank_at(i);
  }
  return cuts[1];
}

// The ids after the ranked ones are all added tokens, whether the config names them or not.
std::vector<AddedToken> read_named_tokens(const JsonField& named, Size first) {
  std::map<Size, AddedToken> tokens;
  for (Size id = first; id < first + reserved_tokens; ++id) {
    tokens[id] = {fmt::format("<|reserved_token_{}|>", id), static_cast<TokenId>(id), true};
  }
  for (const auto& member : named.members()) {
    const JsonField entry = named[member.first];
    const Size id = whole_number(member.first);
    const Size end = first + reserved_tokens + std::ssize(named.members());
    if (id < first || id >= end) {
      entry.refuse(
          fmt::format("needs an id from {} to {}, after those of tiktoken.model", first, end - 1));
    }
    if (token_text(entry).empty()) entry.refuse("is empty");
    tokens[id] = {token_text(entry), static_cast<TokenId>(id),
                  entry.is_text() || entry["special"].flag_or(false)};
  }
  std::vector<AddedToken> all;
  all.reserve(tokens.size());
  for (auto& entry : tokens) all.push_back(std::move(entry.second));
  return all;
}

}  // namespace

// tiktoken joins the neighbours that make the token of the lowest rank. Wherever a token arises,
// the merges inside it come in the order that they have when it stands alone, so only one of its
// splits is ever used.
void merge_by_rank(BpeDefinition& bpe) {
  for (const std::string& token : bpe.vocabulary.spellings()) {
    if (const std::optional<std::size_t> cut = last_merge(token, bpe.vocabulary)) {
      bpe.merges.emplace_back(token.substr(0, *cut), token.substr(*cut));
    }
  }
  bpe.ignore_merges = true;
}

TokenizerDefinition read_tiktoken(const std::filesystem::path& path) {
  const std::string config_file = tokenizer_config_path(path);
  const Json json = read_tokenizer_config(path);
  const JsonField config(json, config_file);
  constexpr std::string_view known_class = "TikTokenTokenizer";
  if (config["tokenizer_class"].text_or(known_class) != known_class) {
    config["tokenizer_class"].refuse(
        fmt::format("must be {}, as for Kimi, since tiktoken.model does not say how text is split",
                    known_class));
  }
  TokenizerDefinition definition;
  definition.splits = {{.pattern = std::string(kimi_pattern)}};
  definition.bpe.vocabulary = read_ranks(path.string());
  try {
    merge_by_rank(definition.bpe);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  definition.added_tokens = read_named_tokens(config["added_tokens_decoder"],
                                              std::ssize(definition.bpe.vocabulary.spellings()));
  read_prompt_tokens(path, false, definition);
  return definition;
}

}  // namespace kogia
