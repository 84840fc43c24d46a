#include "backend/cuda/training/queries.h"

#include "base/fail.h"

namespace kogia::cuda {
namespace {

struct QueryWidths {
  int element_bytes;
  int keys;
  int values;
  bool has_own_values;
};

QueryLayout query_layout(const QueryWidths& widths, int bands, int tile_entries) {
  const auto pitch_of = [](int width) {
    return width > 0 ? as_int(round_up(width, 16)) + shared_padding : 0;
  };
  QueryLayout layout{};
  const auto take = [&](int rows, int pitch) {
    return std::exchange(layout.bytes, layout.bytes + rows * pitch * widths.element_bytes);
  };
  layout.bands = bands;
  layout.tile_entries = tile_entries;
  layout.key_pitch = pitch_of(widths.keys);
  layout.value_pitch = pitch_of(widths.values);
  layout.bytes = sizeof(QueryScratch);
  layout.queries = take(16 * bands, layout.key_pitch);
  layout.douts = take(16 * bands, layout.value_pitch);
  layout.keys = take(tile_entries, layout.key_pitch);
  layout.values = take(widths.has_own_values ? tile_entries : 0, layout.value_pitch);
  layout.weights = take(2 * 16 * bands, tile_entries + shared_padding);
  layout.bytes =
      std::max(layout.bytes,
               layout.queries + 4 * 16 * bands * std::max(layout.key_pitch, layout.value_pitch));
  return layout;
}

// The most queries that fit in any GPU's block, since they share the tiles, and the additions to
// the entries' gradients. Where a token has its own tiles, other tokens' warps would only wait.
QueryLayout choose_layout(const QueryWidths& widths, Size wanted_queries) {
  constexpr int usual_width = 16 * usual_steps * block_warps;
  constexpr int most_key_width = 16 * most_steps * block_warps;
  if (widths.keys > most_key_width || widths.values > usual_width) {
    fail(
        "attention's keys are {} wide and its values {}, and to train on a GPU at most {} and {}: "
        "use device 'cpu'",
        widths.keys, widths.values, most_key_width, usual_width);
  }
  const int width = std::max(widths.keys, widths.values);
  for (int bands = block_warps; bands >= 1; bands /= 2) {
    if (width * bands > usual_width || (bands > 1 && 8 * bands >= wanted_queries)) continue;
    for (int entries = 16 * score_steps; entries >= (bands > 1 ? 32 : 16); entries /= 2) {
      const QueryLayout layout = query_layout(widths, bands, entries);
      if (layout.bytes <= least_shared_bytes) return layout;
    }
  }
  return query_layout(widths, 1, 16);
}

EntrySource source_of(const Entries& entries) {
  const CandidateBlocks& candidates = entries.selection.candidates;
  EntrySource source{.keys = activations(entries.keys.fresh),
                     .values = activations(entries.values.fresh),
                     .chosen = view<std::int32_t>(entries.selection.chosen.detached()),
                     .stride = as_int(entries.keys.stream.stride),
                     .window = as_int(entries.window),
                     .block = as_int(entries.block),
                     .lead = as_int(entries.lead)};
  if (candidates.use == Candidates::within && !entries.selection.chosen.empty())
    source.within = {{}, as_int(candidates.rows), as_int(candidates.lists.cols * candidates.rows)};
  return source;
}

}  // namespace

QueryLaunch::QueryLaunch(CudaTrainBackend& gpu, const StepPlan& plan, Tensor queries,
                         std::span<const Entries> sources, Size kv_heads, Size value_width,
                         float scale)
    : gpu_(gpu), plan_(plan), sources_(sources), queries_(queries), value_width_(value_width) {
  check_shapes("attend",
               std::ssize(sources) <= most_sources && sources[0].keys.pages[0].table == nullptr);
  Size longest = 0;
  for (const Segment& segment : plan.segments()) longest = std::max(longest, segment.length());
  for (const Entries& entries : sources) job.sources[job.source_count++] = source_of(entries);
  job.queries = activations(queries);
  job.dqueries = gradient_of(queries);
  job.heads = as_int(queries.rows / std::ssize(plan.tokens()));
  job.group = as_int(job.heads / kv_heads);
  job.scale = scale;
  const QueryWidths widths{as_int(bytes_of(gpu.activation_format(), 1)), job.queries.cols,
                           as_int(value_width), !sources[0].values.empty()};
  const bool has_only_lists = std::ranges::none_of(
      sources, [](const Entries& entries) { return entries.selection.chosen.empty(); });
  job.layout = choose_layout(widths, job.group * (has_only_lists ? 1 : longest));
  job.block_heads = std::min(job.group, 16 * job.layout.bands);
  job.head_blocks = as_int(kv_heads * divide_up(job.group, job.block_heads));
}

// The pieces that see the most start first.
void QueryLaunch::run(Kernel of_bf16, Kernel of_f32, Interval tokens, Size piece_blocks,
                      Size products_width) {
  const Backend::Scope scope(gpu_);
  const Size each = 16 * job.layout.bands / job.block_heads;
  std::vector<QueryPiece> pieces;
  for (Size end = tokens.end; end > tokens.begin; end -= pieces.back().tokens) {
    const Place last = plan_.tokens()[end - 1];
    const Size count = std::min(last.index % each + 1, end - tokens.begin);
    QueryPiece piece{as_int(end - count), as_int(count), as_int(last.index + 1 - count), {}};
    for (Size s = 0; s < job.source_count; ++s) {
      piece.first_row[s] = as_int(sources_[s].keys.pages[last.segment].first_fresh);
      const auto [first, past] = sources_[s].visible(piece.position + count / 2);
      gpu_.operations += 2.0 * job.heads * count * (past - first) * products_width;
    }
    pieces.push_back(piece);
  }
  job.pieces = gpu_.put<QueryPiece>(pieces);
  job.first_token = as_int(tokens.begin);
  gpu_.launch(gpu_.activation_format() == Format::f32 ? of_f32 : of_bf16,
              {std::ssize(pieces) * piece_blocks, full_block, job.layout.bytes}, job);
}

void QueryLaunch::attend(Tensor out) {
  job.out = activations(out);
  run(Kernel::attend_bf16, Kernel::attend_f32, {0, std::ssize(plan_.tokens())}, job.head_blocks,
      queries_.cols + value_width_);
}

void QueryLaunch::sum_heads(Interval tokens, FloatView table) {
  job.table = table;
  run(Kernel::sum_heads_bf16, Kernel::sum_heads_f32, tokens, 1, queries_.cols);
}

void QueryLaunch::backward(Interval tokens, FloatView table) {
  job.table = table;
  const bool is_wide = queries_.cols > Size{16} * usual_steps * block_warps;
  run(is_wide ? Kernel::attend_backward_wide_bf16 : Kernel::attend_backward_bf16,
      Kernel::attend_backward_f32, tokens, job.head_blocks, 2 * (queries_.cols + value_width_));
}

void QueryLaunch::start_sums(SumBoundJob bound, float share) {
  const auto count_of = [](Tensor rows) {
    return rows.grad != nullptr ? rows.rows * rows.cols : 0;
  };
  for (const Entries& entries : sources_)
    bound.sum_count += count_of(entries.keys.fresh) + count_of(entries.values.fresh);
  FixedSum* next = bound.sums = gpu_.array<FixedSum>(bound.sum_count);
  for (Size s = 0; s < job.source_count; ++s) {
    EntrySource& source = job.sources[s];
    bound.values[s] = source.values.data != nullptr ? source.values : source.keys;
    // Rows that layers share lie in a longer tensor, whose rest holds anything.
    const CacheRows& keys = sources_[s].keys;
    bound.values[s].rows = as_int(keys.pages.back().first_fresh +
                                  plan_.segments().back().length() / keys.stream.stride);
    if (sources_[s].keys.fresh.grad == nullptr) continue;
    source.key_sums = std::exchange(next, next + count_of(sources_[s].keys.fresh));
    source.value_sums = std::exchange(next, next + count_of(sources_[s].values.fresh));
  }
  for (const Segment& segment : plan_.segments())
    bound.reach = std::max(bound.reach, share * static_cast<float>(segment.length() * job.group));
  bound.queries = job.queries;
  bound.counters = gpu_.counters();
  bound.scale = job.scale;
  job.unit = bound.unit = gpu_.array<float>(1);
  gpu_.launch(Kernel::bound_sums,
              {WarpRows(queries_.rows, 1024).shape.blocks, full_block, 4 * block_warps}, bound);
  sums_ = bound.sums;
}

void QueryLaunch::add_sums(AddSumsJob sums) {
  Size rows = 1;
  for (Size s = 0; s < job.source_count; ++s) {
    sums.gradients[2 * s] = gradient_of(sources_[s].keys.fresh);
    sums.gradients[2 * s + 1] = gradient_of(sources_[s].values.fresh);
    rows = std::max(rows, sources_[s].keys.fresh.rows);
  }
  sums.sums = sums_;
  sums.unit = job.unit;
  gpu_.launch(Kernel::add_sums, {WarpRows(rows).shape.blocks, full_block, 4 * block_warps}, sums);
}

}  // namespace kogia::cuda
