// mHC's backward steps, with a warp for each token.

namespace kogia::cuda::kernels {

// A lane takes a line of the matrix. The way back divides each step's factors out again.
template <class Logit>
KOGIA_DEVICE void sinkhorn_backward(const MixingJob& job, const Logit& logit, float* gradient,
                                    float* matrix) {
  const int n = job.streams;
  const int line = lane_index();
  const int count = line < n ? n : 0;
  float* const factors = matrix + n * n;
  const auto softmax = [&] {
    float* const own = matrix + line * count;
    float peak = -infinity();
    float sum = 0;
    for (int i = 0; i < count; ++i) peak = fmaxf(peak, own[i] = logit(line * n + i));
    for (int i = 0; i < count; ++i) sum += own[i] = expf(own[i] - peak);
    for (int i = 0; i < count; ++i) own[i] /= sum;
    sync_warp();
  };
  const auto at = [&](int step, int i) { return step % 2 == 0 ? line * n + i : i * n + line; };
  softmax();
  KOGIA_UNROLL_NONE
  for (int step = 1; step < 2 * job.rounds; ++step) {
    const float added = step == 1 ? job.epsilon : 0;
    float sum = 0;
    for (int i = 0; i < count; ++i) sum += matrix[at(step, i)] += added;
    sum += job.epsilon;
    for (int i = 0; i < count; ++i) matrix[at(step, i)] = divide_quickly(matrix[at(step, i)], sum);
    if (line < n) factors[step * n + line] = sum;
    sync_warp();
  }
  KOGIA_UNROLL_NONE
  for (int step = 2 * job.rounds - 1; step >= 0; --step) {
    if (step == 0) softmax();
    float mean = 0;
    for (int i = 0; i < count; ++i) mean = fmaf(gradient[at(step, i)], matrix[at(step, i)], mean);
    for (int i = 0; i < count; ++i) {
      float& own = gradient[at(step, i)];
      own = step == 0 ? (own - mean) * matrix[at(step, i)]
                      : divide_quickly(own - mean, factors[step * n + line]);
      if (step > 0) matrix[at(step, i)] *= factors[step * n + line];
    }
    sync_warp();
  }
}

// The coefficients' gradient becomes the projection's. Gives the residual's, over the residual.
KOGIA_DEVICE float coefficients_backward(const ReadBackwardJob& all, int token, float* sums) {
  const MixingJob& job = all.forward;
  const int n = job.streams;
  const int count = cols_of(job.out);
  const float factor = job.factors[token];
  const float* const projected = row_of(job.projected, token);
  const auto feature = [&](int i) {
    return job.constrained ? projected[i] * factor : tanhf(projected[i] * factor);
  };
  float* const gradient = shared_as<float>() + warp_index() * all.warp_floats;
  sync_warp();
  for (int i = lane_index(); i < count; i += warp_lanes) gradient[i] = grad_of(job.out, token)[i];
  sync_warp();
  if (job.constrained && count > n) {
    const auto logit = [&](int i) {
      return feature(2 * n + i) * job.scale[2] + job.base[2 * n + i];
    };
    sinkhorn_backward(job, logit, gradient + 2 * n, gradient + count);
  }
  float dfactor = 0;
  KOGIA_UNROLL_NONE
  for (int group = 0; group < (count > n ? 3 : 1); ++group) {  // pre, post and the matrix
    const float dscale = sum_over(group < 2 ? n : n * n, [&](int index) {
      const int i = group * n + index;
      float d = gradient[i];
      if (job.constrained && group < 2) {
        const float gate =
            group == 0 ? row_of(job.out, token)[i] - job.epsilon : row_of(job.out, token)[i] / 2;
        d *= gate * (1 - gate) * static_cast<float>(group + 1);
      }
      const float u = feature(i);
      const float dfeature = d * job.scale[group] * (job.constrained ? 1 : 1 - u * u);
      if (sums != nullptr) sums[all.sums.targets[1].first + i] += d;
      dfactor = fmaf(dfeature, projected[i], dfactor);
      grad_of(job.out, token)[i] = dfeature * factor;
      return d * u;
    });
    if (sums != nullptr && lane_index() == 0) sums[all.sums.targets[2].first + group] += dscale;
  }
  return -sum_lanes(dfactor) * factor * factor * factor /
         static_cast<float>(job.read.residual.cols);
}

// The gradient of a token's read, before its norm if it has one.
class ReadGradient {
 public:
  KOGIA_DEVICE ReadGradient(const MixingJob& job, int token) : job_(job), token_(token) {
    if (job.norm == nullptr) return;
    float squares = 0;
    for_own_octets(job.read.out.cols, [&](int col) {
      float read[8];
      float dout[8];
      float weights[8];
      load(col, read, dout, weights);
      squares = add_squares(read, squares);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) along_ = fmaf(dout[i] * weights[i], read[i], along_);
    });
    factor_ = rms_factor(sum_lanes(squares), job.read.out.cols, job.norm_epsilon);
    along_ = sum_lanes(along_) * factor_ * factor_ / static_cast<float>(job.read.out.cols);
  }

