#include "convert/quantize/type_mix.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "io/spare_tensors.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

template <class Test>
bool every_scale(const Band& band, const Test& test) {
  const auto [first, end] = band.scale_rows();
  const Size cols = band.weight.scale_cols();
  for (Size i = first * cols; i < end * cols; ++i) {
    if (!test(std::abs(band.weight.scale(i)))) return false;
  }
  return true;
}

// The codes have at most four significant bits, none below 2⁻⁹, so a power of two leaves them exact
// in BF16 unless it takes them below BF16's last bit, 2⁻¹³³. FP4's never go there. Engram's tables
// are too large to read twice, so theirs are checked as they are written.
bool fits_bf16(const Band& band) {
  const Weight& weight = band.weight;
  if (weight.format == Format::mxfp4 || weight.format == Format::mxfp8) return true;
  if (!weight.scaled()) return false;
  if (weight.scales.format == Format::e8m0 && weight.scales.block_rows == 1) return true;
  return every_scale(band, [](float scale) {
    int exponent = 0;
    return scale == 0 || (std::frexp(scale, &exponent) == 0.5F && scale >= 0x1p-124F);
  });
}

// Q4_0 has INT4's codes, and a float16 scale for every 32.
bool fits_q4_0(const Band& band) {
  const Weight& weight = band.weight;
  return weight.format == Format::int4 && weight.cols % facts(Format::q4_0).block_values == 0 &&
         every_scale(band, [](float scale) { return decode_f16(encode_f16(scale)) == scale; });
}

Format float_for(const Band& band) {
  const Format format = band.weight.format;
  if (format == Format::f16 || format == Format::bf16) return format;
  // With its adapter it is rounded anyway. Float16 is the finer, and GGUF's blocks keep to its
  // range.
  if (band.weight.adapter != nullptr && format != Format::f32)
    return in_blocks(format) ? Format::f16 : Format::bf16;
  return fits_bf16(band) ? Format::bf16 : Format::f32;
}

// Blocks survive only where their rows stay rows.
Format gguf_format_for(const Band& band) {
  const Format format = band.weight.format;
  if (format == Format::i32 || format == Format::i64) return Format::i32;
  if (band.order == Band::Order::transposed || band.weight.adapter != nullptr)
    return float_for(band);
  if (fits_q4_0(band)) return Format::q4_0;
  return format == Format::fp4 ? Format::mxfp4 : in_blocks(format) ? format : float_for(band);
}

std::optional<Format> shared_format(std::span<const Band> bands,
                                    Format (*format_for)(const Band&)) {
  const Format format = format_for(bands[0]);
  for (const Band& band : bands.subspan(1)) {
    if (format_for(band) != format) return std::nullopt;
  }
  return format;
}

bool stays_float(WeightGroup group) { return group >= WeightGroup::routers; }

// ik_llama.cpp transposes a whole kv_b's key rows at load, and aborts unless they make blocks too.
bool splits_badly(const PlannedTensor& tensor, const ModelConfig& config) {
  const Size key_rows = config.attention.head_width - config.layers[0].rope.width();
  return tensor.name.ends_with("attn_kv_b.weight") &&
         key_rows % facts(Format::q8_0).block_values != 0;
}

double bits_of(Format format) {
  return 8.0 * static_cast<double>(facts(format).block_bytes) /
         static_cast<double>(facts(format).block_values);
}

// The type that each tensor is due, and the one for rows that are no whole blocks of it.
class TypeMix {
 public:
  TypeMix(Quantization quantization, const ModelConfig& config,
          std::span<const PlannedTensor> tensors)
      : by_name_(quantization >= Quantization::q4_k_m) {
    constexpr std::array formats = {Format::q8_0,  Format::q6_k, Format::q4_k,
                                    Format::mxfp4, Format::q4_k, Format::q5_k};
    low_ = formats[static_cast<int>(quantization)];
    for (const LayerConfig& layer : config.layers) {
      if (layer.feed_forward != FeedForwardKind::dense) bulk_ = WeightGroup::routed_experts;
    }
    for (const PlannedTensor& tensor : tensors) {
      blocks_ = std::max(blocks_, layer_in_name(tensor.name) + 1);
      if (dotted(tensor).starts_with("output.")) head_ = "output.";
    }
    is_70b_ = blocks_ == 80 && config.layers[0].attention == AttentionKind::grouped &&
              config.layers[0].kv_heads < config.attention.heads;
  }

  [[nodiscard]] WeightGroup bulk() const { return bulk_; }

  [[nodiscard]] Format due(const PlannedTensor& tensor) const {
    if (by_name_) return due_by_name(dotted(tensor));
    return tensor.group == bulk_ ? low_ : low_ == Format::q4_k ? Format::q6_k : Format::q8_0;
  }

  [[nodiscard]] Format fallback(Format format) const {
    if (by_name_ && format == Format::q4_k) return Format::q5_0;
    return format == Format::q5_k ? Format::q5_1 : Format::q8_0;
  }

