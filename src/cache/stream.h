#pragma once

#include "base/integers.h"
#include "tensor/weight.h"

namespace kogia {

// Something that a layer remembers: rows of one width, one for every `stride` tokens. Keys and
// values, latents, index keys, compressed entries and unfinished blocks are all streams.
struct Stream {
  Size width = 0;
  Size stride = 1;
  Size keep = 0;  // how many rows before the present are ever read again; 0 for all
  Format format = Format::f32;
  Size id = -1;  // its place among the model's streams

  [[nodiscard]] Size row_bytes() const { return bytes_of(format, width); }
  // A stream that forgets has short pages, so that it holds little more than it needs.
  [[nodiscard]] Size page_rows() const { return keep > 0 ? 16 : divide_up(256, stride); }
  [[nodiscard]] Size page_bytes() const { return page_rows() * row_bytes(); }
  // The first page that is read again once there are `tokens` tokens.
  [[nodiscard]] Size first_live_page(Size tokens) const {
    return keep > 0 && tokens / stride > keep ? (tokens / stride - keep) / page_rows() : 0;
  }
};

}  // namespace kogia
