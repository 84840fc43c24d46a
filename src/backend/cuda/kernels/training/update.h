// Shared memory is two doubles for each thread.

namespace kogia::cuda::kernels {

// Of a weight's arrays, which it sees from the piece's start.
class UpdatePiece {
 public:
  KOGIA_DEVICE UpdatePiece(const UpdateSlot& of, int piece)
      : slot(of),
        first_(Size{piece} * update_piece),
        count_(static_cast<int>(of.count - first_ < update_piece ? of.count - first_
                                                                 : update_piece)) {}

  template <class Work>
  KOGIA_DEVICE void for_octets(const Work& work) const {
    KOGIA_UNROLL_NONE
    for (int i = 8 * thread_index(); i < count_; i += 8 * full_block) work(i);
  }
  KOGIA_DEVICE void load(const void* array, int i, float* values,
                         Format format = Format::f32) const {
    load_octet(start_of(array, format), format, i, count_, values);
  }
  KOGIA_DEVICE void store(const float* values, void* array, int i,
                          Format format = Format::f32) const {
    store_octet(values, start_of(array, format), format, i, count_);
  }
  KOGIA_DEVICE void store_values(const float* values, int i) const {
    store(values, slot.values, i);
    if (slot.narrow != nullptr) store(values, slot.narrow, i, Format::bf16);
  }

  const UpdateSlot slot;

 private:
  [[nodiscard]] KOGIA_DEVICE std::byte* start_of(const void* array, Format format) const {
    return global(static_cast<std::byte*>(const_cast<void*>(array))) +
           first_ * bytes_per_value(format);
  }

  Size first_;
  int count_;
};

KOGIA_DEVICE UpdatePiece own_piece(const UpdateJob& job) {
  const UpdateSlot& slot = job.slots[job.piece_slots[block_index()]];
  return {slot, block_index() - slot.first_piece};
}

KOGIA_DEVICE void note_squares(const UpdateJob& job, float squares) {
  squares = sum_block(squares, shared_as<float>());
  if (thread_index() == 0) job.piece_squares[block_index()] = squares;
}

KOGIA_DEVICE void gradient_squares(const UpdateJob& job) {
  const UpdatePiece piece = own_piece(job);
  float squares = 0;
  piece.for_octets([&](int i) {
    float gradients[8];
    piece.load(piece.slot.gradients, i, gradients);
    squares = add_squares(gradients, squares);
  });
  note_squares(job, squares);
  if (!is_last_block(job.counter, grid_blocks())) return;
  double* const sums = shared_as<double>() + model_parts * thread_index();
  sums[model_part] = sums[indexer_part] = 0;
  for (int i = thread_index(); i < grid_blocks(); i += full_block)
    sums[job.slots[job.piece_slots[i]].part] += job.piece_squares[i];
  sync_block();
  if (thread_index() >= model_parts) return;
  double sum = 0;
  for (int i = 0; i < full_block; ++i) sum += shared_as<double>()[model_parts * i + thread_index()];
  tell_host(job.squares + thread_index(), sum);
}

// False if a norm is not finite.
KOGIA_DEVICE bool find_factors(const UpdateJob& job, const UpdateSlot& slot, UpdateFactors& k) {
  auto* const norms = shared_as<float>();
  if (thread_index() < model_parts)
    norms[thread_index()] = sqrtf(static_cast<float>(read_from_host(job.squares + thread_index())));
  sync_block();
  k = job.factors[slot.part];
  if (job.most_norm > 0)
    k.clip = fminf(1, static_cast<float>(job.most_norm) / (norms[slot.part] + 1e-6F));
  if (!slot.decays) k.keep = 1;
  k.rate *= slot.rate_factor;
  k.unbiased_rate *= slot.rate_factor;
  return sync_block_any(is_finite(norms[model_part] + norms[indexer_part]));
}

KOGIA_DEVICE void update(const UpdateJob& job) {
  const UpdatePiece piece = own_piece(job);
  const UpdateSlot& slot = piece.slot;
  UpdateFactors k;
  if (!find_factors(job, slot, k)) return;
  const auto flushed = [](float moment) { return fabsf(moment) < least_moment ? 0 : moment; };
  const bool is_adamw = slot.method == OptimizerKind::adamw;
  float squares = 0;
  piece.for_octets([&](int at) {
    float gradients[8] = {};
    if (!job.moves[slot.part]) return piece.store(gradients, slot.gradients, at);
    float moments[8];
    float values[8] = {};
    float variances[8] = {};
    piece.load(slot.gradients, at, gradients);
    piece.load(slot.moments, at, moments);
    if (slot.method != OptimizerKind::muon) piece.load(slot.values, at, values);
    if (is_adamw) piece.load(slot.moments + slot.count, at, variances);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) {
      const float gradient = k.clip * gradients[i];
      moments[i] = flushed(is_adamw ? k.beta1 * moments[i] + k.rest1 * gradient
                                    : k.momentum * moments[i] + gradient);
      variances[i] = fmaxf(k.beta2 * variances[i] + k.rest2 * gradient * gradient, least_variance);
      const float change =
          is_adamw ? k.unbiased_rate *
                         (moments[i] / (sqrtf(variances[i]) * k.unbiased_deviation + k.epsilon))
                   : k.rate * moments[i];
      values[i] = k.keep * values[i] - change;
      // Nesterov's direction.
      gradients[i] = slot.method == OptimizerKind::muon ? k.momentum * moments[i] + gradient : 0;
    }
    squares = add_squares(gradients, squares);
    piece.store(gradients, slot.gradients, at);
    piece.store(moments, slot.moments, at);
    if (slot.method != OptimizerKind::muon) piece.store_values(values, at);
    if (is_adamw) piece.store(variances, slot.moments + slot.count, at);
  });
  note_squares(job, squares);
}

KOGIA_DEVICE UpdatePiece own_piece(const MuonJob& job) {
  return {job.update.slots[job.members[block_index() / job.pieces]], block_index() % job.pieces};
}

KOGIA_DEVICE void start_muon(const MuonJob& job) {
  const UpdatePiece piece = own_piece(job);
  UpdateFactors k;
  if (!find_factors(job.update, piece.slot, k)) return;
  const float squares = sum_over(
      job.pieces, [&](int i) { return job.update.piece_squares[piece.slot.first_piece + i]; });
  const float unit = squares > static_cast<float>(least_muon_squares) ? 1 / sqrtf(squares) : 0;
  piece.for_octets([&](int at) {
    const float zeros[8] = {};
    float values[8];
    piece.load(piece.slot.gradients, at, values);
    KOGIA_UNROLL_ALL
    for (float& value : values) value *= unit;
    piece.store(values, row_of(job.x, block_index() / job.pieces), at, job.x.format);
    piece.store(zeros, piece.slot.gradients, at);
  });
}

KOGIA_DEVICE void finish_muon(const MuonJob& job) {
  const UpdatePiece piece = own_piece(job);
  UpdateFactors k;
  if (!find_factors(job.update, piece.slot, k)) return;
  piece.for_octets([&](int at) {
    float values[8];
    float direction[8];
    piece.load(piece.slot.values, at, values);
    piece.load(row_of(job.x, block_index() / job.pieces), at, direction, job.x.format);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) values[i] = k.keep * values[i] - k.rate * job.gain * direction[i];
    piece.store_values(values, at);
  });
}

}  // namespace kogia::cuda::kernels
