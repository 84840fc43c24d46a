#include "backend/cuda/row_chains.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace kogia::cuda {
namespace {

// Rows of memory that a chain reads or writes, in bytes.
struct RowAccess {
  Size begin = 0;
  Size rows = 0;
  Size bytes = 0;
  Size stride = 0;
  bool writes = false;

  [[nodiscard]] Size end() const { return begin + (rows - 1) * stride + bytes; }
};

Size address_of(const void* data) { return reinterpret_cast<std::intptr_t>(data); }

RowAccess access_to(const void* data, Size bytes, bool writes) {
  return {address_of(data), data != nullptr ? 1 : 0, bytes, bytes, writes};
}

RowAccess access_to(FloatRows x, Size rows, ColumnRange cols, bool writes) {
  return {address_of(x.data) + Size{4} * cols.first, x.data != nullptr ? rows : 0,
          Size{4} * cols.count, 4 * x.stride, writes};
}

Size value_bytes(ChainRows x) { return bytes_of(x.format, 1); }

RowAccess access_to(ChainRows x, Size rows, ColumnRange cols, bool writes) {
  return {address_of(x.data) + value_bytes(x) * cols.first, x.data != nullptr ? rows : 0,
          value_bytes(x) * cols.count, x.pitch, writes};
}

RowAccess write_to(ByteRange range) {
  return access_to(range.begin, range.end - range.begin, true);
}

// Different columns of the same rows do not conflict.
bool conflict(const RowAccess& a, const RowAccess& b) {
  if (!(a.writes || b.writes) || a.rows == 0 || b.rows == 0) return false;
  if (a.end() <= b.begin || b.end() <= a.begin) return false;
  if (a.stride != b.stride || a.stride == 0) return true;
  const Size offset = ((b.begin - a.begin) % a.stride + a.stride) % a.stride;
  return offset < a.bytes || offset + b.bytes > a.stride;
}

bool conflict(std::span<const RowAccess> some, std::span<const RowAccess> others) {
  return std::ranges::any_of(some, [&](const RowAccess& a) {
    return std::ranges::any_of(others, [&](const RowAccess& b) { return conflict(a, b); });
  });
}

// The first two are the chain's own rows. Pages that a sequence keeps are no tensor's memory, and
// a pass writes no row of them that it pools.
auto accesses_of(const RowChain& chain) {
  const auto& [rows, width, threads, room, from, pool, norm, rope, to, written, store, quantize] =
      chain;
  const ColumnRange pooled{0, pool.slots > pool.ratio ? 2 * width : width};
  const ColumnRange pairs{0, rope.cols.count / 2};
  const Size tokens = rope.heads > 0 ? rows / rope.heads : 0;
  return std::array{access_to(from, rows, {0, width}, false),
                    access_to(to, rows, written, true),
                    access_to(pool.values, pool.fresh_rows, pooled, false),
                    access_to(pool.gates, pool.fresh_rows, pooled, false),
                    access_to(pool.position_bias, pool.ratio, pooled, false),
                    access_to(norm.weight, Size{4} * norm.cols.count, false),
                    access_to(norm.bias, Size{4} * norm.cols.count, false),
                    access_to(norm.factors, Size{4} * rows, true),
                    access_to(rope.cos, tokens, pairs, false),
                    access_to(rope.sin, tokens, pairs, false),
                    write_to(store.scratch[0]),
                    write_to(store.scratch[1]),
                    access_to(quantize.codes, Size{rows} * quantize.cols.count, true),
                    access_to(quantize.scales, Size{4} * rows, true)};
}

bool conflict(const RowChain& a, const RowChain& b) {
  if (a.store.cols.count > 0 && b.store.cols.count > 0 && a.store.stream == b.store.stream) {
    return true;
  }
  return conflict(accesses_of(a), accesses_of(b));
}

int last_stage(const RowChain& chain) {
  if (chain.store.cols.count > 0 || chain.quantize.cols.count > 0) return 3;
  if (chain.rope.cols.count > 0) return 2;
  return chain.norm.cols.count > 0 ? 1 : 0;
}

// Moves the row's first column that far to the left.
void widen(RowChain& chain, Size cols) {
  for (ChainRows* rows : {&chain.from, &chain.to}) {
    if (rows->data != nullptr) rows->data -= cols * value_bytes(*rows);
  }
  for (ColumnRange* range : {&chain.norm.cols, &chain.rope.cols, &chain.written, &chain.store.cols,
                             &chain.quantize.cols}) {
    if (range->count > 0) range->first += as_int(cols);
  }
  chain.width += as_int(cols);
}

// If `next` goes on in place with the chain's result. It may take other columns of the same rows
// too, if the chain has worked in place so far.
std::optional<RowChain> extended(RowChain chain, RowChain next) {
  if (last_stage(next) <= last_stage(chain) || next.rows != chain.rows ||
      next.from.pitch != chain.to.pitch || next.from.format != chain.to.format ||
      (next.to.data != nullptr && next.to != next.from)) {
    return std::nullopt;
  }
  const Size offset =
      (address_of(next.from.data) - address_of(chain.to.data)) / value_bytes(chain.to);
  if (offset > chain.width || offset + next.width < 0) return std::nullopt;
  const Size width = std::max<Size>(chain.width, offset + next.width) - std::min<Size>(offset, 0);
  if (width > chain.width &&
      (chain.from != chain.to || width * value_bytes(chain.to) > chain.to.pitch)) {
    return std::nullopt;
  }
  const auto earlier = accesses_of(chain);
  const auto later = accesses_of(next);
  if (conflict(earlier, std::span(later).subspan(2)) ||
      conflict(std::span(earlier).subspan(2), later)) {
    return std::nullopt;
  }
  widen(offset < 0 ? chain : next, std::abs(offset));
  chain.width = as_int(width);
  if (next.norm.cols.count > 0) chain.norm = next.norm;
  if (next.rope.cols.count > 0) chain.rope = next.rope;
  chain.store = next.store;
  chain.quantize = next.quantize;
  if (next.to.data != nullptr) {
    const auto [a, b] = std::pair(chain.written, next.written);
    const int first = std::min(a.first, b.first);
    chain.written = {first, std::max(a.first + a.count, b.first + b.count) - first};
  }
  return chain;
}

// As run_chain() lays out shared memory.
Size room_of(const RowChain& chain) {
  const auto fetched = [](const float* vector, Size count) {
    return vector != nullptr && count <= most_fetched ? round_up(count, 4) : 0;
  };
  const NormStage& norm = chain.norm;
  const Size sums = divide_up(norm.cols.count, norm_piece);
  const Size slots = Size{6} * chain.pool.slots;  // three pointers each
  return round_up(chain.width, 4) + fetched(norm.weight, norm.cols.count) +
         fetched(norm.bias, norm.cols.count) +
         2 * fetched(chain.rope.cos.data, chain.rope.cols.count / 2) +
         round_up(std::max(sums, slots), 4);
}

// Gives each chain its threads and blocks.
Shape lay_out(RowsJob& job) {
  constexpr Size most_for_a_warp = 768;  // floats
  Shape shape{0, full_block, 0};
  for (int i = 0; i < job.count; ++i) {
    RowChain& chain = job.chains[i];
    chain.room = as_int(room_of(chain));
    chain.threads = chain.room > most_for_a_warp || chain.pool.slots > 0 ? full_block : warp_lanes;
    const Size each = full_block / chain.threads;
    shape.blocks += divide_up(chain.rows, each);
    shape.shared_bytes = std::max(shape.shared_bytes, 4 * each * chain.room);
    job.blocks = job.ends[i] = as_int(shape.blocks);
  }
  return shape;
}

// Makes `chain` the launch's chain of that number, if it can be.
bool put_chain(CudaBackend& gpu, Launch& launch, int number, const RowChain& chain) {
  RowsJob job = launch.job_as<RowsJob>();
  for (int i = 0; i < job.count; ++i) {
    if (i != number && conflict(job.chains[i], chain)) return false;
  }
  job.chains[number] = chain;
  job.count = std::max(job.count, number + 1);
  const Shape shape = lay_out(job);
  if (shape.shared_bytes > gpu.device().facts().shared_bytes) return false;
  launch.shape = shape;
  launch.job_as<RowsJob>() = job;
  return true;
}

ChainRows chain_rows(Tensor x) {
  return {activations(x).data, as_int(x.offset_bytes(x.stride)), x.format};
}

Launch* open_rows(CudaBackend& gpu) {
  return gpu.rules().fuses ? gpu.queue().newest(Kernel::rows) : nullptr;
}

}  // namespace

