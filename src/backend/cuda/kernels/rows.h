// A layer's row ops. A row stays in shared memory through its chain's stages, and what those need
// of the GPU's memory is asked for at once, at the start.

namespace kogia::cuda::kernels {

// The columns that an entry takes of one token's rows.
struct SlotRows {
  const float* values;
  const float* gates;
  const float* bias;
};

KOGIA_DEVICE SlotRows slot_rows(const PoolStage& pool, const PooledTokens& tokens, int slot,
                                int width) {
  const int col = slot < pool.ratio ? 0 : width;
  const float* const bias =
      pool.position_bias.data + slot % pool.ratio * pool.position_bias.stride + col;
  if (slot >= tokens.old) {
    return {pool.values.data + (tokens.fresh + slot) * pool.values.stride + col,
            pool.gates.data + (tokens.fresh + slot) * pool.gates.stride + col, bias};
  }
  const int row = tokens.paged + slot;
  const float* const* const pages = pool.pages + row / pool.page_rows * 2;
  const int offset = row % pool.page_rows * (pool.slots > pool.ratio ? 2 * width : width) + col;
  return {pages[0] + offset, pages[1] + offset, bias};
}

// A thread takes a channel, with a streaming softmax over several tokens at a time.
KOGIA_DEVICE void pool_row(RowThreads threads, const PoolStage& pool, int row, int width,
                           SlotRows* slots, float* out) {
  constexpr int batch = 8;
  const PooledTokens tokens = pool.tokens[row];
  KOGIA_UNROLL_NONE
  for (int slot = tokens.first + threads.index; slot < pool.slots; slot += threads.count) {
    slots[slot] = slot_rows(pool, tokens, slot, width);
  }
  threads.sync();
  KOGIA_UNROLL_NONE
  for (int col = threads.index; col < width; col += threads.count) {
    float peak = -infinity();
    float sum = 0;
    float pooled = 0;
    KOGIA_UNROLL_NONE
    for (int first = tokens.first; first < pool.slots; first += batch) {
      float gates[batch];
      float values[batch];
      float higher = peak;
      KOGIA_UNROLL_ALL
      for (int i = 0; i < batch; ++i) {
        const SlotRows& rows = slots[least(first + i, pool.slots - 1)];
        values[i] = global(rows.values)[col];
        gates[i] = global(rows.gates)[col] + global(rows.bias)[col];
        higher = fmaxf(higher, gates[i]);
      }
      const float shrink = expf(peak - higher);
      sum *= shrink;
      pooled *= shrink;
      peak = higher;
      KOGIA_UNROLL_ALL
      for (int i = 0; i < batch; ++i) {
        const float weight = first + i < pool.slots ? expf(gates[i] - peak) : 0;
        sum += weight;
        pooled = fmaf(weight, values[i], pooled);
      }
    }
    out[col] = pooled / sum;
  }
}

// The sum of term(col), with the same bits for a warp and for a block.
template <class Term>
KOGIA_DEVICE float sum_of_row(RowThreads threads, int cols, float* sums, const Term& term) {
  const int pieces = pieces_of(cols, norm_piece);
  KOGIA_UNROLL_NONE
  for (int piece = threads.warp(); piece < pieces; piece += threads.warps()) {
    float sum = 0;
    KOGIA_UNROLL_ALL
    for (int i = 0; i < norm_piece; i += warp_lanes) {
      const int col = piece * norm_piece + lane_index() + i;
      if (col < cols) sum += term(col);
    }
    sum = sum_lanes(sum);
    if (lane_index() == 0) sums[piece] = sum;
  }
  threads.sync();
  float total = 0;
  KOGIA_UNROLL_NONE
  for (int piece = 0; piece < pieces; ++piece) total += sums[piece];
  return total;
}

KOGIA_DEVICE void norm_row(RowThreads threads, const NormStage& stage, int row, float* sums,
                           float* x) {
  const int cols = stage.cols.count;
  if (stage.bias != nullptr) {
    const float middle =
        sum_of_row(threads, cols, sums, [&](int col) { return x[col]; }) / static_cast<float>(cols);
    KOGIA_UNROLL_NONE
    for (int i = threads.index; i < cols; i += threads.count) x[i] -= middle;
    threads.sync();
  }
  const float squares = sum_of_row(threads, cols, sums, [&](int col) { return x[col] * x[col]; });
  const float factor = rms_factor(squares, cols, stage.epsilon);
  if (stage.factors != nullptr && threads.index == 0) stage.factors[row] = factor;
  KOGIA_UNROLL_4
  for (int i = threads.index; i < cols; i += threads.count) {
    float value = x[i] * factor;
    if (stage.weight != nullptr) value *= stage.weight[i];
    x[i] = stage.bias != nullptr ? value + stage.bias[i] : value;
  }
  threads.sync();
}

KOGIA_DEVICE void rotate_row(RowThreads threads, const RopeStage& stage, const float* cosines,
                             const float* sines, float* x) {
  const int pairs = stage.cols.count / 2;
  KOGIA_UNROLL_NONE
  for (int i = threads.index; i < pairs; i += threads.count) {
    float& a = x[stage.interleaved ? 2 * i : i];
    float& b = x[stage.interleaved ? 2 * i + 1 : i + pairs];
    const float cos = stage.cos_factor * cosines[i];
    const float sin = stage.sin_factor * sines[i];
    const float rotated = a * cos - b * sin;
    b = a * sin + b * cos;
    a = rotated;
  }
  threads.sync();
}

// As the host rounds index queries.
KOGIA_DEVICE void quantize_row(RowThreads threads, const QuantizeStage& stage, int row, float* x) {
  const int cols = stage.cols.count;
  if (stage.hadamard) hadamard(threads, x, cols);
  if (threads.warp() > 0) return;
  const float scale = largest_size(x, cols) / 127;
  if (lane_index() == 0) stage.scales[row] = scale;
  write_codes(x, cols, scale > 1e-36F ? 1 / scale : 0, stage.codes + Size{row} * cols);
}

// Shared memory is the row, the stages' vectors, and then either the slots' rows or the sums.
KOGIA_DEVICE void run_chain(RowThreads threads, const RowChain& chain, int row, float* x) {
  float* next = x + pieces_of(chain.width, 4) * 4;
  const auto fetched = [&](const float* vector, int count) {
    if (vector == nullptr || count > most_fetched) return vector;
    float* const copy = next;
    next += pieces_of(count, 4) * 4;
    threads.fetch(vector, count, copy);
    return static_cast<const float*>(copy);
  };
  if (chain.from.data != nullptr) threads.fetch(chain.from, row, chain.width, x);
  NormStage norm = chain.norm;
  norm.weight = fetched(norm.weight, norm.cols.count);
  norm.bias = fetched(norm.bias, norm.cols.count);
  const RopeStage& rope = chain.rope;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  if (rope.cols.count > 0) {
    const int token = row / rope.heads;
    cosines = fetched(rope.cos.data + token * rope.cos.stride, rope.cols.count / 2);
    sines = fetched(rope.sin.data + token * rope.sin.stride, rope.cols.count / 2);
  }
  if (chain.pool.slots > 0) {
    pool_row(threads, chain.pool, row, chain.width, reinterpret_cast<SlotRows*>(next), x);
  }
  const StoreStage& store = chain.store;
  const bool stores = store.cols.count > 0;
  const RowPlace place = stores ? store.places[row] : RowPlace{};
  std::byte* const page = stores ? store.pages[row] : nullptr;
  threads.wait();
  const PageList list = stores ? store.rows.lists[place.segment] : PageList{};

  if (norm.cols.count > 0) norm_row(threads, norm, row, next, x + norm.cols.first);
  if (rope.cols.count > 0) rotate_row(threads, rope, cosines, sines, x + rope.cols.first);
  if (chain.to.data != nullptr) threads.write(x, chain.written, chain.to, row);
  if (stores) {
    const StoredRows& rows = store.rows;
    write_stored(threads, rows.layout, x + store.cols.first,
                 global(page) + place.index % rows.page_rows * rows.row_bytes);
    // Rows of one page all write the same address.
    if (threads.index == 0) global(list.slots)[place.index / rows.page_rows & list.mask] = page;
  } else if (chain.quantize.cols.count > 0) {
    quantize_row(threads, chain.quantize, row, x + chain.quantize.cols.first);
  }
}

// From the last block back, since the later chains have the fewer and slower rows.
KOGIA_DEVICE void run_chains(const RowsJob& job) {
  const int block = job.blocks - 1 - block_index();
  int which = 0;
  KOGIA_UNROLL_ALL
  for (int i = 1; i < most_chains; ++i) which += i < job.count && block >= job.ends[i - 1] ? 1 : 0;
  const RowChain& chain = job.chains[which];
  const int own = block - (which > 0 ? job.ends[which - 1] : 0);
  const bool is_wide = chain.threads == full_block;
  const int row = is_wide ? own : own * block_warps + warp_index();
  if (row >= chain.rows) return;
  run_chain({is_wide ? thread_index() : lane_index(), chain.threads}, chain, row,
            shared_as<float>() + (is_wide ? 0 : warp_index() * chain.room));
}

}  // namespace kogia::cuda::kernels
