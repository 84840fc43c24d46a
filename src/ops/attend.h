#pragma once

#include <initializer_list>

#include "ops/pass.h"

namespace kogia {

// Rows that queries attend to. A query sees a row once the row's last token has come.
struct Entries {
  Rows keys;                     // [kv heads × key width]
  Size window = 0;               // if set, only that many of the newest rows
  Indices chosen{};              // if set, only these: [tokens, top-k], from `select`
  const Rows* values = nullptr;  // [kv heads × value width]; without them, the keys' first columns
};

struct Heads {
  Size kv_heads = 1;
  Size value_width = 0;
  float scale = 0;
  Tensor sinks{};  // [1, heads] or empty: one more score in each softmax, with no value
};

// One softmax over all the entries: [tokens × heads, key width] → [tokens × heads, value width].
Tensor attend(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
              const Heads& heads);

// Copies columns of a cached row out as floats.
inline void read_row(const Kernels& kernels, const Rows& rows, Place place, Size first, Size count,
                     float* out) {
  kernels.decode(rows.stored(place), 0, first, count, out);
}

// Asks for those columns ahead of time: rows are scattered, so the processor cannot guess them.
inline void prefetch_row(const Rows& rows, Place place, Size first, Size count) {
  const Size value_bytes = rows.stream.format == Format::f32 ? 4 : 2;
  const std::byte* const start = rows.row(place) + first * value_bytes;
  for (Size at = 0; at < count * value_bytes; at += 64) __builtin_prefetch(start + at);
}

}  // namespace kogia
