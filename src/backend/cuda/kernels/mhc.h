// mHC's mixing, and its read and write of the residual streams.

namespace kogia::cuda::kernels {

// By one warp. The matrix is kept as diag(rows) · K · diag(columns), with a lane for each line, so
// that a half round is one exchange. K is the softmax over each row of the logits, plus ε.
KOGIA_DEVICE void sinkhorn(float* matrix, const MixingJob& job) {
  const int n = job.streams;
  const int line = lane_index() % most_mixed;
  const bool of_column = lane_index() >= most_mixed;
  float* const own = matrix + line * n;
  if (line < n && !of_column) {
    float peak = -infinity();
    float sum = 0;
    for (int i = 0; i < n; ++i) peak = fmaxf(peak, own[i]);
    for (int i = 0; i < n; ++i) sum += own[i] = expf(own[i] - peak);
    for (int i = 0; i < n; ++i) own[i] = own[i] / sum + job.epsilon;
  }
  sync_warp();
  float entries[most_mixed];
  KOGIA_UNROLL_ALL
  for (int i = 0; i < most_mixed; ++i)
    entries[i] = i < n && line < n ? (of_column ? matrix[i * n + line] : own[i]) : 0;
  sync_warp();
  float factor = 1;
  const int others = of_column ? 0 : most_mixed;
  for (int step = 1; step < 2 * job.rounds; ++step) {
    float sum = 0;
    KOGIA_UNROLL_ALL
    for (int first = 0; first < most_mixed; first += 4) {
      if (first >= n) break;
      KOGIA_UNROLL_ALL
      for (int i = first; i < first + 4; ++i)
        sum = fmaf(entries[i], float_of(shuffle(bits_of(factor), others + i)), sum);
    }
    if (line < n && of_column == (step % 2 == 1))
      factor = divide_quickly(factor, fmaf(factor, sum, job.epsilon));
  }
  for (int i = 0; i < n; ++i) {
    const float of_other = float_of(shuffle(bits_of(factor), others + i));
    if (line < n && !of_column) own[i] = own[i] * factor * of_other;
  }
  sync_warp();
}

// Σᵢ preᵢ · streamᵢ.
KOGIA_DEVICE void read_octet(const ReadResidualJob& job, const float* pre, int token, int col,
                             float* sums) {
  const int width = job.out.cols;
  KOGIA_UNROLL_4
  for (int i = 0; i < cols_of(job.pre); ++i) {
    float values[8];
    load_floats<8>(row_of(job.residual, token) + i * width, col, width, values);
    KOGIA_UNROLL_ALL
    for (int j = 0; j < 8; ++j) sums[j] = fmaf(pre[i], values[j], sums[j]);
  }
}

KOGIA_DEVICE void read_residual(const ReadResidualJob& job) {
  const Cell cell = own_octet(job.out.cols);
  if (!cell.inside) return;
  float sums[8] = {};
  read_octet(job, row_of(job.pre, cell.row), cell.row, cell.col, sums);
  store_octet(sums, job.out, cell.row, cell.col);
}

KOGIA_DEVICE float add_squares(const float* octet, float squares) {
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) squares = fmaf(octet[i], octet[i], squares);
  return squares;
}

// One slice of one coefficient's projection, by a warp, in float32.
KOGIA_DEVICE void project_slice(const MixingJob& job, int token, int row, int slice) {
  const int col = slice * mixing_slice_cols + 8 * lane_index();
  float values[8];
  float weights[8] = {};
  load_floats<8>(row_of(job.read.residual, token), col, job.project.cols, values);
  if (col < job.project.cols) decode_octet(job.project, row, col, weights);
  float sum = 0;
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) sum = fmaf(weights[i], values[i], sum);
  sum = sum_lanes(sum);
  if (lane_index() == 0) row_of(job.projected, token)[row * job.slices + slice] = sum;
}

