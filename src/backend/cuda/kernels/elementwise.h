// Value by value.

namespace kogia::cuda::kernels {

KOGIA_DEVICE void copy(const CopyJob& job) {
  const Cell cell = own_cell(cols_of(job.to));
  if (!cell.inside) return;
  const int from = job.rows != nullptr ? job.rows[cell.row] : cell.row;
  row_of(job.to, cell.row)[cell.col] = row_of(job.from, from)[cell.col % cols_of(job.from)];
}

KOGIA_DEVICE void add(const AddJob& job) {
  const Cell cell = own_octet(job.out.cols);
  if (!cell.inside) return;
  float x[8];
  float y[8];
  load_octet(job.x, job.rows != nullptr ? job.rows[cell.row] : cell.row, cell.col, x);
  load_octet(job.y, cell.row, cell.col, y);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) x[i] = job.factor * x[i] + y[i];
  store_octet(x, job.out, cell.row, cell.col);
}

KOGIA_DEVICE void swiglu(const SwigluJob& job) {
  const Cell cell = own_octet(job.out.cols);
  if (!cell.inside) return;
  float gates[8];
  float ups[8];
  load_octet(job.gate, cell.row, cell.col, gates);
  load_octet(job.up, cell.row, cell.col, ups);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) gates[i] = swiglu_of(gates[i], ups[i], job.limit);
  store_octet(gates, job.out, cell.row, cell.col);
}

// In double precision up to the last whole turn: at a million positions, a float32 angle is off by
// up to 0.03.
KOGIA_DEVICE void rope_table(const RopeTableJob& job) {
  const Cell cell = own_cell(cols_of(job.cos));
  if (!cell.inside) return;
  const double turns = job.places[cell.row].index * job.turns[cell.col];
  float sin = 0;
  float cos = 0;
  sin_cos_pi(static_cast<float>(2 * (turns - rint(turns))), &sin, &cos);
  row_of(job.cos, cell.row)[cell.col] = job.amplitude * cos;
  row_of(job.sin, cell.row)[cell.col] = job.amplitude * sin;
}

KOGIA_DEVICE void probe(const ProbeJob& job) {
  Word seen = 0;
  KOGIA_UNROLL_4
  for (Size at = 16 * (Size{block_index()} * block_threads() + thread_index()); at < job.bytes;
       at += 16 * job.blocks * block_threads()) {
    Word words[4];
    load_four(job.data + at, words);
    seen ^= words[0] ^ words[1] ^ words[2] ^ words[3];
  }
  if (seen == 0x9E3779B9) *job.sink = seen;  // so that the loads are not left out
}

}  // namespace kogia::cuda::kernels
