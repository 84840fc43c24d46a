#pragma once

#include <vector>

#include "ops/pass.h"

namespace kogia::test {

using Floats = std::vector<float>;

inline Tensor view(Floats& values, Size cols) {
  return {values.data(), std::ssize(values) / cols, cols, cols};
}

template <class T>
std::vector<T> values_of(View<T> matrix) {
  std::vector<T> values;
  for (Size r = 0; r < matrix.rows; ++r)
    values.insert(values.end(), matrix.row(r), matrix.row(r) + matrix.cols);
  return values;
}

// A pass over one sequence, which starts after `start` tokens.
struct OnePass {
  explicit OnePass(std::vector<TokenId> tokens, Size start = 0,
                   std::span<const Stream> streams = {}, Precision precision = Precision::exact)
      : device(default_kernels(), 2, precision),
        cache(advanced(SequenceCache(streams), start)),
        ids(std::move(tokens)) {}

  static SequenceCache advanced(SequenceCache fresh, Size tokens) {
    fresh.advance(tokens);
    return fresh;
  }

  Device device;
  SequenceCache cache;
  std::vector<TokenId> ids;
  Segment segment{&cache, std::ssize(ids)};
  Pass pass{device, {&segment, 1}, ids};
};

}  // namespace kogia::test
