#include "io/config/quantization_config.h"

#include <algorithm>

#include "io/config/config_limits.h"

namespace kogia {
namespace {

void add_storage_rule(StorageRule rule, std::string modules, StorageConfig& storage) {
  rule.modules = std::move(modules);
  storage.rules.push_back(std::move(rule));
}

// ModelOpt's names may have a shell's wildcards.
std::string modules_of_glob(const std::string& glob) {
  if (glob.find_first_of("*?") == std::string::npos) return glob;
  std::string expression = "re:";
  for (const char c : glob) {
    expression += c == '*' ? ".*" : c == '?' ? "." : c == '.' ? "\\." : std::string(1, c);
  }
  return expression + "($|\\.)";
}

StorageRule modelopt_scheme(const ConfigKeys& keys, std::string_view key) {
  const std::string algorithm = keys.label(key);
  if (algorithm == "FP8") return {{}, Format::fp8, 0, 0};
  if (algorithm == "FP8_PER_CHANNEL_PER_TOKEN") return {{}, Format::fp8, 1, 0};
  if (algorithm == "FP8_BLOCK_SCALES") return {};  // as the rest of the config says
  if (algorithm != "NVFP4" && algorithm != "W4A16_NVFP4") keys.refuse(key, readable_formats);
  static_cast<void>(keys.integer("group_size", {nvfp4_block, nvfp4_block}, nvfp4_block));
  return {{}, Format::nvfp4, 1, nvfp4_block};
}

StorageRule compressed_fp8_scheme(const ConfigKeys& weights, StorageConfig& storage) {
  const std::string strategy = weights.word("strategy", {"tensor", "channel", "block"}, "tensor");
  if (strategy != "block") return {{}, Format::fp8, strategy == "channel" ? 1 : 0, 0};
  read_fp8_block(weights, "block_structure", storage);
  return {{}, Format::fp8, storage.fp8_block_rows, storage.fp8_block_cols};
}

StorageRule compressed_scheme(const ConfigKeys& weights, StorageConfig& storage) {
  if (!weights.flag("symmetric", true)) weights.refuse("symmetric", readable_formats);
  if (weights.has("sub_block_structure")) weights.refuse("sub_block_structure", readable_formats);
  // The others reorder the columns.
  if (const std::string order = weights.label("actorder");
      order.empty() ? weights.flag("actorder", false) : order != "weight" && order != "static") {
    weights.refuse("actorder", readable_formats);
  }
  const bool is_float = weights.word("type", {"int", "float"}, "int") == "float";
  const Size bits = weights.integer("num_bits", {1, 32}, 8);
  if (is_float && bits == 8) return compressed_fp8_scheme(weights, storage);
  if (bits != 4) weights.refuse("num_bits", readable_formats);
  const Size group = weights.integer("group_size", {-1, most_hidden}, -1);
  if (is_float) {
    if (group != nvfp4_block) weights.refuse("group_size", "NVFP4 has groups of 16");
    return {{}, Format::nvfp4, 1, nvfp4_block};
  }
  if (weights.word("strategy", {"group", "channel"}, group > 0 ? "group" : "channel") != "group") {
    return {{}, Format::int4, 1, 0};
  }
  if (group <= 0 || group % 32 != 0) weights.refuse("group_size", "it must be a multiple of 32");
  return {{}, Format::int4, 1, group};
}

}  // namespace

void read_fp8_block(const ConfigKeys& keys, std::string_view key, StorageConfig& storage) {
  const auto block = keys.integers(key, 2, {1, most_width});
  if (block[1] % 32 != 0) keys.refuse(key, "a block's columns must be a multiple of 32");
  storage.fp8_block_rows = block[0];
  storage.fp8_block_cols = block[1];
}

void read_modelopt(const ConfigKeys& quantization, StorageConfig& storage) {
  for (const std::string& glob :
       quantization.labels(quantization.spelling({"exclude_modules", "ignore"}))) {
    add_storage_rule({}, modules_of_glob(glob), storage);
  }
  const ConfigKeys layers = quantization.object("quantized_layers");
  for (const std::string& name : layers.names()) {
    add_storage_rule(modelopt_scheme(layers.object(name), "quant_algo"), name, storage);
  }
  if (quantization.has("moe_quant_algo")) {
    add_storage_rule(modelopt_scheme(quantization, "moe_quant_algo"),
                     R"(re:(?!mtp\.).*\.experts\.)", storage);
  }
  static_cast<void>(
      quantization.word("moe_quant_format", {"nvfp4-pack-quantized", "FP8_BLOCK_SCALES"}, ""));
  if (quantization.has("quant_algo") && quantization.label("quant_algo") != "MIXED_PRECISION") {
    add_storage_rule(modelopt_scheme(quantization, "quant_algo"), "re:", storage);
  }
  // They repeat what the keys above say, if there are any.
  if (!quantization.has("quant_algo") && !quantization.object("config_groups").names().empty()) {
    quantization.refuse("config_groups", "it needs a quant_algo, or compressed-tensors' method");
  }
}

void read_compressed_tensors(const ConfigKeys& quantization, StorageConfig& storage) {
  for (const std::string_view key : {"transform_config", "moe_sparsity_config"}) {
    if (!quantization.object(key).names().empty()) quantization.refuse(key, readable_formats);
  }
  static_cast<void>(quantization.object("sparsity_config").word("format", {"dense"}, ""));
  const auto check_format = [](const ConfigKeys& keys) {
    static_cast<void>(keys.word("format",
                                {"pack-quantized", "nvfp4-pack-quantized", "float-quantized",
                                 "naive-quantized", "mixed-precision"},
                                ""));
  };
  check_format(quantization);
  for (const std::string& name : quantization.labels("ignore")) add_storage_rule({}, name, storage);
  const Size ignored = std::ssize(storage.rules);
  const ConfigKeys groups = quantization.object("config_groups");
  for (const std::string& name : groups.names()) {
    const ConfigKeys group = groups.object(name);
    if (!group.has("weights")) continue;
    check_format(group);
    const StorageRule scheme = compressed_scheme(group.object("weights"), storage);
    for (const std::string& target : group.labels("targets")) {
      add_storage_rule(scheme, target == "Linear" ? "re:" : target, storage);
    }
  }
  // A name overrules a pattern, and a pattern a class.
  const auto vagueness = [](const StorageRule& rule) {
    return rule.modules == "re:" ? 2 : rule.modules.starts_with("re:") ? 1 : 0;
  };
  std::stable_sort(storage.rules.begin() + ignored, storage.rules.end(),
                   [&](const auto& a, const auto& b) { return vagueness(a) < vagueness(b); });
}

}  // namespace kogia
