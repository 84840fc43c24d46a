// The indexer's scores, on keys as they are stored: Σₕ weights[h] · relu(queryₕ · key).

inline void score_keys(const KeyScores& job, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const Packed& queries = *job.queries;
  const FormatKernels& format = kernels_for(job.keys->format);
  const FormKernels& form = *format.form;
  PanelReader reader(*job.keys, {0, job.keys->rows}, form, scratch);
  reader.then = job.then;
  std::byte* const panel = scratch.bytes(queries.spans * form.span_bytes);
  const Size heads = job.weights.cols;
  for (Size row = 0; row < job.keys->rows; row += panel_rows) {
    reader.seek(row);
    for (Size span = 0; span < queries.spans; ++span) {
      format.unpack(reader.span(span, 1), panel + span * form.span_bytes, reader.ahead);
    }
    for (Size t = 0; t < job.out.rows; ++t) {
      form.score(panel, queries, t * heads, {job.weights.row(t), job.weights.row(t) + heads},
                 job.out.row(t) + row);
    }
  }
}
