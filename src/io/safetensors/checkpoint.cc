#include "io/safetensors/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>

#include "base/fail.h"
#include "io/config/storage_config.h"
#include "io/hash_table.h"
#include "io/safetensors/shards.h"
#include "io/spare_tensors.h"

namespace kogia {
namespace {

bool may_be_quantized(Role role) {
  return role != Role::head_mix && role != Role::attention_mix && role != Role::feed_forward_mix &&
         role != Role::compressor_position && role != Role::indexer_compressor_position &&
         role != Role::engram_query_weight && role != Role::engram_key_weight;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder, const ModelConfig& config, Need need)
    : folder_(folder),
      storage_(config.storage),
      layers_(std::ssize(config.layers)),
      experts_(config.router.experts),
      tied_head_(config.tied_head),
      layouts_(known_layouts(config)),
      shards_(find_shards(folder)) {
  for (Size shard = 0; shard < std::ssize(shards_); ++shard) {
    files_.push_back(std::make_unique<MappedFile>(shards_[shard]));
    for (StoredTensor& tensor :
         parse_safetensors(files_[shard]->bytes(), shards_[shard].string(), need)) {
      const auto [place, fresh] = entries_.try_emplace(bare_name(tensor.name));
      if (!fresh) {
        refuse(place->second, fmt::format("occurs twice, the second time in {}; the files may come "
                                          "from different checkpoints",
                                          shards_[shard].filename().string()));
      }
      place->second = {std::move(tensor), shard};
    }
  }
  for (Size layer = 0; layer < layers_; ++layer) {
    // A table chooses these layers' experts, so a bias has nothing to steer.
    if (config.layers[layer].feed_forward != FeedForwardKind::hashed_experts) continue;
    use_any_spelling({Role::router_bias, layer});
  }
  if (tied_head_) tied_head_ = !holds_another_head();
}

bool Checkpoint::holds_another_head() {
  const Entry* const embedding = use_any_spelling({Role::embedding});
  Entry* const head = use_any_spelling({Role::head});
  if (embedding == nullptr || head == nullptr || head->bytes.empty()) return false;
  head->used = false;
  return head->bytes.size() != embedding->bytes.size() ||
         std::memcmp(head->bytes.data(), embedding->bytes.data(), head->bytes.size()) != 0;
}

Weight Checkpoint::find(const WeightId& id, Size rows, Size cols) {
  const Entry* entry = use_any_spelling(id);
  if (entry == nullptr && tied_head_ && id.role == Role::embedding) {
    entry = use_any_spelling({Role::head});  // a writer may keep either of two tied tensors
  }
  Slice slice;
  if (entry == nullptr && id.expert >= 0 && id.expert < experts_) {
    entry = use(stacked_experts_name(id));
    const Size parts = id.role == Role::expert_down ? 1 : 2;
    slice = {experts_, parts, id.expert * parts + (id.role == Role::expert_up ? 1 : 0)};
  }
  if (entry == nullptr) {
    throw MissingWeight(fmt::format(
        "{} has no tensor {}, which config.json calls for; the config and the weights may come "
        "from different models",
        folder_.string(), tensor_name(layouts_[0], id, layers_)));
  }

  Weight weight{format_of(*entry, id.role, rows == 0), std::max<Size>(rows, 1), cols};
  Size values_each = 1;  // of the tensor's elements
  if (in_nibbles(weight.format)) {
    const Size block = weight.format == Format::nvfp4 ? nvfp4_block : fp4_block;
    if (cols % block != 0) {
      refuse(*entry, fmt::format("is {}, but {} needs a multiple of {} columns, not {}",
                                 entry->dtype, format_name(weight.format), block, cols));
    }
    values_each = entry->dtype == "F4" ? 1 : entry->dtype == "I32" ? 8 : 2;
    use(module_of(entry->name) + ".weight_shape");  // the columns, which fill their elements
  }
  weight.data = locate(*entry, slice, rows, cols / values_each);
  if (weight.scaled()) weight.scales = find_scales(*entry, slice, id.role, weight);
  if (id.role == Role::router_table) {
    if (const auto problem = hash_table_problem(weight, experts_)) refuse(*entry, *problem);
  }
  return weight;
}

bool Checkpoint::holds(const WeightId& id) const {
  if (id.expert >= 0 && entries_.contains(bare_name(stacked_experts_name(id)))) return true;
  return std::any_of(layouts_.begin(), layouts_.end(), [&](Layout layout) {
    const std::string name = bare_name(tensor_name(layout, id, layers_));
    return entries_.contains(name) || entries_.contains(name + "_packed");
  });
}

Checkpoint::Entry* Checkpoint::use(const std::string& name) {
  const auto found = entries_.find(bare_name(name));
  if (found == entries_.end()) return nullptr;
  found->second.used = true;
  return &found->second;
}

// Each tensor is tried in every layout, since V4 checkpoints that others train mix them.
Checkpoint::Entry* Checkpoint::use_any_spelling(const WeightId& id) {
  for (const Layout layout : layouts_) {
    const std::string name = tensor_name(layout, id, layers_);
    if (Entry* const entry = use(name)) return entry;
    if (Entry* const entry = use(name + "_packed")) return entry;  // as compressed-tensors has it
  }
  return nullptr;
}

Format Checkpoint::format_of(const Entry& entry, Role role, bool vector) const {
  const std::string& dtype = entry.dtype;
  std::string_view usable = "F32, F16 or BF16";
  if (role == Role::router_table) {
    if (dtype == "I64") return Format::i64;
    if (dtype == "I32") return Format::i32;
    usable = "I64 or I32";
  } else if (const std::optional<Format> format = float_format(dtype)) {
    return *format;
  } else if (!vector && may_be_quantized(role)) {
    if (dtype == "F8_E4M3") return Format::fp8;
    if (dtype == "I32" && entry.name.ends_with("_packed")) return Format::int4;
    if (dtype == "I8" || dtype == "U8" || dtype == "F4") {
      const auto scales = entries_.find(bare_name(module_of(entry.name) + ".weight_scale"));
      const bool nvfp4 = scales != entries_.end() && scales->second.dtype == "F8_E4M3";
      return nvfp4 ? Format::nvfp4 : Format::fp4;
    }
    usable = "F32, F16, BF16, F8_E4M3, or packed FP4 or INT4";
  }
  refuse(entry, fmt::format("has dtype {}, but kogia needs {} there", dtype, usable));
}

const std::byte* Checkpoint::locate(const Entry& entry, Slice slice, Size rows, Size cols) const {
  std::vector<Size> shape;
  if (slice.experts > 0) shape.push_back(slice.experts);
  if (rows > 0) shape.push_back(rows * slice.parts);
  shape.push_back(cols);
  if (entry.shape != shape) {
    refuse(entry, fmt::format("is {} of shape [{}], but config.json calls for [{}]; the config and "
                              "the weights may come from different models",
                              entry.dtype, fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  const Size matrices = std::max<Size>(slice.experts, 1) * slice.parts;
  return entry.bytes.data() + std::ssize(entry.bytes) / matrices * slice.index;
}

Scales Checkpoint::find_scales(const Entry& entry, Slice slice, Role role, const Weight& weight) {
  const std::string names[] = {entry.name + "_scale_inv", module_of(entry.name) + ".scale",
                               module_of(entry.name) + ".weight_scale"};
  const Entry* stored = nullptr;
  for (const std::string& name : names) stored = stored != nullptr ? stored : use(name);
  if (stored == nullptr) {
    refuse(entry, fmt::format("is {}, but its scales are missing: there is none of {}",
                              format_name(weight.format), fmt::join(names, ", ")));
  }
  const bool fp8 = weight.format == Format::fp8;
  Scales scales = fp8 ? fp8_scales(storage_, role) : Scales{.block_cols = fp4_block};
  scales.format = scale_format(*stored, weight.format);
  const Size count =
      std::accumulate(stored->shape.begin(), stored->shape.end(), Size{1}, std::multiplies());
  if (weight.format == Format::nvfp4) {
    scales.block_cols = nvfp4_block;
    scales.factor = find_factor(entry);
  } else if (weight.format == Format::int4) {
    const Size groups = std::max<Size>(count / weight.rows, 1);
    if (weight.cols % (32 * groups) != 0) {
      refuse(*stored, fmt::format("has {} groups for {} columns, but kogia needs a multiple of 32 "
                                  "columns in each",
                                  groups, weight.cols));
    }
    scales.block_cols = weight.cols / groups;
  } else if (fp8 && slice.experts == 0 && stored->name.ends_with(".weight_scale") &&
             (count == 1 || (count == weight.rows && stored->shape[0] == count))) {
    // One for the matrix, or one for each row.
    return {.data = stored->bytes.data(),
            .format = scales.format,
            .block_rows = weight.rows / count,
            .block_cols = round_up(weight.cols, 32),
            .is_per_tensor = count == 1};
  }
  if (slice.parts > 1 && weight.rows % scales.block_rows != 0) {
    refuse(entry, "has FP8 blocks that span both gate and up; save one tensor per expert instead");
  }
  scales.data = locate(*stored, slice, divide_up(weight.rows, scales.block_rows),
                       divide_up(weight.cols, scales.block_cols));
  return scales;
}

Format Checkpoint::scale_format(const Entry& scales, Format weights) const {
  if (weights == Format::nvfp4) return Format::fp8;  // by which it was known
  const std::optional<Format> floats = float_format(scales.dtype);
  const bool powers = scales.dtype == "F8_E8M0" || scales.dtype == "U8";
  if (powers && weights != Format::int4) return Format::e8m0;
  if (floats && (weights == Format::fp8 || (weights == Format::int4 && *floats != Format::f32))) {
    return *floats;
  }
  refuse(scales, fmt::format("has dtype {}, but kogia needs {} there", scales.dtype,
                             weights == Format::fp8    ? "F32, F16, BF16 or F8_E8M0"
                             : weights == Format::int4 ? "F16 or BF16"
                                                       : "F8_E8M0"));
}

// ModelOpt multiplies the scales by one number, and compressed-tensors divides them by one.
float Checkpoint::find_factor(const Entry& entry) {
  const std::string names[] = {module_of(entry.name) + ".weight_scale_2",
                               module_of(entry.name) + ".weight_global_scale"};
  const Entry* stored = use(names[0]);
  const bool divides = stored == nullptr;
  if (divides) stored = use(names[1]);
  if (stored == nullptr) {
    refuse(entry, fmt::format("is NVFP4, but there is neither {} nor {}", names[0], names[1]));
  }
  const std::optional<Format> format = float_format(stored->dtype);
  if (!format || std::ranges::count(stored->shape, 1) != std::ssize(stored->shape)) {
    refuse(*stored, "must be a single F32, F16 or BF16");
  }
  if (stored->bytes.empty()) return 1;  // only the header is here
  const float value = decode_value(*format, stored->bytes.data(), 0);
  const float factor = divides ? 1 / value : value;
  if (!std::isfinite(value) || !std::isfinite(factor)) {
    refuse(*stored, fmt::format("is {}, so the checkpoint is damaged", value));
  }
  return factor;
}

bool Checkpoint::is_spare(const Entry& entry) const {
  const std::string name = bare_name(entry.name);
  if (std::ranges::count(entry.shape, 0) > 0 || name.starts_with("mtp.") ||
      is_of_other_tower(name) || is_derived_buffer(name)) {
    return true;
  }
  if (tied_head_ && (name == "lm_head.weight" || name == "head.weight")) return true;
  // V3's drafter poses as one more layer, and only its input projection gives it away.
  const Size layer = layer_in_name(name);
  return layer >= layers_ && entries_.contains(fmt::format("layers.{}.eh_proj.weight", layer));
}

void Checkpoint::check_all_used() const {
  const Entry* first = nullptr;
  Size count = 0;
  for (const auto& [key, entry] : entries_) {
    if (entry.used || is_spare(entry)) continue;
    ++count;
    if (first == nullptr || entry.name < first->name) first = &entry;
  }
  if (first == nullptr) return;
  refuse(*first, fmt::format("has no place in the model that config.json describes{}; the config "
                             "and the weights may come from different models",
                             count > 1 ? fmt::format(" (nor have {} more)", count - 1) : ""));
}

void Checkpoint::refuse(const Entry& entry, std::string_view problem) const {
  fail("{}: tensor {:.200} {}", shards_[entry.shard].string(), entry.name, problem);
}

}  // namespace kogia
