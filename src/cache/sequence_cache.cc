#include "cache/sequence_cache.h"

#include <algorithm>

namespace kogia {

SequenceCache::SequenceCache(std::span<const Stream> streams) {
  for (const Stream& stream : streams) streams_.push_back({stream, 0, {}});
}

Size SequenceCache::bytes() const {
  Size total = 0;
  for (const Pages& pages : streams_) {
    for (const auto& page : pages.held) total += page ? pages.stream.page_bytes() : 0;
  }
  return total;
}

std::byte* SequenceCache::find_page(const Stream& stream, Size page) const {
  const Pages& pages = streams_[stream.id];
  return page - pages.first < std::ssize(pages.held) ? pages.held[page - pages.first].get()
                                                     : nullptr;
}

std::byte* SequenceCache::own_page(const Stream& stream, Size page) {
  Pages& pages = streams_[stream.id];
  pages.held.resize(std::max(std::ssize(pages.held), page - pages.first + 1));
  auto& held = pages.held[page - pages.first];
  if (held.use_count() != 1) {
    std::shared_ptr<std::byte[]> own(new std::byte[stream.page_bytes()]);
    if (held) std::copy_n(held.get(), stream.page_bytes(), own.get());
    held = std::move(own);
  }
  return held.get();
}

void SequenceCache::advance(Size tokens) {
  length_ += tokens;
  for (Pages& pages : streams_) {
    const Size first = pages.stream.first_live_page(length_);
    const Size dropped = std::min(first - pages.first, std::ssize(pages.held));
    pages.held.erase(pages.held.begin(), pages.held.begin() + dropped);
    pages.first = first;
  }
}

}  // namespace kogia
