// Backward steps of the small ops.

namespace kogia::cuda::kernels {

// Each range starts at an aligned address.
KOGIA_DEVICE void clear(const ClearJob& job) {
  const Word zeros[4] = {};
  const Size own = Size{block_index()} * full_block + thread_index();
  KOGIA_UNROLL_NONE
  for (int i = 0; i < job.count; ++i) {
    std::byte* const begin = global(job.ranges[i].begin);
    const Size bytes = job.ranges[i].end - begin;
    for (Size at = 16 * own; at + 16 <= bytes; at += Size{16} * full_block * grid_blocks())
      store_four(zeros, begin + at);
    if (own < bytes % 16) begin[bytes - 1 - own] = {};
  }
}

KOGIA_DEVICE void sum_rows(const SumRowsJob& job) {
  float* const sums = start_sums(job.sums);
  for_own_rows(job.x.rows, [&](int row) {
    if (job.squares) {
      const float squares = dot_rows(job.x, row, job.x, row);
      if (lane_index() == 0) *sums += squares;
      return;
    }
    for (int col = lane_index(); col < job.x.cols; col += warp_lanes)
      sums[col] += value_at(job.x, row, col);
  });
  finish_sums(job.sums);
}

KOGIA_DEVICE void rotate(const RotateJob& job) {
  const RopeStage& rope = job.rope;
  const int pairs = rope.cols.count / 2;
  const Cell cell = own_cell(rope.heads * pairs);
  if (!cell.inside) return;
  const int pair = cell.col % pairs;
  const Size row = Size{cell.row} * rope.heads + cell.col / pairs;
  const int first = rope.interleaved ? 2 * pair : pair;
  const int second = first + (rope.interleaved ? 1 : pairs);
  KOGIA_UNROLL_ALL
  for (const RotateJob::Part& part : job.parts) {
    if (part.x.data == nullptr) continue;
    const float cos = part.cos_factor * rope.cos.data[cell.row * rope.cos.stride + pair];
    const float sin = part.sin_factor * rope.sin.data[cell.row * rope.sin.stride + pair];
    const float a = value_at(part.x, row, first);
    const float b = value_at(part.x, row, second);
    set_value(a * cos - b * sin, part.x, row, first);
    set_value(a * sin + b * cos, part.x, row, second);
  }
}

KOGIA_DEVICE void swiglu_backward(const SwigluBackwardJob& job) {
  const Cell cell = own_octet(job.gate.cols);
  if (!cell.inside) return;
  float gates[8];
  float ups[8];
  float dgates[8];
  float dups[8];
  load_octet(job.gate, cell.row, cell.col, gates);
  load_octet(job.up, cell.row, cell.col, ups);
  load_octet(job.dgate, cell.row, cell.col, dgates);
  load_octet(job.dup_before, cell.row, cell.col, dups);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) {
    const float gate = fminf(gates[i], job.limit);
    const float up = fmaxf(fminf(ups[i], job.limit), -job.limit);
    const float open = divide_quickly(1, 1 + expf(-gate));
    const float common = dgates[i] * open;
    dgates[i] = gate == gates[i] ? common * up * (1 + gate * (1 - open)) : 0;
    dups[i] += up == ups[i] ? common * gate : 0;
  }
  store_octet(dgates, job.dgate, cell.row, cell.col);
  store_octet(dups, job.dup, cell.row, cell.col);
}

// With y the normed row and g = dout · weight, dx = (g − y · mean(g · y)) / rms. LayerNorm also
// takes away g's mean.
KOGIA_DEVICE void norm_backward(const NormBackwardJob& job) {
  const int cols = job.x.cols;
  float* const sums = start_sums(job.sums);
  for_own_rows(job.x.rows, [&](int row) {
    const auto mean_of = [&](float sum) { return sum / static_cast<float>(cols); };
    const float middle =
        job.centers ? mean_of(sum_over(cols, [&](int i) { return value_at(job.x, row, i); })) : 0;
    const float factor = job.factors[row];
    const auto load = [&](int col, float* y, float* dout, float* g) {
      load_octet(job.x, row, col, y);
      load_octet(job.dout, row, col, dout);
      load_floats<8>(job.weight, col, cols, g);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) {
        y[i] = job.weight != nullptr ? (y[i] - middle) * factor : y[i];
        g[i] = job.weight != nullptr ? g[i] * dout[i] : dout[i];
      }
    };
    float along = 0;
    float level = 0;
    float y[8];
    float dout[8];
    float g[8];
    for_own_octets(cols, [&](int col) {
      load(col, y, dout, g);
      along = dot_octets(g, y, along);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) level += g[i], y[i] *= dout[i];
      if (sums != nullptr) add_octet(y, as_row(sums, cols), 0, col);
      if (sums != nullptr && job.centers)
        add_octet(dout, as_row(sums + job.sums.targets[1].first, cols), 0, col);
    });
    along = mean_of(sum_lanes(along));
    level = job.centers ? mean_of(sum_lanes(level)) : 0;
    for_own_octets(job.dx.data != nullptr ? cols : 0, [&](int col) {
      load(col, y, dout, g);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) g[i] = factor * (g[i] - y[i] * along - level);
      job.dx.data == job.dout.data ? store_octet(g, job.dx, row, col)
                                   : add_octet(g, job.dx, row, col);
    });
  });
  finish_sums(job.sums);
}