 private:
  // Early forks' names may lack `.weight`.
  static std::string dotted(const PlannedTensor& tensor) { return tensor.name + '.'; }

  // As llama.cpp chooses. The first and last eighth of the layers, and every third between them,
  // get wider values and down projections.
  [[nodiscard]] Format due_by_name(std::string_view name) const {
    if (name.starts_with(head_)) return Format::q6_k;
    const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
    const bool values = has(".attn_v.") || has(".attn_qkv.") || has(".attn_kv_b.");
    if (!values && !has(".ffn_down")) return low_;
    const Size layer = layer_in_name(name);
    const Size past_first = layer - blocks_ / 8;
    if (past_first < 0 || past_first % 3 == 2 || layer >= 7 * blocks_ / 8) return Format::q6_k;
    return values && is_70b_ ? Format::q5_k : low_;
  }

  bool by_name_;  // as in Q4_K_M and Q5_K_M; otherwise a tensor's group decides
  Format low_;
  WeightGroup bulk_ = WeightGroup::feed_forward;
  Size blocks_ = 0;
  std::string_view head_ = "token_embd.";
  bool is_70b_ = false;
};

}  // namespace

WeightGroup group_of(const WeightId& id) {
  if (id.bias || is_norm(id.role)) return WeightGroup::small;
  if (is_mixer(id.role)) return WeightGroup::mixers;
  using enum Role;
  switch (id.role) {
    case embedding:
    case markov_embedding:
      return WeightGroup::embedding;
    case head:
    case drafter_joint:
    case drafter_embedding:
    case drafter_state:
    case dspark_taps:
    case markov_head:
      return WeightGroup::head;
    case dense_gate:
    case dense_up:
    case dense_down:
      return WeightGroup::feed_forward;
    case shared_gate:
    case shared_up:
    case shared_down:
      return WeightGroup::shared_experts;
    case expert_gate:
    case expert_up:
    case expert_down:
      return WeightGroup::routed_experts;
    case engram_table:
    case engram_key_value:
      return WeightGroup::engram;
    case router:
    case router_bias:
    case router_table:
      return WeightGroup::routers;
    case sinks:
    case compressor_position:
    case indexer_compressor_position:
    case indexer_head_weights:
    case engram_query_weight:
    case engram_key_weight:
    case confidence:
      return WeightGroup::small;
    default:
      return WeightGroup::attention;
  }
}

std::string_view group_name(WeightGroup group) {
  constexpr auto names = std::to_array<std::string_view>(
      {"embedding", "head", "attention", "feed-forward", "shared experts", "routed experts",
       "Engram", "routers", "mHC", "norms and tables", "not run by kogia"});
  return names[static_cast<int>(group)];
}

Format exact_float(std::span<const Band> bands) {
  return shared_format(bands, float_for).value_or(Format::f32);
}

Format exact_gguf_format(const PlannedTensor& tensor) {
  const std::optional<Format> format = shared_format(tensor.bands, gguf_format_for);
  if (format != Format::i32 && stays_float(tensor.group)) return Format::f32;
  return format ? *format : exact_float(tensor.bands);
}

void apply_type_mix(Quantization quantization, const ModelConfig& config,
                    std::span<PlannedTensor> tensors, std::vector<std::string>& notes) {
  const TypeMix mix(quantization, config, tensors);
  std::set<std::string> remarks;
  for (PlannedTensor& tensor : tensors) {
    if (stays_float(tensor.group) || splits_badly(tensor, config)) continue;
    const Format exact = tensor.format;
    const Format due = mix.due(tensor);
    const Size cols = tensor.shape.back();
    const auto divides = [&](Format format) { return cols % facts(format).block_values == 0; };
    const Format fitting = divides(due)                 ? due
                           : divides(mix.fallback(due)) ? mix.fallback(due)
                                                        : exact;
    // Blocks that are as small already could only get worse, so that takes the very type asked for.
    const bool no_gain =
        (in_blocks(exact) || exact == Format::mxfp8) && bits_of(exact) <= bits_of(fitting);
    const bool demanded = tensor.group == mix.bulk() && fitting == due;
    tensor.format = no_gain && !demanded ? exact : fitting;

    const std::string_view group = group_name(tensor.group);
    if (fitting != due) {
      remarks.insert(fmt::format("{}: rows of {} do not divide into {}'s blocks of {}, and are {}",
                                 group, cols, format_name(due), facts(due).block_values,
                                 format_name(tensor.format)));
    } else if (no_gain && tensor.format != exact) {
      remarks.insert(fmt::format("{}: {} holds the source's values exactly, and {} is no smaller",
                                 group, format_name(exact), format_name(due)));
    }
  }
  for (const std::string& remark : remarks) {
    if (std::ranges::count(notes, remark) == 0) notes.push_back(remark);
  }
}

}  // namespace kogia
