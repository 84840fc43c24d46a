#pragma once

#include "backend/cpu/attention/tiles.h"

namespace kogia::attention {

// One thread's int16 copies of a block's queries and of one span of entries. The columns that the
// cache keeps in int8 and the RoPE columns after them have units of their own, as a trained model's
// RoPE values can be far larger than the others.
class Int16Tiles {
 public:
  static constexpr Size most_rows = 192;  // they share each rounded span

  Int16Tiles(const Job& job, Size rows, Arena& arena);

  void load_queries(const Block& block);

  // Calls visit() with each of the part's spans loaded and scored.
  template <class Visit>
  void for_spans(const Part& part, const Visit& visit) {
    for (Size begin = part.range.begin; begin < part.range.end; begin = start + high) {
      load_span(part, begin);
      visit();
    }
  }

  // Starts from the state's peaks and sums, and replaces its values.
  void attend(const Part& part, const Softmax& state);

  // As those of Tiles.
  FloatView scores;
  std::array<Interval, most_rows> seen;
  Size start = 0;
  Size low = 0;
  Size high = 0;

 private:
  static constexpr Size span = 256;

  struct Columns {
    Size first = 0;
    Size key_count = 0;
    Size value_count = 0;
    Int16Rows queries;
    View<std::int16_t> rows;  // `padding` entries on their way into the slabs
    Int16Slabs keys;
    Int16Slabs values;
    std::array<float, span> key_units{};
    std::array<float, span> value_units{};
  };

  [[nodiscard]] std::span<Columns> columns() { return std::span(columns_).first(column_groups_); }
  std::span<const std::byte* const> find_next_rows(const Part& part, Size begin);
  void load_span(const Part& part, Size begin);
  void load_entries(const Part& part, bool are_values);
  void round_entries(const CacheStream& stream, Size first, Interval some, bool are_values);

  const Job& job_;
  const Kernels& kernels_;
  Arena& arena_;
  std::array<Columns, 2> columns_;
  Size column_groups_ = 1;
  FloatView floats_;  // `padding` decoded entries, less any int8 columns that are widened directly
  FloatView room_for_scores_;
  Int16Rows weights_;
  std::array<const std::byte*, span> rows_{};
  bool has_asked_ = false;  // for this span's rows, during the last one's products
};

}  // namespace kogia::attention
