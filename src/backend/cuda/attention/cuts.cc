#include "backend/cuda/attention/cuts.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/integers.h"

namespace kogia::cuda {
namespace {

constexpr Size most_cuts = 256;

Size tiles_in(const AttentionPiece& piece) {
  Size tiles = 0;
  for (int s = 0; s < most_sources; ++s)
    tiles += divide_up(piece.end[s] - piece.begin[s], tile_entries);
  return tiles;
}

// Into up to that many parts, for which it finds room among the others.
AttentionPiece cut_into(AttentionPiece piece, Size cuts, AttentionCuts& all) {
  const Size tiles = tiles_in(piece);
  piece.parts = static_cast<int>(std::clamp<Size>(std::min(cuts, tiles), 1, most_cuts));
  piece.part_tiles = static_cast<int>(tiles / piece.parts);
  piece.longer_parts = static_cast<int>(tiles % piece.parts);
  all.most_parts = std::max(all.most_parts, piece.parts);
  if (piece.parts == 1) return piece;
  piece.partial = all.all_parts;
  for (int t = 0; t < piece.tokens; ++t) {
    all.cut_tokens.push_back({piece.first_token + t, piece.partial + t, piece.tokens, piece.parts});
  }
  all.all_parts += piece.parts * piece.tokens;
  return piece;
}

// By at most a quarter.
Size rounded_count(std::size_t count) {
  return round_up(static_cast<Size>(count),
                  std::max<Size>(static_cast<Size>(std::bit_floor(count) / 4), 1));
}

}  // namespace

Size all_tiles(std::span<const AttentionPiece> pieces) {
  return std::transform_reduce(pieces.begin(), pieces.end(), Size{0}, std::plus{}, tiles_in);
}

// Every part costs a row to write and to merge, so a processor gets more than one block only where
// they have several tiles each.
AttentionCuts cut_alike(std::span<const AttentionPiece> wholes, const BlockSlots& slots) {
  AttentionCuts all;
  for (const AttentionPiece& whole : wholes) {
    const Size worth = divide_up(tiles_in(whole) * slots.head_blocks, 4 * slots.processors);
    const Size blocks = std::min(worth, slots.resident) * slots.processors;
    all.pieces.push_back(cut_into(whole, blocks / slots.head_blocks, all));
  }
  all.piece_parts = rounded_count(all.most_parts);
  return all;
}

AttentionCuts cut_by_share(std::span<const AttentionPiece> wholes, const BlockSlots& slots) {
  const Size tiles = std::max<Size>(slots.head_blocks * all_tiles(wholes), 1);
  AttentionCuts all;
  for (const AttentionPiece& whole : wholes) {
    const Size share = slots.processors * slots.resident * tiles_in(whole) / tiles;
    for (AttentionPiece piece = cut_into(whole, share, all); piece.first_part < piece.parts;
         ++piece.first_part) {
      all.pieces.push_back(piece);
    }
  }
  std::ranges::stable_sort(all.pieces, std::greater{}, &AttentionPiece::part_tiles);
  all.pieces.resize(rounded_count(all.pieces.size()));
  all.cut_tokens.resize(rounded_count(all.cut_tokens.size()));
  return all;
}

}  // namespace kogia::cuda