// A lane takes a channel. Each half of a token's row is in one entry at most.
KOGIA_DEVICE void compress_backward(const CompressBackwardJob& job) {
  const int width = job.dout.cols;
  const auto ratio = static_cast<int>(job.position_bias.rows);
  const bool overlaps = cols_of(job.position_bias) > width;
  float* const sums = start_sums(job.sums);
  for_own_rows(job.dout.rows, [&](int entry) {
    const RowPlace block = job.blocks[entry];
    const int own = job.first_rows[block.segment] + block.index * ratio;
    for (int channel = lane_index(); channel < width; channel += warp_lanes) {
      // work(token, its column, the place of its bias, its gate with that)
      const auto for_slots = [&](const auto& work) {
        KOGIA_UNROLL_4
        for (int slot = overlaps && block.index > 0 ? -ratio : 0; slot < ratio; ++slot) {
          const int col = overlaps && slot >= 0 ? width + channel : channel;
          const int bias = (slot < 0 ? slot + ratio : slot) * cols_of(job.position_bias) + col;
          work(own + slot, col, bias,
               row_of(job.gates, own + slot)[col] + job.position_bias.data[bias]);
        }
      };
      float peak = -infinity();
      float total = 0;
      float pooled = 0;
      for_slots([&](int, int, int, float gate) { peak = fmaxf(peak, gate); });
      for_slots([&](int token, int col, int, float gate) {
        total += expf(gate - peak);
        pooled = fmaf(expf(gate - peak), row_of(job.values, token)[col], pooled);
      });
      pooled /= total;
      const float share = value_at(job.dout, entry, channel) / total;
      for_slots([&](int token, int col, int bias, float gate) {
        const float dvalue = expf(gate - peak) * share;
        const float dgate = dvalue * (row_of(job.values, token)[col] - pooled);
        grad_of(job.values, token)[col] += dvalue;
        grad_of(job.gates, token)[col] += dgate;
        if (sums != nullptr) sums[bias] += dgate;
      });
    }
  });
  finish_sums(job.sums);
}

KOGIA_DEVICE void embed_backward(const EmbedBackwardJob& job) {
  const int width = cols_of(job.table);
  const Cell cell = own_cell(width);
  if (!cell.inside) return;
  float sum = 0;
  KOGIA_UNROLL_NONE
  for (int col = cell.col; col < job.out.cols; col += width) {
    KOGIA_UNROLL_4
    for (int i = cell.row > 0 ? job.ends[cell.row - 1] : 0; i < job.ends[cell.row]; ++i)
      sum += grad_of(job.out, job.tokens[i])[col];
  }
  grad_of(job.table, job.ids[cell.row])[cell.col] += sum;
}

KOGIA_DEVICE void gated_backward(const GatedBackwardJob& job) {
  const AddGatedJob& forward = job.forward;
  const int width = cols_of(forward.value);
  float* const sums = start_sums(job.sums);
  for_own_rows(static_cast<int>(forward.value.rows), [&](int token) {
    for (int first = 0; first < forward.residual.cols; first += width) {
      const Agreement own(forward, token, first / width, lane_index(), warp_lanes,
                          [](float value) { return sum_lanes(value); });
      float* const dx = grad_of(forward.residual, token) + first;
      const float dgate =
          sum_over(width, [&](int i) { return dx[i] * row_of(forward.value, token)[i]; });
      const float da = fabsf(own.a) > forward.least_agreement
                           ? dgate * own.gate * (1 - own.gate) / (2 * own.root)
                           : 0;
      const float along = da * own.a / static_cast<float>(width);
      for (int i = lane_index(); i < width; i += warp_lanes) {
        const float x = row_of(forward.residual, token)[first + i];
        const float key = row_of(forward.keys, token)[first + i];
        const float query_weight = forward.query_weight.data[first + i];
        const float key_weight = forward.key_weight.data[first + i];
        const float dterm = da * own.factor * query_weight * key_weight;
        grad_of(forward.value, token)[i] += own.gate * dx[i];
        dx[i] += dterm * key - along * own.x_factor * own.x_factor * x;
        grad_of(forward.keys, token)[first + i] +=
            dterm * x - along * own.key_factor * own.key_factor * key;
        if (sums == nullptr) continue;
        sums[first + i] += da * own.factor * x * key * key_weight;
        sums[job.sums.targets[1].first + first + i] += da * own.factor * x * key * query_weight;
      }
    }
  });
  finish_sums(job.sums);
}

}  // namespace kogia::cuda::kernels
