#include "text/jinja/text.h"

#include <cstring>

#include "text/jinja/workspace.h"

namespace kogia::jinja {

Text Text::copy(std::string_view bytes, bool trusted) {
  auto* kept = static_cast<char*>(allocate(bytes.size(), 1));
  return {{kept, bytes.copy(kept, bytes.size())}, trusted};
}

bool Text::trusted_at(std::size_t offset) const {
  return buffer_ ? *(bytes_.data() + offset + buffer_->capacity) != 0 : trusted_;
}

bool Text::all_trusted() const {
  spend_on_bytes(size());
  return buffer_ ? !std::memchr(bytes_.data() + buffer_->capacity, 0, size()) : trusted_;
}

Text Text::part(std::size_t begin, std::size_t end) const {
  Text result = *this;
  result.bytes_ = bytes_.substr(begin, end > begin ? end - begin : 0);
  return result;
}

void Text::write(char* target, std::size_t capacity) const {
  std::memcpy(target, bytes_.data(), size());
  if (buffer_) {
    std::memcpy(target + capacity, bytes_.data() + buffer_->capacity, size());
  } else {
    std::memset(target + capacity, trusted_, size());
  }
}

Text& Text::operator+=(const Text& tail) {
  spend(1);
  if (tail.empty()) return *this;
  if (empty()) return *this = tail;
  const std::size_t total = size() + tail.size();
  // Writing beside the used part of a buffer changes no other view of it.
  if (Buffer* own = buffer_;
      own && bytes_.data() + size() == own->end &&
      tail.size() <= static_cast<std::size_t>(own->base + own->capacity - own->end)) {
    tail.write(own->end, own->capacity);
    own->end += tail.size();
    bytes_ = {bytes_.data(), total};
  } else if (Buffer* other = tail.buffer_;
             other && tail.bytes_.data() == other->begin &&
             size() <= static_cast<std::size_t>(other->begin - other->base)) {
    other->begin -= size();
    write(other->begin, other->capacity);
    bytes_ = {other->begin, total};
    buffer_ = other;
  } else {
    const std::size_t capacity = total + total / 4 + total / 2 + 16;
    auto* base = static_cast<char*>(allocate(capacity, 2));
    char* begin = base + total / 4;
    write(begin, capacity);
    tail.write(begin + size(), capacity);
    bytes_ = {begin, total};
    buffer_ = keep(Buffer{base, capacity, begin, begin + total});
  }
  return *this;
}

}  // namespace kogia::jinja
