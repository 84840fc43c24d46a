// Engram's gate.

namespace kogia::cuda::kernels {

// One token's stream against its key.
struct Agreement {
  // The threads take every `step`th column from `first`, and sum(value) adds over them.
  template <class Sum>
  KOGIA_DEVICE Agreement(const AddGatedJob& job, int token, int stream, int first, int step,
                         const Sum& sum) {
    const int width = cols_of(job.value);
    const float* const x = row_of(job.residual, token) + stream * width;
    const float* const key = row_of(job.keys, token) + stream * width;
    float x_squares = 0;
    float key_squares = 0;
    float products = 0;
    for (int i = first; i < width; i += step) {
      const float weight = row_of(job.query_weight, stream)[i] * row_of(job.key_weight, stream)[i];
      x_squares = fmaf(x[i], x[i], x_squares);
      key_squares = fmaf(key[i], key[i], key_squares);
      products = fmaf(weight * x[i], key[i], products);
    }
    x_factor = rms_factor(sum(x_squares), width, job.epsilon);
    key_factor = rms_factor(sum(key_squares), width, job.epsilon);
    factor = x_factor * key_factor / sqrtf(static_cast<float>(width));
    a = sum(products) * factor;
    root = sqrtf(fabsf(a) < job.least_agreement ? job.least_agreement : fabsf(a));
    gate = sigmoid(bits_of(a) >> 31 != 0 ? -root : root);
  }

  float x_factor, key_factor, factor, a, root, gate;
};

// Shared memory is a word for each warp.
KOGIA_DEVICE void add_gated(const AddGatedJob& job) {
  const int width = cols_of(job.value);
  const int streams = cols_of(job.residual) / width;
  const int token = block_index() / streams;
  const int stream = block_index() % streams;
  const Agreement own(job, token, stream, thread_index(), block_threads(),
                      [](float value) { return sum_block(value, shared_as<float>()); });
  float* const x = row_of(job.residual, token) + stream * width;
  for (int i = thread_index(); i < width; i += block_threads())
    x[i] = fmaf(own.gate, row_of(job.value, token)[i], x[i]);
}

}  // namespace kogia::cuda::kernels
