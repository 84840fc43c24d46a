#include "model/layer_builder.h"

#include "backend/cpu/kernels/kernels.h"

namespace kogia {
namespace {

// A wide window keeps all its rows, as snapshots of it would take more room than those.
CacheStream windowed(CacheStream stream, Size window) {
  if (window == 0 || window > default_snapshot_interval / 2) return stream;
  stream.block = 1;
  stream.keep = window;
  return stream;
}

// Choices, softmaxes over tokens and the residual hang on the last bits of these products.
bool gives_float32(Role role) {
  using enum Role;
  return role == router || is_mixer(role) || role == compressor_value || role == compressor_gate ||
         role == indexer_compressor_value || role == indexer_compressor_gate ||
         role == engram_key_value || role == drafter_joint || role == drafter_embedding;
}

}  // namespace

Weight LayerBuilder::find(const WeightId& id, Size rows, Size cols) const {
  return registry_.weights.emplace_back(WeightRegistry::Item{id, source_.find(id, rows, cols)})
      .weight;
}

// One that another model has too keeps that model's copy.
Weight LayerBuilder::keep_matrix(const WeightId& id, Weight weight) const {
  if (weight.is_trainable() && !stays_on_disk(id.role))
    registry_.trained_matrices.insert(weight.data);
  if (!weight.is_trainable() && !stays_on_disk(id.role) && weight.repacked == nullptr)
    weight.repacked = &registry_.copies.emplace_back();
  return registry_.weights.emplace_back(WeightRegistry::Item{id, weight}).weight;
}

Tensor LayerBuilder::decode(const Weight& weight) const {
  if (weight.data == nullptr) return {};
  // Training changes them in place. Those in files are copied, or streamed experts would evict
  // them.
  if (source_.files().empty() && weight.format == Format::f32 &&
      reinterpret_cast<std::uintptr_t>(weight.data) % alignof(float) == 0) {
    return registry_.vectors.emplace_back(Tensor::of(weight.floats()));
  }
  std::vector<float>& values = registry_.decoded.emplace_back(weight.rows * weight.cols);
  const FloatView result{values.data(), weight.rows, weight.cols, weight.cols};
  default_kernels().decode_rows(weight, 0, result, registry_.scratch);
  return registry_.vectors.emplace_back(Tensor::of(result));
}

Weight LayerBuilder::matrix(Role role, Size rows, Size cols, Size expert) const {
  Weight weight = source_.find({role, layer_, expert}, rows, cols);
  if (weight.adapter != nullptr) {
    LowRank own = *weight.adapter;
    if (role == Role::value_up) {  // it shares them with key_up
      own.a = registry_.adapters.back().a;
      own.b = registry_.adapters.back().b;
    } else {
      own.a = keep_matrix({role, layer_, expert, false, WeightPart::lora_a}, own.a);
      own.b = keep_matrix({role, layer_, expert, false, WeightPart::lora_b}, own.b);
    }
    weight.adapter = &registry_.adapters.emplace_back(own);
  }
  return keep_matrix({role, layer_, expert}, weight);
}

Linear LayerBuilder::linear(Role role, Size rows, Size cols, bool bias) const {
  return {matrix(role, rows, cols), bias ? this->bias(role, rows) : Tensor{}, gives_float32(role)};
}

Tensor LayerBuilder::table(Role role, Size rows, Size cols) const {
  return decode(find({role, layer_}, rows, cols));
}

Tensor LayerBuilder::bias(Role role, Size size) const {
  return decode(find({role, layer_, -1, true}, 0, size));
}

Tensor LayerBuilder::zeros(Size rows, Size cols) const {
  float* const values = registry_.decoded.emplace_back(rows * cols).data();
  return registry_.vectors.emplace_back(Tensor::of<float>({values, rows, cols, cols}));
}

CacheStream LayerBuilder::declare(CacheStream stream) const {
  if (precision_ == Precision::exact) {
    stream.format = Format::f32;
    stream.int8_width = 0;
  }
  std::vector<CacheStream>& streams =
      layer_ < std::ssize(config_.layers) ? registry_.cache_streams : registry_.drafter_streams;
  stream.id = std::ssize(streams);
  stream.layers = {layer_, layer_ + 1};
  return streams.emplace_back(stream);
}

CacheStream LayerBuilder::declare_shared(const CacheStream& stream, CacheStream& last) const {
  if (!layer().shares_entries) return last = declare(stream);
  registry_.cache_streams[last.id].layers.end = layer_ + 1;
  return last;
}

CacheStream LayerBuilder::heads(Size width) const {
  return declare(windowed({.width = width, .format = Format::f16}, layer().window));
}

CacheStream LayerBuilder::entries(Size width, Size stride) const {
  const bool in_fp4 = config_.attention.csa2 && width % nvfp4_block == 0;
  return declare_shared({.width = width,
                         .stride = stride,
                         .format = in_fp4 ? Format::nvfp4 : Format::f16,
                         .int8_width = in_fp4 ? 0 : width - layer().rope.width(),
                         .sparse = layer().indexed},
                        registry_.entries);
}

CacheStream LayerBuilder::window(Size width) const {
  return declare(
      windowed({.width = width, .format = Format::f16, .int8_width = width - layer().rope.width()},
               layer().window));
}

CacheStream LayerBuilder::index_keys(Format format, Size stride) const {
  const Size width = config_.indexer.head_width;
  return declare_shared({.width = width,
                         .stride = stride,
                         .format = width % facts(format).block_values == 0 ? format : Format::f16,
                         .skips_hadamard = config_.attention.csa2},
                        registry_.index_keys);
}

CacheStream LayerBuilder::pending(Size width, Size block, Size keep) const {
  return declare({.width = width, .block = block, .keep = keep});
}

}  // namespace kogia
