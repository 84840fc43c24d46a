#include "model/transformer.h"

#include <utility>

namespace kogia {
namespace {

std::unique_ptr<Sublayer> make_attention(const Parts& parts) {
  switch (parts.layer().attention) {
    case AttentionKind::grouped:
      return make_grouped_attention(parts);
    case AttentionKind::latent:
      return make_latent_attention(parts);
    case AttentionKind::compressed:
      break;
  }
  return make_compressed_attention(parts);
}

std::optional<Mixer> make_mixer(const Parts& parts, Role project, Role base, Role scale) {
  const ModelConfig& config = parts.config();
  const Size n = config.hyper.streams;
  if (n == 0) return std::nullopt;
  const bool reads_only = project == Role::head_mix;
  const Size outputs = reads_only ? n : 2 * n + n * n;
  return Mixer{parts.linear(project, outputs, n * config.width), parts.vector(base, outputs),
               parts.vector(scale, reads_only ? 1 : 3), config.hyper, config.norm_epsilon};
}

}  // namespace

Transformer::Transformer(ModelConfig config, WeightSource& source, Precision precision,
                         bool with_drafters)
    : config_(std::move(config)) {
  if (!with_drafters) config_.drafters.clear();
  const Parts top(config_, source, precision, inventory_);
  embedding_ = top.matrix(Role::embedding, config_.vocabulary, config_.width);
  for (Size index = 0; index < std::ssize(config_.layers); ++index) {
    const Parts parts = top.of_layer(index);
    Layer& layer = layers_.emplace_back();
    layer.attention = {make_attention(parts),
                       parts.norm(Role::attention_norm, config_.width, config_.norm_epsilon),
                       make_mixer(parts, Role::attention_mix, Role::attention_mix_base,
                                  Role::attention_mix_scale)};
    layer.feed_forward = {make_feed_forward(parts),
                          parts.norm(Role::feed_forward_norm, config_.width, config_.norm_epsilon),
                          make_mixer(parts, Role::feed_forward_mix, Role::feed_forward_mix_base,
                                     Role::feed_forward_mix_scale)};
  }
  head_mixer_ = make_mixer(top, Role::head_mix, Role::head_mix_base, Role::head_mix_scale);
  final_norm_ = top.norm(Role::final_norm, config_.width, config_.norm_epsilon);
  head_ = config_.tied_head ? Linear{embedding_}
                            : top.linear(Role::head, config_.vocabulary, config_.width);
}

Tensor Transformer::Residual::operator()(Pass& pass, Tensor streams) const {
  const auto scope = pass.scope();
  if (!mixer) return add(pass, streams, (*sublayer)(pass, norm(pass, streams, input_norm)));
  const Mixing mix = mixing(pass, streams, *mixer);
  const Tensor x = norm(pass, read_streams(pass, streams, mix.pre), input_norm);
  return write_streams(pass, streams, (*sublayer)(pass, x), mix);
}

Tensor Transformer::embed(Pass& pass) const {
  return kogia::embed(pass, embedding_, std::max<Size>(config_.hyper.streams, 1));
}

Tensor Transformer::forward(Pass& pass, Tensor streams, Size first, Size end) const {
  for (const Layer& layer : std::span(layers_).subspan(first, end - first)) {
    streams = layer.feed_forward(pass, layer.attention(pass, streams));
  }
  return streams;
}

Tensor Transformer::final_state(Pass& pass, Tensor streams) const {
  if (head_mixer_) streams = read_streams(pass, streams, mixing(pass, streams, *head_mixer_).pre);
  return norm(pass, streams, final_norm_);
}

Tensor Transformer::logits(Pass& pass, Tensor streams) const {
  return matmul(pass, final_state(pass, streams), head_);
}

}  // namespace kogia
