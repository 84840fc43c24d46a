#pragma once

#include <cassert>
#include <cstdint>

#include "base/integers.h"

namespace kogia {

// A view of a row-major matrix. Heads are rows too: [tokens, heads × d] is [tokens × heads, d].
template <class T>
struct View {
  T* data = nullptr;
  Size rows = 0;
  Size cols = 0;
  Size stride = 0;  // values from one row to the next

  [[nodiscard]] T* row(Size index) const { return data + index * stride; }
  [[nodiscard]] bool empty() const { return data == nullptr; }

  [[nodiscard]] View row_range(Size first, Size count) const {
    return {row(first), count, cols, stride};
  }
  [[nodiscard]] View first_cols(Size count) const { return {data, rows, count, stride}; }
  [[nodiscard]] View last_cols(Size count) const {
    return {data + cols - count, rows, count, stride};
  }
  [[nodiscard]] View col_range(Size first, Size count) const {
    return {data + first, rows, count, stride};
  }
  // Rows first, first + step, ...: one head of every token.
  [[nodiscard]] View every(Size step, Size first) const {
    return {row(first), rows / step, cols, stride * step};
  }
  // The same values in rows of another width.
  [[nodiscard]] View with_cols(Size width) const {
    assert(stride == cols && rows * cols % width == 0);
    return {data, rows * cols / width, width, width};
  }
};

using Tensor = View<float>;
using Indices = View<std::int32_t>;

}  // namespace kogia