// All but Sinkhorn's rounds.
KOGIA_DEVICE void find_coefficients(const MixingJob& job, int token, float* room,
                                    float* coefficients) {
  const FloatView& residual = job.read.residual;
  for (int row = warp_index(); row < cols_of(job.out); row += warp_count()) {
    const float* const terms = row_of(job.projected, token) + row * job.slices;
    float sum = 0;
    KOGIA_UNROLL_4
    for (int slice = lane_index(); slice < job.slices; slice += warp_lanes) sum += terms[slice];
    sum = sum_lanes(sum);
    if (lane_index() == 0) coefficients[row] = sum;
  }
  float squares = 0;
  KOGIA_UNROLL_4
  for (int col = 8 * thread_index(); col < cols_of(residual); col += 8 * block_threads()) {
    float values[8];
    load_floats<8>(row_of(residual, token), col, cols_of(residual), values);
    squares = add_squares(values, squares);
  }
  const float factor =
      rms_factor(sum_block(squares, room), cols_of(residual), job.residual_epsilon);
  if (job.factors != nullptr && thread_index() == 0) job.factors[token] = factor;
  const int n = job.streams;
  for (int i = thread_index(); i < cols_of(job.out); i += block_threads()) {
    const float u = coefficients[i] * factor;
    const float logit = (job.constrained ? u : tanhf(u)) * job.scale[least(i / n, 2)] + job.base[i];
    coefficients[i] = !job.constrained || i >= 2 * n ? logit
                      : i < n                        ? sigmoid(logit) + job.epsilon
                                                     : 2 * sigmoid(logit);
    if (i < n && job.pending.data != nullptr) {
      const float own = coefficients[i];
      coefficients[i] = row_of(job.pending, token)[i];
      row_of(job.pending, token)[i] = own;
    }
  }
  sync_block();
}

// Blocks have two warps or more: the first runs Sinkhorn while the others read the streams. Shared
// memory is a word for each warp, and the coefficients.
KOGIA_DEVICE void mixing(const MixingJob& job) {
  const int token = block_index() / job.blocks;
  if (job.project.data != nullptr) {
    const int piece = block_index() % job.blocks * warp_count() + warp_index();
    const int rows = cols_of(job.out);
    if (piece < rows * job.slices) project_slice(job, token, piece % rows, piece / rows);
    if (!is_last_block(job.counters + token, job.blocks)) return;
  }
  auto* const room = shared_as<float>();
  float* const coefficients = room + warp_count();
  find_coefficients(job, token, room, coefficients);
  const int width = job.read.out.cols;
  const int first = warp_index() > 0 ? 8 * (thread_index() - warp_lanes) : width;
  const int step = 8 * (block_threads() - warp_lanes);
  if (warp_index() == 0) {
    if (job.constrained && cols_of(job.out) > job.streams)
      sinkhorn(coefficients + 2 * job.streams, job);
    for (int i = lane_index(); i < cols_of(job.out); i += warp_lanes)
      row_of(job.out, token)[i] = coefficients[i];
  }
  float squares = 0;
  for (int col = first; col < width; col += step) {
    float values[8] = {};
    read_octet(job.read, coefficients, token, col, values);
    squares = add_squares(values, squares);
  }
  const float factor = rms_factor(sum_block(squares, room), width, job.norm_epsilon);
  for (int col = 8 * thread_index(); col < width; col += 8 * block_threads()) {
    float values[8] = {};
    float weights[8];
    read_octet(job.read, coefficients, token, col, values);
    load_floats<8>(job.norm, col, width, weights);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) values[i] = values[i] * factor * weights[i];
    store_octet(values, job.read.out, token, col);
  }
}

// For one column of n streams that lie `width` apart: put(j, Σᵢ matrix[i, j] · streamᵢ). The steps
// are the matrix's, for i and j.
template <class Put>
KOGIA_DEVICE void mix_streams(const float* streams, int n, int width, const float* matrix,
                              int from_step, int to_step, const Put& put) {
  float old[most_mixed];
  KOGIA_UNROLL_ALL
  for (int i = 0; i < most_mixed; ++i) old[i] = i < n ? streams[i * width] : 0;
  KOGIA_UNROLL_NONE
  for (int j = 0; j < n; ++j) {
    float sum = 0;
    const float* share = matrix + j * to_step;
    const int stride = anew(from_step);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < most_mixed; ++i) {
      if (i == n) break;
      sum = fmaf(share[i * stride], old[i], sum);
    }
    put(j, sum);
  }
}

KOGIA_DEVICE void write_streams(const WriteResidualJob& job, int token, int col) {
  const int width = job.y.cols;
  const int n = cols_of(job.post);
  const Size at = token * job.residual.stride + col;
  float* const residual = job.residual.data + at;
  const float y = value_at(job.y, token, col);
  if (n == 0) *residual += y;
  mix_streams(job.before + at, n, width, row_of(job.matrix, token), n, 1, [&](int j, float sum) {
    residual[j * width] = fmaf(row_of(job.post, token)[j], y, sum);
  });
}

KOGIA_DEVICE void write_residual(const WriteResidualJob& job) {
  const Cell cell = own_cell(job.y.cols);
  if (cell.inside) write_streams(job, cell.row, cell.col);
}

}  // namespace kogia::cuda::kernels
