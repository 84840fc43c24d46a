#include "io/config/storage_config.h"

#include <algorithm>

#include "io/config/config_limits.h"

namespace kogia {
namespace {

// No tensor is read by this label, so an unknown one refuses nothing.
Format labelled_format(const ConfigKeys& keys) {
  const std::string type = keys.label(keys.spelling({"dtype", "torch_dtype"}));
  if (type == "float32" || type == "torch.float32") return Format::f32;
  return type == "float16" || type == "torch.float16" ? Format::f16 : Format::bf16;
}

void read_fp8(const ConfigKeys& quantization, ModelConfig& config) {
  StorageConfig& storage = config.storage;
  static_cast<void>(quantization.word("fmt", {"e4m3", "float8_e4m3fn"}, "e4m3"));
  static_cast<void>(quantization.word("activation_scheme", {"dynamic"}, "dynamic"));
  storage.matrices = Format::fp8;
  // Before V4, powers of two are still stored as F32.
  const bool powers = quantization.word("scale_fmt", {"ue8m0", "float"}, "float") == "ue8m0";
  if (powers && config.hyper.streams > 0) storage.fp8_scales = Format::e8m0;
  constexpr std::string_view key = "weight_block_size";
  if (quantization.has(key) || quantization.is_null(key))
    read_fp8_block(quantization, key, storage);
}

void read_quantization(const ConfigKeys& quantization, ModelConfig& config) {
  // ModelOpt's older exports have no method, and may keep their own file's nesting.
  if (quantization.has("quantization")) {
    return read_modelopt(quantization.object("quantization"), config.storage);
  }
  const std::string method = quantization.word(
      "quant_method", {"fp8", "compressed-tensors", "modelopt", "modelopt_fp4"},
      quantization.has("quant_algo") ? std::optional<std::string_view>("modelopt") : std::nullopt);
  if (method == "compressed-tensors") return read_compressed_tensors(quantization, config.storage);
  read_modelopt(quantization, config.storage);  // its exports may still say `fp8`
  if (method == "fp8" || quantization.has("weight_block_size")) read_fp8(quantization, config);
}

}  // namespace

Scales fp8_scales(const StorageConfig& storage, Role role) {
  if (role == Role::engram_table) return {nullptr, storage.fp8_scales, 1, 32};
  return {nullptr, storage.fp8_scales, storage.fp8_block_rows, storage.fp8_block_cols};
}

void read_storage(const ConfigKeys& keys, ModelConfig& config) {
  StorageConfig& storage = config.storage;
  storage.matrices = storage.plain = labelled_format(keys);
  // MLX's, and the older place of compressed-tensors'.
  for (const std::string_view key : {"quantization", "compression_config"}) {
    if (!keys.label(key).empty()) continue;
    const ConfigKeys other = keys.object(key);
    if (other.has("bits") || other.has("config_groups")) keys.refuse(key, readable_formats);
  }
  const ConfigKeys quantization = keys.object("quantization_config");
  if (!quantization.names().empty()) read_quantization(quantization, config);
  const std::string experts = (quantization.has("expert_dtype") ? quantization : keys)
                                  .word("expert_dtype", {"fp4", "fp8", "bf16"}, "");
  storage.experts = experts == "fp4"    ? Format::fp4
                    : experts == "fp8"  ? Format::fp8
                    : experts == "bf16" ? Format::bf16
                                        : storage.matrices;
  const bool has_nvfp4 =
      std::any_of(storage.rules.begin(), storage.rules.end(),
                  [](const StorageRule& rule) { return rule.format == Format::nvfp4; });
  if (experts == "fp4" && !has_nvfp4 &&
      quantization.integer("group_size", {-1, most_width}, fp4_block) != fp4_block) {
    quantization.refuse("group_size", "FP4 has groups of 32, unless moe_quant_algo is NVFP4");
  }
}

}  // namespace kogia
