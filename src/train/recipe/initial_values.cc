#include "train/recipe/initial_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace kogia {
namespace {

using enum Role;

double deviation_of(Role role, Size cols, const ModelConfig& config) {
  if (role == embedding && !config.tied_head) {
    // A small embedding is soon learned over. But added positions, of about 0.7, would drown it,
    // and with post-norm the first layer reads it as it is.
    return config.positions != AddedPositions::none || config.post_norm ? 0.7 : 0.1;
  }
  if (role == engram_table || role == markov_embedding) return 0.1;
  const double deviation = 0.5 / std::sqrt(static_cast<double>(cols));  // V3's 0.006 at its width
  const bool writes_residual =
      role == output || role == dense_down || role == expert_down || role == shared_down;
  // The sum of all sublayers' outputs then does not grow with depth.
  return writes_residual ? deviation / std::sqrt(2.0 * static_cast<double>(config.layers.size()))
                         : deviation;
}

// [pre; post; matrix]. Each sublayer writes to all streams alike and hardly mixes them, which is
// the plain residual. It reads mostly one stream, in turn, so their gradients differ and they part.
void fill_mix_base(float* base, const WeightId& id, const HyperConfig& hyper) {
  const Size n = hyper.streams;
  const Size favoured = (2 * id.layer + (id.role == feed_forward_mix_base ? 1 : 0)) % n;
  for (Size i = 0; i < n; ++i) {
    if (hyper.constrained) {  // before σ, 2σ and Sinkhorn
      base[i] = i == favoured ? 2 : -2;
      base[2 * n + i * n + i] = 4;
    } else {
      base[i] = i == favoured ? 1 : 0;
      base[n + i] = 1;
      base[2 * n + i * n + i] = 1;
    }
  }
}

}  // namespace

void fill_uniform(FloatView values, double deviation, WeightRandom random) {
  const double limit = std::sqrt(3.0) * deviation;
  std::generate_n(values.data, values.rows * values.cols, [&] {
    const double fraction = static_cast<double>(random.next() >> 11) * 0x1p-53;
    return static_cast<float>((2 * fraction - 1) * limit);
  });
}

void initialise(FloatView values, const WeightId& id, const ModelConfig& config,
                std::uint64_t seed) {
  const auto fill = [&](float value) {
    std::fill_n(values.data, values.rows * values.cols, value);
  };
  if (id.bias) return;
  if (is_norm(id.role)) return fill(1);
  switch (id.role) {
    case sinks:
    case router_bias:
    case compressor_position:
    case indexer_compressor_position:
      return;
    case engram_query_weight:
    case engram_key_weight:
      return fill(1);
    case head_mix_scale:
    case attention_mix_scale:
    case feed_forward_mix_scale:
      return fill(0.01F);
    case head_mix_base:
      return fill(config.hyper.constrained ? 0 : 1);
    case attention_mix_base:
    case feed_forward_mix_base:
      return fill_mix_base(values.data, id, config.hyper);
    default:
      fill_uniform(values, deviation_of(id.role, values.cols, config), random_for(seed, id));
  }
}

// Each run of `experts` tokens takes all rotations of a new shuffle.
void initialise_table(View<std::int64_t> table, const WeightId& id, Size experts,
                      std::uint64_t seed) {
  WeightRandom random = random_for(seed, id);
  std::vector<std::int64_t> order(experts);
  std::iota(order.begin(), order.end(), 0);
  for (Size token = 0; token < table.rows; ++token) {
    if (token % experts == 0) {
      for (Size i = experts - 1; i > 0; --i) std::swap(order[i], order[random.next() % (i + 1)]);
    }
    for (Size i = 0; i < table.cols; ++i) table.row(token)[i] = order[(token + i) % experts];
  }
}

}  // namespace kogia
