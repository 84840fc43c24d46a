#include "comm/rank_message.h"

#include <utility>

#include "base/fail.h"

namespace kogia {

std::byte* RankMessage::append(Size bytes, Size alignment) {
  const Size start = round_up(size_, alignment);
  if (!data_ || start + bytes > capacity_) {
    capacity_ = std::max<Size>({start + bytes, 2 * capacity_, 256});
    const auto old = std::exchange(data_, std::make_unique_for_overwrite<std::byte[]>(capacity_));
    std::copy_n(old.get(), size_, data_.get());
  }
  std::fill(data_.get() + size_, data_.get() + start, std::byte{});
  size_ = start + bytes;
  return data_.get() + start;
}

std::byte* RankMessage::consume(Size bytes, Size alignment) {
  const Size start = round_up(taken_, alignment);
  if (bytes < 0 || bytes > size_ - start) {
    fail("a message from another rank is too short: all ranks must run the same build of kogia");
  }
  taken_ = start + bytes;
  return data_.get() + start;
}

}  // namespace kogia
