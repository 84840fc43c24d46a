#include "ops/pass.h"

#include <cstring>

namespace kogia {

Pass::Pass(Device& device, std::span<const Segment> segments, std::span<const TokenId> ids)
    : device_(device),
      scope_(device.activations),
      segments_(segments),
      ids_(ids),
      tokens_(blocks(1)) {}

std::span<const Place> Pass::blocks(Size stride) const {
  const auto places = arena().array<Place>(std::ssize(ids_));
  Size count = 0;
  for (Size s = 0; s < std::ssize(segments_); ++s) {
    const Size start = segments_[s].cache->length();
    for (Size block = start / stride; block < (start + segments_[s].length) / stride; ++block) {
      places[count++] = {s, block};
    }
  }
  return places.first(count);
}

Rows Pass::extend(const Stream& stream, Tensor fresh) {
  const auto tables = arena().array<Rows::PageTable>(std::ssize(segments_));
  for (Size s = 0; s < std::ssize(segments_); ++s) {
    SequenceCache& cache = *segments_[s].cache;
    const Size length = cache.length() + segments_[s].length;
    const Size first = stream.first_live_page(cache.length());
    const Size first_kept = stream.first_live_page(length);
    const auto pages =
        arena().array<std::byte*>(divide_up(length / stream.stride, stream.page_rows()) - first);
    const Size first_written = cache.length() / stream.stride / stream.page_rows();
    for (Size page = first; page < first + std::ssize(pages); ++page) {
      std::byte*& address = pages[page - first];
      address = cache.find_page(stream, page);
      if (page < first_written) continue;
      // What a long chunk writes and then forgets never reaches the sequence.
      const bool passing = address == nullptr && page < first_kept;
      address = passing ? arena().bytes(stream.page_bytes()) : cache.own_page(stream, page);
    }
    tables[s] = {pages.data(), first};
  }
  const Rows rows{stream, static_cast<std::uint32_t>(stream.page_rows()), stream.row_bytes(),
                  tables.data()};
  const std::span<const Place> places = blocks(stream.stride);
  for_rows(fresh.rows, fresh.cols, [&](Size i) {
    if (stream.format == Format::f16) {
      kernels().encode_f16(fresh.row(i), fresh.cols, rows.row(places[i]));
    } else {
      std::memcpy(rows.row(places[i]), fresh.row(i), rows.row_bytes);
    }
  });
  return rows;
}

}  // namespace kogia
