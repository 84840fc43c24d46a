#include "train/data/held_out_lines.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"

namespace kogia {
namespace {

constexpr std::size_t shortest_passage = 100;  // bytes; less recurs by chance
constexpr Size most_copies = 8;
constexpr std::size_t short_document = 10'000;  // bytes; a gap would spoil such an example
constexpr std::size_t longest_whole_line = 2'000;

// About 64 bytes. The 8 bytes before a cut decide it, so any copy of the text is cut alike.
std::string_view first_piece(std::string_view line) {
  std::uint64_t recent = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const auto byte = static_cast<std::uint8_t>(line[at]);
    if (at >= 8 && (byte & 0xC0) != 0x80 && (recent * 0x9E3779B97F4A7C15) >> 58 == 1)
      return line.substr(0, at);
    recent = recent << 8 | byte;
  }
  return line;
}

// Calls `visit(line, words)`: the line with its end, and without any white space around it. A long
// line comes in pieces, since a corpus may be a single one.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    for (const bool is_long = line.size() > longest_whole_line; !line.empty();) {
      const std::string_view piece = is_long ? first_piece(line) : line;
      visit(piece, trimmed(piece, " \t\r\n"));
      line.remove_prefix(piece.size());
    }
  }
}

constexpr std::hash<std::string_view> hash_of_line;

}  // namespace

HeldOutLines::HeldOutLines(const Documents& validation, std::string_view further_line) {
  const auto add = [&](std::string_view /*line*/, std::string_view words) {
    if (!words.empty()) hashes_.push_back(hash_of_line(words));
  };
  validation.read([&](const DocumentPart& part) { for_each_line(part.text, add); }, {},
                  ignore_progress);
  for_each_line(further_line, add);
  std::ranges::sort(hashes_);
  hashes_.erase(std::unique(hashes_.begin(), hashes_.end()), hashes_.end());
  counts_.resize(hashes_.size());
}

Size HeldOutLines::find(std::string_view words) const {
  const std::size_t hash = hash_of_line(words);
  const auto found = std::ranges::lower_bound(hashes_, hash);
  return found != hashes_.end() && *found == hash ? found - hashes_.begin() : -1;
}

void HeldOutLines::count_in(const DocumentPart& part) {
  for_each_line(part.text, [&](std::string_view /*line*/, std::string_view words) {
    if (const Size place = find(words); place >= 0) ++counts_[place];
  });
}

bool HeldOutLines::forget_if_all_common() {
  if (std::ranges::any_of(counts_, [](Size times) { return times <= most_copies; })) return false;
  std::ranges::fill(counts_, 0);
  return true;
}

std::string HeldOutLines::removed_from(const DocumentPart& part) const {
  std::string rest;
  std::size_t run_start = 0;   // in `rest`, of the known lines at its end
  std::size_t rare_bytes = 0;  // among them
  bool any_known = false;
  for_each_line(part.text, [&](std::string_view line, std::string_view words) {
    const Size place = find(words);
    const bool ends_run = place < 0 && !words.empty();
    if (ends_run && std::exchange(rare_bytes, 0) >= shortest_passage) rest.resize(run_start);
    rest += line;
    if (ends_run) run_start = rest.size();
    if (place >= 0 && counts_[place] <= most_copies) rare_bytes += words.size();
    any_known = any_known || place >= 0;
  });
  if (rare_bytes >= shortest_passage || (any_known && run_start == 0)) rest.resize(run_start);
  const bool is_short = part.first && part.last && part.text.size() < short_document;
  return is_short && rest.size() < part.text.size() ? std::string() : rest;
}

}  // namespace kogia