RowChain chain_from(Tensor x) {
  return {.rows = as_int(x.rows), .width = as_int(x.cols), .from = chain_rows(x)};
}

RowChain chain_between(Tensor x, Tensor out) {
  RowChain chain = chain_from(out);
  chain.to = std::exchange(chain.from, chain_rows(x));
  chain.written = {0, chain.width};
  return chain;
}

void queue_chain(CudaBackend& gpu, const RowChain& chain) {
  if (chain.rows == 0 || chain.width == 0) return;
  if (Launch* const launch = open_rows(gpu)) {
    const RowsJob& open = launch->job_as<RowsJob>();
    for (int i = 0; i < open.count; ++i) {
      const std::optional<RowChain> longer = extended(open.chains[i], chain);
      if (longer && put_chain(gpu, *launch, i, *longer)) return;
    }
    if (open.count < most_chains && put_chain(gpu, *launch, open.count, chain)) return;
  }
  RowsJob job{.count = 1, .chains = {chain}};
  const Shape shape = lay_out(job);
  gpu.launch(Kernel::rows, shape, job);
}

void queue_rope_table(CudaBackend& gpu, const RopeTableJob& job) {
  const Shape shape = cells(job.cos.rows, job.cos.cols);
  Launch* const launch = shape.blocks > 0 ? open_rows(gpu) : nullptr;
  const auto written = [](FloatView x) {
    return access_to(float_rows(x), x.rows, {0, as_int(x.cols)}, true);
  };
  const auto is_in_the_way = [&](const RowChain& chain) {
    return conflict(accesses_of(chain), std::array{written(job.cos), written(job.sin)});
  };
  if (launch == nullptr || std::ranges::any_of(launch->job_as<RowsJob>().chains, is_in_the_way)) {
    return gpu.launch(Kernel::rope_table, shape, job);
  }
  const auto bytes = std::as_bytes(std::span(&job, 1));
  Launch rows = std::exchange(*launch, {Kernel::rope_table, shape, {bytes.begin(), bytes.end()}});
  gpu.launch(Kernel::rows, rows.shape, rows.job_as<RowsJob>());
}

}  // namespace kogia::cuda
