#include "base/fs/streamed_reads.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/fs/mapping.h"
#include "base/fs/page_start.h"

namespace kogia {

void advise_scattered_reads(std::span<const std::byte> range, [[maybe_unused]] bool huge) {
  std::byte* const start = page_start(range.data());
  const Size lead = range.data() - start;
  madvise(start, range.size() + lead, MADV_RANDOM);
#ifdef __linux__
  madvise(start, range.size() + lead, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

void fetch_pages(std::span<const std::byte> range) {
  constexpr Size request = 128 << 10;  // Linux may cut a longer one short
  const Size size = std::ssize(range);
  if (2 * size >= MappedFile::huge_page) {
    [[maybe_unused]] const std::byte touched =
        *static_cast<const volatile std::byte*>(&range[size / 2]);
  }
  for (Size at = 0; at < size; at += request) read_ahead(&range[at], std::min(request, size - at));
}

}  // namespace kogia
