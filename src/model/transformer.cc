#include "model/transformer.h"

#include <algorithm>
#include <utility>

#include "ops/embed.h"
#include "ops/loss.h"
#include "ops/mhc.h"

namespace kogia {
namespace {

std::unique_ptr<Sublayer> make_attention(const LayerBuilder& builder) {
  switch (builder.layer().attention) {
    case AttentionKind::grouped:
      return make_grouped_attention(builder);
    case AttentionKind::latent:
      return make_latent_attention(builder);
    case AttentionKind::compressed:
      break;
  }
  return make_compressed_attention(builder);
}

std::optional<Mixer> make_mixer(const LayerBuilder& builder, Role project, Role base, Role scale) {
  const ModelConfig& config = builder.config();
  const Size n = config.hyper.streams;
  const bool reads_only = project == Role::head_mix;
  if (n == 0 || (reads_only && config.hyper.single_pass)) return std::nullopt;
  const Size outputs = reads_only ? n : 2 * n + n * n;
  return Mixer{builder.linear(project, outputs, n * config.width), builder.vector(base, outputs),
               builder.vector(scale, reads_only ? 1 : 3), config.hyper, config.norm_epsilon};
}

// DSpark reads what enters a layer's attention, so its tap is taken again.
void add_engram(Pass& pass, Carry& carry, const std::optional<Engram>& engram,
                std::span<const Size> taps, Size layer) {
  if (!engram) return;
  carry.residual = (*engram)(pass, carry.residual);
  tap_residual(pass, carry, taps, layer);
}

Tail tail_of(const ModelConfig& config, std::span<const CacheStream> streams) {
  const Size layers = std::ssize(config.layers);
  Tail tail{{layers, layers}};
  while (config.attention.csa2 && tail.layers.begin > 0 && !tail.makes_entries) {
    const Size index = tail.layers.begin - 1;
    const LayerConfig& layer = config.layers[index];
    const auto is_its_window = [&](const CacheStream& stream) {
      return stream.layers.begin == index && stream.keep == layer.window;
    };
    // A wide window keeps all its rows, and only entries of one token have a row each in the carry.
    if (layer.window == 0 || std::ranges::none_of(streams, is_its_window)) break;
    if (layer.compress_ratio > 1 && !layer.shares_entries) break;
    tail.makes_entries = layer.compress_ratio == 1 && !layer.shares_entries;
    tail.window = std::max(tail.window, layer.window);
    tail.layers.begin = index;
  }
  return tail;
}

}  // namespace

Transformer::Transformer(ModelConfig config, WeightSource& source, Precision precision,
                         bool with_drafters)
    : config_(std::move(config)), precision_(precision) {
  if (!with_drafters) config_.drafters.clear();
  const LayerBuilder top(config_, source, precision, registry_);
  embedding_ = top.matrix(Role::embedding, config_.vocabulary, config_.width);
  for (Size index = 0; index < std::ssize(config_.layers) + std::ssize(config_.drafters); ++index) {
    const LayerBuilder builder = top.of_layer(index);
    Layer& layer = layers_.emplace_back();
    if (!builder.layer().engram.moduli.empty()) layer.engram.emplace(builder);
    layer.attention = {make_attention(builder),
                       builder.norm(Role::attention_norm, config_.width, config_.norm_epsilon),
                       make_mixer(builder, Role::attention_mix, Role::attention_mix_base,
                                  Role::attention_mix_scale),
                       config_.post_norm};
    layer.feed_forward = {
        make_feed_forward(builder),
        builder.norm(Role::feed_forward_norm, config_.width, config_.norm_epsilon),
        make_mixer(builder, Role::feed_forward_mix, Role::feed_forward_mix_base,
                   Role::feed_forward_mix_scale),
        config_.post_norm};
  }
  const Size width = config_.width;
  const bool has_dspark = config_.dspark.block > 0 && !config_.drafters.empty();
  for (Size depth = 0; depth <= (has_dspark ? 0 : std::ssize(config_.drafters)); ++depth) {
    const LayerBuilder builder =
        depth == 0 ? top : top.of_layer(std::ssize(config_.layers) + depth - 1);
    exits_.push_back(
        {make_mixer(builder, Role::head_mix, Role::head_mix_base, Role::head_mix_scale),
         builder.norm(Role::final_norm, width, config_.norm_epsilon)});
    if (depth == 0) continue;
    DrafterEntry& entry = drafter_entries_.emplace_back();
    entry.embedding_norm = builder.norm(Role::drafter_embedding_norm, width, config_.norm_epsilon);
    entry.state_norm = builder.norm(Role::drafter_state_norm, width, config_.norm_epsilon);
    if (config_.hyper.streams == 0) {
      entry.joint = builder.linear(Role::drafter_joint, width, 2 * width);
    } else {
      entry.embedding = builder.linear(Role::drafter_embedding, width, width);
      entry.state = builder.linear(Role::drafter_state, width, width);
    }
  }
  head_ = config_.tied_head ? Linear{embedding_}
                            : top.linear(Role::head, config_.vocabulary, config_.width);
  if (has_dspark) {
    const LayerBuilder last = top.of_layer(std::ssize(layers_) - 1);
    dspark_.emplace(top.of_layer(std::ssize(config_.layers)), last,
                    make_mixer(last, Role::head_mix, Role::head_mix_base, Role::head_mix_scale),
                    embedding_, head_);
  }
  if (with_drafters) taps_ = config_.dspark.taps;
  tail_ = tail_of(config_, registry_.cache_streams);
  for (CacheStream& stream : registry_.cache_streams)
    stream.in_tail = stream.layers.begin >= tail_.layers.begin;
}

SublayerInput Transformer::ResidualBlock::read(Pass& pass, Carry& carry) const {
  if (!mixer) return {post_norm ? carry.residual : norm(pass, carry.residual, input_norm), {}};
  return read_and_norm(pass, carry.residual, *mixer, input_norm,
                       mixer->config.single_pass ? &carry.pre : nullptr);
}

Carry Transformer::ResidualBlock::operator()(Pass& pass, Carry carry) const {
  const Pass::Scope scope(pass);
  const auto [x, mixing] = read(pass, carry);
  const Tensor y = (*sublayer)(pass, x, carry);
  Tensor& residual = carry.residual;
  residual = mixer ? write_residual(pass, residual, y, mixing) : add(pass, residual, y);
  if (post_norm) residual = norm_in_place(pass, residual, input_norm);
  return carry;
}

Size Transformer::weight_bytes_per_token() const {
  Size bytes = 0;
  for (const auto& [id, weight] : registry_.weights) {
    if (is_active(id)) bytes += looks_up(id) ? weight.row_bytes() : weight.bytes();
  }
  return bytes;
}

Carry Transformer::carry_shapes(Size tokens) const {
  const auto shape = [&](Size cols, Format format = Format::f32) {
    return Tensor{.rows = tokens, .cols = cols, .stride = cols, .format = format};
  };
  Carry carry{shape(residual_width())};
  if (config_.hyper.single_pass) carry.pre = shape(config_.hyper.streams);
  carry.taps = shape(std::ssize(taps_) * config_.width);
  for (const LayerConfig& layer : config_.layers) {
    if (layer.shares_choice) carry.chosen = shape(config_.indexer.top_k, Format::i32);
    if (layer.candidates == Candidates::within)
      carry.candidates = shape(config_.indexer.candidate_blocks, Format::i32);
    if (layer.shares_entries) carry.entries = shape(config_.attention.head_width);
    if (layer.shares_entries && layer.indexed) carry.index_keys = shape(config_.indexer.head_width);
  }
  return carry;
}

void Transformer::expect_rows(Pass& pass, Interval layers) const {
  for (Size index = layers.begin; index < layers.end; ++index) {
    if (const auto& engram = layers_[index].engram) engram->expect(pass);
  }
}

Carry Transformer::embed(Pass& pass) const {
  expect_rows(pass, {0, std::ssize(config_.layers)});
  const Carry carry = embed(pass, embedding_, carry_shapes(0));
  tap_residual(pass, carry, taps_, 0);
  return carry;
}

Carry Transformer::embed_slots(Pass& pass) const {
  return embed(pass, dspark_->embedding(), {{}, carry_shapes(0).pre});
}

void Transformer::remember_taps(Pass& pass, Tensor taps) const {
  const Pass::Scope scope(pass);
  const Tensor context = dspark_->context(pass, taps);
  Carry unused;
  for (const Layer& stage : std::span(layers_).last(config_.drafters.size()))
    stage.attention.sublayer->remember(pass, context, unused);
}

Carry Transformer::embed(Pass& pass, const Weight& table, Carry shapes) const {
  const Size copies = std::max<Size>(config_.hyper.streams, 1);
  const Tensor residual = kogia::embed(pass, table, pass.plan().ids(), copies, config_.positions);
  shapes.residual = {};
  Carry carry = new_carry(pass, shapes, residual.rows);
  carry.residual = residual;
  if (config_.hyper.single_pass) {
    // The first sublayer reads the first stream.
    const FloatView first = pass.arena().zeros(residual.rows, copies);
    for (Size t = 0; t < first.rows; ++t) first.row(t)[0] = 1;
    carry.pre = assign(pass, carry.pre, pass.backend().table(Tensor::of(first)));
  }
  return carry;
}

Carry Transformer::forward(Pass& pass, Carry carry, Interval layers) const {
  const Size first_kept = pass.is_recording() ? pass.tape()->context().recomputed_layers : 0;
  for (Size index = layers.begin; index < layers.end; ++index) {
    const auto layer = [this, &pass, index, is_last = index + 1 == layers.end](Carry own) {
      // A feed-forward network remembers nothing, so only wanted tokens need the last one.
      layers_[index].feed_forward.sublayer->expect(
          pass, is_last ? total(pass.plan().segments(), &Segment::wanted) : own.residual.rows);
      add_engram(pass, own, layers_[index].engram, taps_, index);
      if (pass.is_recording() && pass.tape()->context().recomputes_attention) {
        return recomputed_apart(pass, own, std::cref(layers_[index].attention),
                                std::cref(layers_[index].feed_forward));
      }
      own = layers_[index].attention(pass, own);
      if (is_last && !keep_wanted(pass, own)) return own;
      pass.enter(index, SublayerKind::feed_forward);
      return layers_[index].feed_forward(pass, own);
    };
    pass.enter(index, SublayerKind::attention);
    carry = index < first_kept ? recomputed(pass, carry, layer) : layer(carry);
    measure_residual(pass, carry.residual, index);
    tap_residual(pass, carry, taps_, index + 1);
  }
  return carry;
}

void Transformer::remember(Pass& pass, Carry carry, Size layer) const {
  const Pass::Scope scope(pass);
  add_engram(pass, carry, layers_[layer].engram, taps_, layer);
  const ResidualBlock& attention = layers_[layer].attention;
  attention.sublayer->remember(pass, attention.read(pass, carry).x, carry);
}

void Transformer::take_over(Pass& pass, const Carry& carry, Interval layers) const {
  expect_rows(pass, layers);
  const Pass::Scope scope(pass);
  for (Size layer = layers.begin; layer < layers.end; ++layer) {
    if (config_.layer(layer).compress_ratio > 0)
      return layers_[layer].attention.sublayer->take_over(pass, carry);
  }
}

Carry Transformer::drafter_input(Pass& pass, Tensor residual, const PlanTable<TokenId>& successors,
                                 Size depth) const {
  const DrafterEntry& entry = drafter_entries_[depth - 1];
  const Size n = config_.hyper.streams;
  const Tensor embedded = kogia::embed(pass, embedding_, successors, std::max<Size>(n, 1));
  const Tensor tokens = norm(pass, embedded.with_cols(config_.width), entry.embedding_norm);
  const Tensor before = n == 0 ? final_state(pass, {residual}, depth - 1) : residual;
  const Tensor states = norm(pass, before.with_cols(config_.width), entry.state_norm);
  // V3 projects both together. V4 projects each stream apart, and adds.
  if (n == 0) return {matmul(pass, concat(pass, tokens, states), entry.joint)};
  const Tensor from_tokens = matmul(pass, tokens, entry.embedding);
  return {add(pass, from_tokens, matmul(pass, states, entry.state)).with_cols(residual.cols)};
}

Tensor Transformer::final_state(Pass& pass, const Carry& carry, Size depth) const {
  const Exit& exit = exits_[depth];
  if (exit.mixer) return read_and_norm(pass, carry.residual, *exit.mixer, exit.final_norm).x;
  const bool is_pending = config_.hyper.single_pass;
  return norm(pass, is_pending ? read_residual(pass, carry.residual, carry.pre) : carry.residual,
              exit.final_norm);
}

Tensor Transformer::logits(Pass& pass, const Carry& carry, Size depth) const {
  return matmul(pass, final_state(pass, carry, depth), head_);
}

}  // namespace kogia