  // With `dweights`, it also adds the norm's.
  KOGIA_DEVICE void get(int col, float* gradient, float* dweights = nullptr) const {
    if (job_.norm == nullptr) return load_octet(job_.read.out, token_, col, gradient);
    float read[8];
    float dout[8];
    float weights[8];
    load(col, read, dout, weights);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) {
      gradient[i] = factor_ * (dout[i] * weights[i] - read[i] * along_);
      read[i] *= dout[i] * factor_;
    }
    if (dweights != nullptr) add_octet(read, as_row(dweights, job_.read.out.cols), 0, col);
  }

 private:
  KOGIA_DEVICE void load(int col, float* read, float* dout, float* weights) const {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) read[i] = 0;
    read_octet(job_.read, row_of(job_.read.pre, token_), token_, col, read);
    load_octet(job_.read.out, token_, col, dout);
    load_floats<8>(job_.norm, col, job_.read.out.cols, weights);
  }

  const MixingJob& job_;
  int token_;
  float factor_ = 1;
  float along_ = 0;
};

// Adds to to[i] the dot products of four streams from the `first`, of n, with what other(col,
// octet) loads.
template <class Other>
KOGIA_DEVICE void add_stream_dots(const float* streams, int first, int n, int width, float* to,
                                  const Other& other) {
  float dots[4] = {};
  for_own_octets(width, [&](int col) {
    float octet[8];
    other(col, octet);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 4; ++i) {
      float stream[8];
      load_floats<8>(first + i < n ? streams + (first + i) * width : nullptr, col, width, stream);
      dots[i] = dot_octets(stream, octet, dots[i]);
    }
  });
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 4; ++i) {
    const float dot = sum_lanes(dots[i]);
    if (lane_index() == 0 && first + i < n) to[first + i] += dot;
  }
}

KOGIA_DEVICE void read_backward(const ReadBackwardJob& all) {
  const MixingJob& job = all.forward;
  const ReadResidualJob& read = job.read;
  const int n = cols_of(read.pre);
  const int width = cols_of(read.residual) / n;
  float* const sums = start_sums(all.sums);
  for_own_rows(static_cast<int>(read.residual.rows), [&](int token) {
    const ReadGradient gradient(job, token);
    const float* const streams = row_of(read.residual, token);
    for (int first = 0; first < (read.out.data != nullptr ? n : 0); first += 4) {
      add_stream_dots(
          streams, first, n, width, grad_of(read.pre, token),
          [&](int col, float* octet) { gradient.get(col, octet, first == 0 ? sums : nullptr); });
    }
    const float slope = job.out.data != nullptr ? coefficients_backward(all, token, sums) : 0;
    for_own_octets(width, [&](int col) {
      float dread[8];
      gradient.get(col, dread);
      KOGIA_UNROLL_4
      for (int i = 0; i < n; ++i) {
        const float share = row_of(read.pre, token)[i];
        float values[8];
        load_floats<8>(streams + i * width, col, width, values);
        KOGIA_UNROLL_ALL
        for (int j = 0; j < 8; ++j) values[j] = fmaf(slope, values[j], share * dread[j]);
        add_octet(values, as_row(grad_of(read.residual, token) + i * width, width), 0, col);
      }
    });
  });
  finish_sums(all.sums);
}

KOGIA_DEVICE void write_backward(const WriteBackwardJob& job) {
  const int n = cols_of(job.post);
  const int width = job.y.cols;
  for_own_rows(job.y.rows, [&](int token) {
    float* const gradient = grad_of(job.residual, token);
    const float* const post = row_of(job.post, token);
    KOGIA_UNROLL_NONE
    for (int i = 0; i <= n; ++i) {  // the old streams, and then y
      const Activations from =
          i < n ? as_row(row_of(job.residual, token) + i * width, width) : job.y;
      float* const to = i < n ? grad_of(job.matrix, token) + i * n : grad_of(job.post, token);
      for (int first = 0; first < n; first += 4)
        add_stream_dots(gradient, first, n, width, to,
                        [&](int col, float* octet) { load_octet(from, token, col, octet); });
    }
    sync_warp();
    KOGIA_UNROLL_NONE
    for (int col = lane_index(); col < width; col += warp_lanes) {
      float dy = 0;
      KOGIA_UNROLL_4
      for (int j = 0; j < n; ++j) dy = fmaf(post[j], gradient[j * width + col], dy);
      add_value(dy, job.dy, token, col);
      mix_streams(gradient + col, n, width, row_of(job.matrix, token), 1, n,
                  [&](int i, float sum) { gradient[i * width + col] = sum; });
    }
  });
}

}  // namespace kogia::cuda::kernels
