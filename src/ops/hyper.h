#pragma once

// Manifold-constrained hyper-connections. A token's n residual streams lie side by side in a row.

#include "io/config/model_config.h"
#include "ops/matmul.h"

namespace kogia {

// Learns how to mix the streams from the streams themselves. The head's has only the n rows of
// `pre`.
struct Mixer {
  Linear project;  // [2n + n², n × width]
  Tensor base;     // [1, 2n + n²]
  Tensor scale;    // [1, 3]
  HyperConfig config;
  float norm_epsilon = 0;
};

struct Mixing {
  Tensor pre;   // [tokens, n]: how much of each stream the sublayer reads
  Tensor post;  // [tokens, n]: how much of its result each stream gets
  // [tokens, n²], near doubly stochastic: [i, j] is stream i's share in new stream j.
  Tensor matrix;
};

Mixing mixing(Pass& pass, Tensor streams, const Mixer& mixer);

// Σᵢ preᵢ · streamᵢ.
Tensor read_streams(Pass& pass, Tensor streams, Tensor pre);

// streamⱼ ← postⱼ · y + Σᵢ matrix[i, j] · streamᵢ, in place.
Tensor write_streams(Pass& pass, Tensor streams, Tensor y, const Mixing& mixing);

}  // namespace kogia
