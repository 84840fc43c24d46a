#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/fail.h"
#include "text/tokenizer/byte_alphabet.h"

namespace kogia {

Bpe::Bpe(BpeDefinition definition)
    : vocabulary_(std::move(definition.vocabulary)),
      slots_(std::bit_ceil(2 * definition.merges.size() + 1)),
      unknown_(definition.unknown),
      fuse_unknown_(definition.fuse_unknown),
      ignore_merges_(definition.ignore_merges) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = spell(std::string(1, static_cast<char>(byte)));
    byte_tokens_[byte] = vocabulary_.find(spelling).value_or(none);
  }
  for (const std::string& spelling : vocabulary_.spellings()) {
    window_ = std::max(window_, 8 * spelling.size());
  }
  for (const auto& [left, right] : definition.merges) {
    const auto rank = static_cast<std::int32_t>(merged_.size());
    const auto id_of = [&](std::string_view spelling) {
      const auto id = vocabulary_.find(spelling);
      if (!id) fail("merges[{}] needs \"{:.100}\", which is not in the vocabulary", rank, spelling);
      return *id;
    };
    const Slot slot{id_of(left), id_of(right), rank};
    slots_[slot_of(slot.left, slot.right)] = slot;
    merged_.push_back(id_of(left + right));
  }
}

std::size_t Bpe::slot_of(TokenId left, TokenId right) const {
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 24 ^ right;
  for (std::size_t probe = pair * 0x9E3779B97F4A7C15U >> 36;; ++probe) {
    const std::size_t index = probe & (slots_.size() - 1);
    const Slot& slot = slots_[index];
    if (slot.rank == none || (slot.left == left && slot.right == right)) return index;
  }
}

std::optional<char> Bpe::missing_byte(std::string_view piece) const {
  if (unknown_) return std::nullopt;
  for (const char byte : piece) {
    if (byte_tokens_[static_cast<unsigned char>(byte)] == none) return byte;
  }
  return std::nullopt;
}

// Merging takes 30 bytes for each of the text, so a long piece goes through a window. Tokens are a
// text's encoding if each two neighbours are the encoding of theirs. So two windows join exactly if
// the second starts with the token that the first had in that place.
void Bpe::encode(std::string_view piece, Workspace& workspace, std::vector<TokenId>& ids,
                 Size most) const {
  if (piece.size() > INT32_MAX) fail("the text has a word of more than 2 GiB");
  if (ignore_merges_ && piece.size() < window_) {
    if (const auto whole = vocabulary_.find(spell(piece))) return ids.push_back(*whole);
  }
  const auto& symbols = workspace.symbols;  // one for each byte, unless unknown ones are fused
  std::size_t window = unknown_ && fuse_unknown_ ? piece.size() : window_;
  const std::size_t earlier_ids = ids.size();
  TokenId expected = none;
  for (std::size_t start = 0; std::ssize(ids) <= most;) {
    make_symbols(piece.substr(start, window), workspace);
    merge_symbols(workspace);
    if (start > 0 && symbols[0].id != expected) {
      ids.resize(earlier_ids);
      start = 0;
      window *= 4;
      continue;
    }
    const std::size_t kept = start + window >= piece.size() ? window : window / 4 * 3;
    std::int32_t i = 0;
    for (; i != none && std::cmp_less(i, kept); i = symbols[i].next) ids.push_back(symbols[i].id);
    if (i == none) return;
    expected = symbols[i].id;
    start += i;
  }
}

void Bpe::make_symbols(std::string_view bytes, Workspace& workspace) const {
  auto& symbols = workspace.symbols;
  symbols.clear();
  bool after_unknown = false;
  for (const unsigned char byte : bytes) {
    const bool unknown = byte_tokens_[byte] == none;
    if (!(unknown && after_unknown && fuse_unknown_)) {
      const auto position = static_cast<std::int32_t>(symbols.size());
      symbols.push_back(
          {unknown ? *unknown_ : byte_tokens_[byte], position - 1, position + 1, none});
    }
    after_unknown = unknown;
  }
  symbols.back().next = none;
}

void Bpe::merge_symbols(Workspace& workspace) const {
  auto& symbols = workspace.symbols;
  auto& queue = workspace.queue;
  const auto offer = [&](std::int32_t position) {
    auto& symbol = symbols[position];
    symbol.rank =
        symbol.next == none ? none : slots_[slot_of(symbol.id, symbols[symbol.next].id)].rank;
    if (symbol.rank == none) return;
    queue.push_back(static_cast<std::uint64_t>(symbol.rank) << 32 | position);
    std::push_heap(queue.begin(), queue.end(), std::greater());
  };
  for (std::int32_t position = 0; position < std::ssize(symbols); ++position) offer(position);

  while (!queue.empty()) {
    std::pop_heap(queue.begin(), queue.end(), std::greater());
    const auto rank = static_cast<std::int32_t>(queue.back() >> 32);
    const auto position = static_cast<std::int32_t>(queue.back());
    queue.pop_back();
    auto& left = symbols[position];
    if (left.rank != rank) continue;  // one of the pair has been merged since the offer

    auto& right = symbols[left.next];
    right.rank = none;
    left.id = merged_[rank];
    left.next = right.next;
    if (left.next != none) symbols[left.next].previous = position;
    if (left.previous != none) offer(left.previous);
    offer(position);
  }
}

}  // namespace kogia
