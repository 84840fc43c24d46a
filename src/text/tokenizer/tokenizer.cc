#include "kogia/tokenizer.h"

#include "base/fail.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/files/tokenizer_source.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace kogia {
namespace {

[[noreturn]] void fail_on_missing_byte(std::string_view text, char byte) {
  const std::size_t offset = text.find(byte);  // none if normalization or a prefix made the byte
  fail("the tokenizer has no token for the byte 0x{:02X}{}; remove that character from the text",
       static_cast<unsigned char>(byte),
       offset == std::string_view::npos ? "" : fmt::format(" at byte offset {}", offset));
}

void check_token_count(const std::vector<TokenId>& ids, Size most) {
  if (std::ssize(ids) > most) throw TooManyTokens("the text has more tokens than are allowed");
}

// Other added tokens are words or runs of spaces, which a user's text must keep.
bool is_tag(std::string_view content) {
  return content.size() > 2 && (content.starts_with('<') || content.starts_with('[') ||
                                content.find("｜") != std::string_view::npos);
}

}  // namespace

struct Tokenizer::Parts {
  struct Token {
    std::string spelling;
    std::string bytes;
    bool special = false;
    bool control = false;
  };

  struct Finders {
    void add(const AddedToken& token) { (token.normalized ? normalized : raw).add(token); }

    AddedTokenFinder raw;  // before normalization
    AddedTokenFinder normalized;
  };

  explicit Parts(TokenizerDefinition definition)
      : nfc(definition.nfc),
        pre_tokenizer(definition.splits),
        bpe(std::move(definition.bpe)),
        prompt_prefix(std::move(definition.prompt_prefix)),
        prompt_suffix(std::move(definition.prompt_suffix)),
        end_of_text(definition.end_of_text) {
    const auto& spellings = bpe.vocabulary().spellings();
    tokens.reserve(spellings.size() + definition.added_tokens.size());
    for (const std::string& spelling : spellings) tokens.push_back({spelling, unspell(spelling)});
    for (AddedToken& added : definition.added_tokens) {
      if (added.id >= std::ssize(tokens)) tokens.resize(added.id + 1);
      Token& token = tokens[added.id];
      if (token.spelling.empty()) token.spelling = token.bytes = added.content;
      token.special = added.special;
      token.control = added.special || is_tag(added.content);
      if (token.control) controls.add(added);
      if (added.normalized && nfc) added.content = to_nfc(added.content);
      all_added.add(added);
      if (!added.special) plain_added.add(added);
      if (!token.control) word_added.add(added);
    }
  }

  [[nodiscard]] const Token& token(TokenId id) const {
    static const Token lacking;
    return id >= 0 && id < std::ssize(tokens) ? tokens[id] : lacking;
  }

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, const Finders& added,
                                            Size most = unlimited) const;
  // Appends ids, none of which is a control token's. A character that has no tokens becomes U+FFFD:
  // it may be in a tool's result, which would come back with every turn.
  void encode_words(std::string_view text, std::vector<TokenId>& ids, Size most) const;

  Finders all_added;
  Finders plain_added;  // without the special ones
  Finders word_added;   // without the control tokens
  AddedTokenFinder controls;
  bool nfc;
  PreTokenizer pre_tokenizer;
  Bpe bpe;

  std::vector<Token> tokens;  // by id
  std::vector<TokenId> prompt_prefix;
  std::vector<TokenId> prompt_suffix;
  std::optional<TokenId> end_of_text;
};

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  TokenizerDefinition definition = source.read();
  try {
    parts_ = std::make_shared<const Parts>(std::move(definition));
  } catch (const Error& error) {
    fail("{}: {}", source.file.string(), error.what());
  }
}

std::vector<TokenId> Tokenizer::Parts::encode(std::string_view text, const Finders& added,
                                              Size most) const {
  require_utf8(text);
  std::vector<TokenId> ids;
  Matcher matcher;
  Bpe::Workspace workspace;
  const PreTokenizer::Visit encode_piece = [&](std::string_view piece) {
    if (const auto byte = bpe.missing_byte(piece)) fail_on_missing_byte(text, *byte);
    bpe.encode(piece, workspace, ids, most);
    check_token_count(ids, most);
  };
  const auto encode_ordinary = [&](std::string_view ordinary) {
    pre_tokenizer.split(ordinary, matcher, encode_piece);
  };
  added.raw.encode(text, ids, [&](std::string_view gap) {
    const std::string normal = nfc ? to_nfc(gap) : "";
    added.normalized.encode(nfc ? normal : gap, ids, encode_ordinary);
  });
  check_token_count(ids, most);
  return ids;
}

void Tokenizer::Parts::encode_words(std::string_view text, std::vector<TokenId>& ids,
                                    Size most) const {
  std::string mended;
  if (bpe.missing_byte(text)) {
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view character = rest.substr(0, first_character(rest).bytes);
      mended += bpe.missing_byte(character) ? "\uFFFD" : character;
      rest.remove_prefix(character.size());
    }
    text = mended;
  }
  Bpe::Workspace workspace;
  for (const TokenId id : encode(text, word_added, most - std::ssize(ids))) {
    if (!token(id).control) {
      ids.push_back(id);
      continue;
    }
    // The merges lead to it too.
    for (const char& byte : token(id).bytes) {
      if (bpe.missing_byte({&byte, 1})) fail_on_missing_byte(text, byte);
      bpe.encode({&byte, 1}, workspace, ids);
    }
  }
}

std::vector<TokenId> Tokenizer::encode_marked(std::string_view text,
                                              std::span<const std::string_view> markup,
                                              Size most_tokens) const {
  require_utf8(text);
  std::vector<TokenId> ids;
  parts_->controls.encode(text, markup, ids, [&](std::string_view gap) {
    parts_->encode_words(gap, ids, most_tokens);
  });
  check_token_count(ids, most_tokens);
  return ids;
}

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  return parts_->encode(text, parts_->all_added);
}

std::vector<TokenId> Tokenizer::encode_plain(std::string_view text) const {
  return parts_->encode(text, parts_->plain_added);
}

std::vector<TokenId> Tokenizer::encode_prompt(std::string_view text, Size most_tokens) const {
  std::vector<TokenId> ids = parts_->encode(text, parts_->all_added, most_tokens);
  const auto& prefix = parts_->prompt_prefix;
  const auto& suffix = parts_->prompt_suffix;
  // A text that opens with the prefix's first token was framed by its writer.
  const bool opened = !ids.empty() && !prefix.empty() && ids.front() == prefix.front();
  const bool closed = !ids.empty() && !suffix.empty() && ids.back() == suffix.back();
  if (!opened) ids.insert(ids.begin(), prefix.begin(), prefix.end());
  if (!closed) ids.insert(ids.end(), suffix.begin(), suffix.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  TextStream stream(*this);
  std::string text;
  for (const TokenId id : ids) text += stream.push(id);
  text += stream.finish();
  return text;
}

std::string_view Tokenizer::bytes(TokenId id) const { return parts_->token(id).bytes; }
std::string Tokenizer::spelling(TokenId id) const { return parts_->token(id).spelling; }
bool Tokenizer::is_special(TokenId id) const { return parts_->token(id).special; }
bool Tokenizer::is_control(TokenId id) const { return parts_->token(id).control; }
std::span<const TokenId> Tokenizer::prompt_prefix() const { return parts_->prompt_prefix; }
std::optional<TokenId> Tokenizer::end_of_text() const { return parts_->end_of_text; }
Size Tokenizer::size() const { return std::ssize(parts_->tokens); }

}  // namespace kogia
