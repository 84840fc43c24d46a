#include "backend/cpu/attention/int16_tiles.h"

#include "backend/cpu/int16_operands.h"
#include "backend/cpu/stored_rows.h"

namespace kogia::attention {
namespace {

// Two codes to a float, for a kernel that only moves them.
FloatView as_pairs(View<std::int16_t> codes) {
  return {reinterpret_cast<float*>(codes.data), codes.rows, codes.cols / 2, codes.stride / 2};
}

}  // namespace

Int16Tiles::Int16Tiles(const Job& job, Size rows, Arena& arena)
    : job_(job),
      kernels_(job.cpu.kernels),
      arena_(arena),
      floats_(padded_zeros(arena, padding, std::max(job.queries.cols, job.out.cols))),
      room_for_scores_(arena.matrix(rows, span + padding)),
      weights_{code_rows(arena, rows, span), arena.array<float>(rows).data()} {
  Size split = 0;
  for (const Entries& source : job.entries) split = std::max(split, source.keys.stream.int8_width);
  if (split % padding == 0 && split > 0 && split < job.queries.cols) column_groups_ = 2;
  for (Size first = 0; Columns & own : columns()) {
    const bool is_last = &own == &columns().back();
    own.first = first;
    own.key_count = (is_last ? job.queries.cols : split) - first;
    own.value_count =
        std::max<Size>((is_last ? job.out.cols : std::min(split, job.out.cols)) - first, 0);
    own.queries = {code_rows(arena, rows, own.key_count), arena.array<float>(rows).data()};
    own.rows = code_rows(arena, padding, std::max(own.key_count, own.value_count));
    own.keys = slabs_of(arena, round_up(own.key_count, 32), span);
    own.keys.units = own.key_units.data();
    own.values = slabs_of(arena, span, own.value_count);
    first = split;
  }
}

void Int16Tiles::load_queries(const Block& block) {
  for (const Columns& own : columns()) {
    for (Size t = 0, q = 0; t < block.tokens; ++t, q += block.heads) {
      const Size row = (block.first_token + t) * job_.head_count() + block.first_head;
      kernels_.int16.round_rows(
          job_.queries.row_range(row, block.heads).col_range(own.first, own.key_count), nullptr,
          own.key_count, {own.queries.codes.row_range(q, block.heads), own.queries.units + q});
    }
    kernels_.scale(own.queries.units, job_.heads.scale, nullptr, block.queries(),
                   own.queries.units);
  }
}

// Some of the span's entries, within one run of `padding`. Their head starts at column `first`.
void Int16Tiles::round_entries(const CacheStream& stream, Size first, Interval some,
                               bool are_values) {
  const Size int8 = stream.int8_width;
  const bool widens = int8 == columns_[0].key_count && int8 % 32 == 0 &&
                      stream.width - int8 >= 16 &&
                      int8 <= most_int8_groups * CacheStream::int8_group;
  const FloatView floats = floats_.row_range(0, some.end - some.begin);
  for (Size i = 0; i < floats.rows; ++i) {
    const std::byte* const row = rows_[some.begin + i];
    if (widens) {
      kernels_.decode_f16(row + stream.int8_bytes(), stream.width - int8, floats.row(i) + int8);
    } else {
      read_row(kernels_, stream, row, first, are_values ? job_.out.cols : job_.queries.cols,
               floats.row(i));
    }
  }
  for (Columns& own : columns()) {
    const Size count = are_values ? own.value_count : own.key_count;
    const Int16Rows out{own.rows.row_range(some.begin % padding, floats.rows).first_cols(count),
                        &own.value_units[some.begin]};
    if (floats.rows < padding) std::fill_n(own.rows.data, padding * own.rows.stride, 0);
    if (widens && own.first == 0) {
      kernels_.int16.widen_entries(&rows_[some.begin], CacheStream::int8_group, out);
    } else {
      kernels_.int16.round_entries(floats.col_range(own.first, count), out);
    }
  }
}

// Those of the span from `begin`, which may be the part's end.
std::span<const std::byte* const> Int16Tiles::find_next_rows(const Part& part, Size begin) {
  if (begin == part.range.end) {
    return part.then != nullptr ? find_next_rows(*part.then, part.then->range.begin)
                                : std::span<const std::byte* const>();
  }
  const Interval range{begin, std::min(part.range.end, round_up(begin + 1, span))};
  job_.find_rows(*part.entries, part.entries->keys, part.block.first_token, range, rows_.data());
  return std::span(rows_).first(range.end - range.begin);
}

// Fills the slabs from the keys' rows, or from the values' if they have their own.
void Int16Tiles::load_entries(const Part& part, bool are_values) {
  const Entries& source = *part.entries;
  const Block& block = part.block;
  const CacheRows& rows = are_values ? source.values : source.keys;
  const Size width = are_values ? job_.out.cols : job_.queries.cols;
  const Size first = block.first_head / job_.group() * width;
  job_.find_rows(source, rows, block.first_token, {start + low, start + high}, &rows_[low]);
  for (Columns& own : columns()) own.value_units = {};
  for (Size i = 0; i < high; i += padding) {
    for (Size j = i + padding; j < std::min(high, i + 2 * padding) && !has_asked_; ++j)
      prefetch_row(rows, rows_[j], first, width);
    round_entries(rows.stream, first, {std::max(i, low), std::min(i + padding, high)}, are_values);
    for (const Columns& own : columns()) {
      if (!are_values) {
        const FloatView pairs = as_pairs(own.rows.first_cols(round_up(own.key_count, 32)));
        kernels_.transpose(
            pairs, {reinterpret_cast<float*>(own.keys.slab(i)), pairs.cols, padding, padding});
      }
      if (are_values || source.values.empty())
        kernels_.int16.zip_rows(own.rows.first_cols(round_up(own.value_count, 32)), i, own.values);
    }
  }
  for (Columns& own : columns()) {
    if (!are_values) own.key_units = own.value_units;
  }
}

void Int16Tiles::load_span(const Part& part, Size begin) {
  start = begin / padding * padding;
  low = begin - start;
  high = std::min(part.range.end, round_up(begin + 1, span)) - start;
  load_entries(part, false);
  if (!part.entries->values.empty()) load_entries(part, true);

  const Size queries = part.block.queries();
  scores = room_for_scores_.row_range(0, queries).first_cols(round_up(high, padding));
  for (const Columns& own : columns()) {
    const Int16Rows rows{own.queries.codes.row_range(part.first_query, queries)
                             .first_cols(round_up(own.key_count, 2)),
                         own.queries.units + part.first_query};
    kernels_.int16.product({rows, own.keys, scores, own.first > 0}, arena_);
  }
  job_.fill_seen(part, start, seen.data());
}

void Int16Tiles::attend(const Part& part, const Softmax& state) {
  const Entries& source = *part.entries;
  const Size queries = part.block.queries();
  for_spans(part, [&] {
    const Size end = start + high;
    const bool add = start + low > part.range.begin;
    kernels_.softmax_step(
        scores, seen.data(),
        {state.peak, state.sum, state.values.first_cols(add ? state.values.cols : 0)});

    for (const Columns& own : columns()) {
      if (own.value_count == 0) continue;
      const Int16Rows weights{weights_.codes.row_range(0, queries).first_cols(scores.cols),
                              weights_.units};
      kernels_.int16.round_rows(scores, own.value_units.data(), span, weights);
      Int16Product product{weights, own.values,
                           state.values.col_range(own.first, round_up(own.value_count, padding)),
                           add};
      // With few queries, this product is too short to hide the reading.
      if (own.first == 0 && queries >= padding && source.values.empty()) {
        product.then = find_next_rows(part, end);
        product.then_bytes = (end == part.range.end && part.then != nullptr ? *part.then : part)
                                 .entries->keys.row_bytes;
      }
      if (own.first == 0) has_asked_ = !product.then.empty();
      kernels_.int16.product(product, arena_);
    }
  });
}

}  // namespace kogia::attention
