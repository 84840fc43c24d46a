#include "io/gguf/gguf_weights.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "io/gguf/gguf_engram.h"
#include "io/gguf/gguf_names.h"
#include "io/hash_table.h"
#include "io/spare_tensors.h"

namespace kogia {
namespace {

constexpr std::string_view gguf_mismatch =
    "the file may be damaged, or of a variant that kogia does not know";

// Writers differ in whether they keep these.
std::vector<Size> without_ones(std::vector<Size> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

GgufWeights::GgufWeights(GgufParts parts, ModelConfig config)
    : parts_(std::move(parts)), config_(std::move(config)) {}

Weight GgufWeights::find(const WeightId& id, Size rows, Size cols) {
  if (id.role == Role::engram_key_weight) {
    ones_.resize(rows * cols, 1);  // the same size for every layer, so the views stay valid
    return {Format::f32, rows, cols, std::as_bytes(std::span(ones_)).data()};
  }
  const Entry* entry = use(gguf_spellings(id, config_));
  if (entry == nullptr && id.role == Role::engram_table) return joined_table(id.layer, rows, cols);
  if (entry == nullptr &&
      (id.role == Role::query || id.role == Role::key || id.role == Role::value))
    return part_of_fused_attention(id, rows, cols);
  Size fused = 1;  // matrices for each expert
  if (entry == nullptr && (id.role == Role::expert_gate || id.role == Role::expert_up)) {
    entry = use({gguf_fused_experts_name(id.layer)});
    fused = 2;
  }
  if (entry == nullptr) refuse_missing(id);
  check_format(*entry, id.role);
  check_shape(*entry, id, rows * fused, cols);

  Weight weight{entry->format, std::max<Size>(rows, 1), cols, entry->bytes.data()};
  if (id.expert >= 0 && weight.data != nullptr) {
    const Size index = id.expert * fused + (id.role == Role::expert_up ? fused - 1 : 0);
    weight.data += index * weight.bytes();
  }
  if (id.role == Role::router_table) {
    if (const auto problem = hash_table_problem(weight, config_.router.experts)) {
      parts_.refuse(*entry, *problem);
    }
  }
  return weight;
}

Weight GgufWeights::part_of_fused_attention(const WeightId& id, Size rows, Size cols) {
  const LayerConfig& layer = config_.layer(id.layer);
  const Entry* const entry = use({gguf_fused_attention_name(id.layer, id.bias)});
  if (entry == nullptr || layer.attention != AttentionKind::grouped) refuse_missing(id);
  const Size queries = config_.attention.heads * config_.attention.head_width;
  const Size keys = layer.kv_heads * config_.attention.head_width;
  const Size all = queries + 2 * keys;
  check_format(*entry, id.role);
  check_shape(*entry, id, id.bias ? 0 : all, id.bias ? all : cols);
  if (cols % facts(entry->format).block_values != 0)  // a bias is cut within its row
    parts_.refuse(*entry, fmt::format("has parts that are no whole blocks; {}", gguf_mismatch));
  const Size first = id.role == Role::query ? 0 : id.role == Role::key ? queries : queries + keys;
  Weight weight{entry->format, std::max<Size>(rows, 1), cols, entry->bytes.data()};
  if (weight.data != nullptr) weight.data += bytes_of(weight.format, first * (id.bias ? 1 : cols));
  return weight;
}

Weight GgufWeights::joined_table(Size layer, Size rows, Size cols) {
  const WeightId id{Role::engram_table};
  const Entry* const entry = use(gguf_spellings(id, config_));
  if (entry == nullptr) refuse_missing(id);
  check_format(*entry, id.role);
  const GgufEngram engram(config_);
  // As in llama.cpp, more rows may follow.
  check_shape(*entry, id, std::max(engram.rows, entry->shape.empty() ? 0 : entry->shape[0]), cols);
  Weight weight{entry->format, rows, cols, entry->bytes.data()};
  if (weight.data != nullptr) weight.data += engram.first_rows[layer] * weight.row_bytes();
  return weight;
}

void GgufWeights::refuse_missing(const WeightId& id) const {
  throw MissingWeight(fmt::format("{} has no tensor {}, which its metadata calls for; {}",
                                  parts_.paths[0], gguf_tensor_name(id, config_), gguf_mismatch));
}

const GgufWeights::Entry* GgufWeights::use(const std::vector<std::string>& spellings) {
  for (const std::string& name : spellings) {
    const auto found = parts_.tensors.find(name);
    if (found == parts_.tensors.end()) continue;
    found->second.used = true;
    return &found->second;
  }
  return nullptr;
}

void GgufWeights::check_format(const Entry& entry, Role role) const {
  const bool integers = entry.format == Format::i32 || entry.format == Format::i64;
  if (integers == (role == Role::router_table)) return;
  parts_.refuse(entry,
                fmt::format("has type {}, but kogia needs {} there", format_name(entry.format),
                            integers ? "floats or a quantized type" : "I32 or I64"));
}

void GgufWeights::check_shape(const Entry& entry, const WeightId& id, Size rows, Size cols) const {
  std::vector<Size> shape;
  if (id.expert >= 0) shape.push_back(config_.router.experts);
  if (rows > 0) shape.push_back(rows);
  shape.push_back(cols);
  // Rows that belong to heads or groups may have a dimension for those.
  const Size blocks = id.role == Role::key_up || id.role == Role::value_up ? config_.attention.heads
                      : id.role == Role::output_down ? config_.attention.output_groups
                                                     : 0;
  const std::vector<Size> stored = without_ones(entry.shape);
  const bool fits = stored == without_ones(shape) ||
                    (blocks > 0 && stored == without_ones({blocks, rows / blocks, cols}));
  if (fits && cols % facts(entry.format).block_values == 0) return;
  parts_.refuse(entry, fmt::format("is {} of shape [{}], but the metadata calls for [{}]; {}",
                                   format_name(entry.format), fmt::join(entry.shape, ", "),
                                   fmt::join(shape, ", "), gguf_mismatch));
}

bool GgufWeights::is_spare(const Entry& entry) const {
  const std::string_view name = entry.name;
  if (std::ranges::count(entry.shape, 0) > 0 || name.starts_with("mtp.") ||
      is_of_other_tower(name)) {
    return true;
  }
  const Size layer = layer_in_name(name);
  if (layer < 0) return false;
  if (layer >= std::ssize(config_.layers)) {
    return parts_.find(gguf_tensor_name({Role::drafter_joint, layer}, config_)) != nullptr;
  }
  const auto is = [&](Role role) {
    return std::ranges::count(gguf_spellings({role, layer}, config_), name) > 0;
  };
  const bool hashed = config_.layers[layer].feed_forward == FeedForwardKind::hashed_experts;
  const bool copied_indexer = config_.layers[layer].attention == AttentionKind::latent &&
                              config_.layers[layer].shares_choice &&
                              name.find(".indexer.") != std::string_view::npos;
  return (hashed && is(Role::router_bias)) || copied_indexer ||
         (config_.attention.split_up && is(Role::key_value_up));
}

void GgufWeights::check_all_used() const {
  const Entry* first = nullptr;
  Size count = 0;
  for (const auto& [name, entry] : parts_.tensors) {
    if (entry.used || is_spare(entry)) continue;
    if (count++ == 0) first = &entry;
  }
  if (first == nullptr) return;
  parts_.refuse(*first, fmt::format("has no place in the model that the metadata describes{}; {}",
                                    count > 1 ? fmt::format(" (nor have {} more)", count - 1) : "",
                                    gguf_mismatch));
}

}  // namespace kogia
