#include "train/data/line_reader.h"

#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr std::size_t block_bytes = 1 << 16;

}  // namespace

LineReader::LineReader(std::filesystem::path path, bool is_parquet)
    : stream_(std::move(path)), is_parquet_(is_parquet) {
  if (is_parquet) stream_.decode_parquet();
  refill();
  position_ = buffer_.size() - without_byte_order_mark(buffer_).size();
}

std::optional<LineReader::Fragment> LineReader::next() {
  std::size_t end = buffer_.find('\n', position_);
  while (end == std::string::npos && !exhausted_ && buffer_.size() - position_ < block_bytes) {
    refill();
    end = buffer_.find('\n');
  }
  const bool has_newline = end != std::string::npos;
  const std::string_view text = std::string_view(buffer_).substr(position_, end - position_);
  if (!has_newline && text.empty() && !inside_line_) return std::nullopt;

  const bool ends_line = has_newline || exhausted_;
  const bool starts_line = !std::exchange(inside_line_, !ends_line);
  if (starts_line) ++line_;
  const std::size_t length = checked_length(text, ends_line);
  position_ += length + (has_newline ? 1 : 0);
  return Fragment{text.substr(0, length), starts_line, ends_line};
}

std::string LineReader::place() const {
  return fmt::format("{} {} {}", stream_.path().string(), is_parquet_ ? "row" : "line", line_);
}

void LineReader::refill() {
  buffer_.erase(0, std::exchange(position_, 0));
  std::size_t kept = buffer_.size();
  buffer_.resize(kept + block_bytes);
  char* const block = buffer_.data() + kept;
  const std::size_t count = stream_.read({block, block_bytes});
  exhausted_ = count < block_bytes;
  for (const char c : std::string_view(block, count)) {
    const bool completes_crlf = std::exchange(after_return_, c == '\r') && c == '\n';
    if (!completes_crlf) buffer_[kept++] = c == '\r' ? '\n' : c;
  }
  buffer_.resize(kept);
}

std::size_t LineReader::checked_length(std::string_view text, bool ends_line) const {
  if (text.find('\0') != std::string_view::npos) {
    fail("{} has a zero byte, so the file is binary or UTF-16; data must be UTF-8 text", place());
  }
  for (std::size_t offset = 0; offset < text.size();) {
    const auto byte = static_cast<unsigned char>(text[offset]);
    if (byte < 0x80) {
      ++offset;
      continue;
    }
    const Character character = first_character(text.substr(offset));
    if (character.state == Character::State::unfinished && !ends_line) return offset;
    if (character.state != Character::State::whole) {
      fail("{} is not valid UTF-8 (byte 0x{:02X}); convert the file with iconv", place(), byte);
    }
    offset += character.bytes;
  }
  return text.size();
}

}  // namespace kogia
