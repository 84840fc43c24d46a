#include "io/adapter/peft_adapter.h"

#include <cmath>

#include "base/ascii.h"
#include "base/digest.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/ordered_json.h"
#include "io/config/name_pattern.h"
#include "io/safetensors/tensor_names.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

constexpr Size largest_adapter = Size{64} << 30;
constexpr Size largest_settings = 16 << 20;

// They say how it was made or trained, or which tensors it has, and the tensors say that too.
bool is_read_or_idle(std::string_view key) {
  return is_among(key, {"peft_type",       "r",
                        "lora_alpha",      "alpha_pattern",
                        "rank_pattern",    "use_rslora",
                        "target_modules",  "target_parameters",
                        "exclude_modules", "layers_to_transform",
                        "layers_pattern",  "lora_dropout",
                        "task_type",       "base_model_name_or_path",
                        "revision",        "auto_mapping",
                        "peft_version",    "inference_mode",
                        "megatron_core",   "qalora_group_size",
                        "eva_config",      "ensure_weight_tying",
                        "runtime_config"});
}

}  // namespace

PeftAdapter::PeftAdapter(const std::filesystem::path& folder, ModelConfig model)
    : folder_(folder), model_(std::move(model)) {
  for (const char* name : {adapter_config_file, adapter_weights_file}) {
    if (std::error_code ignored; !std::filesystem::exists(folder / name, ignored))
      fail("{} has no {}: an adapter is a folder as PEFT saves it", folder.string(), name);
  }
  const std::string text = read_file(folder / adapter_config_file, largest_settings);
  settings_ = parse_ordered_json(without_byte_order_mark(text),
                                 (folder / adapter_config_file).string(), 16);
  check_settings();
  bytes_ = read_file(folder / adapter_weights_file, largest_adapter);
  Digest digest = Digest::sha256();
  digest.add(text);
  digest.add(bytes_);
  digest_ = digest.finish();

  const std::string origin = (folder / adapter_weights_file).string();
  for (const StoredTensor& tensor : parse_safetensors(std::as_bytes(std::span(bytes_)), origin)) {
    const std::optional<Format> format = float_format(tensor.dtype);
    if (!format || tensor.shape.size() != 2)
      fail("{}: {} is not a matrix of F32, F16 or BF16", origin, printable_ascii(tensor.name));
    constexpr std::string_view wrapper = "base_model.model.";
    const std::string name =
        bare_name(tensor.name.substr(tensor.name.starts_with(wrapper) ? wrapper.size() : 0));
    entries_[name] = {tensor.name,
                      {*format, tensor.shape[0], tensor.shape[1], tensor.bytes.data()}};
    adapts_experts_ |= name.find(".experts.") != std::string::npos;
  }
  if (entries_.empty()) fail("{} holds no tensors", origin);
}

void PeftAdapter::check_settings() const {
  const auto refuse = [&](std::string_view key) {
    fail("{}: kogia cannot apply {} = {:.100}; merge this adapter into its model with PEFT",
         (folder_ / adapter_config_file).string(), printable_ascii(key),
         settings_.contains(key) ? settings_.at(std::string(key)).dump(-1, ' ', true) : "none");
  };
  if (!settings_.contains("peft_type") || settings_["peft_type"] != "LORA") refuse("peft_type");
  for (const auto& [key, value] : settings_.items()) {
    const bool is_off = value.empty() || value == false || value == "none";
    // The other ways change the model's own weights too.
    const bool keeps_model =
        key == "init_lora_weights" &&
        (value == true || value == "gaussian" || value == "eva" || value == "orthogonal");
    if (!is_off && !keeps_model && !is_read_or_idle(key)) refuse(key);
    if ((key == "lora_alpha" && !value.is_number()) ||
        (key == "use_rslora" && !value.is_boolean()) ||
        (key == "alpha_pattern" && !is_off &&
         (!value.is_object() || !std::all_of(value.begin(), value.end(), [](const auto& alpha) {
           return alpha.is_number();
         })))) {
      refuse(key);
    }
  }
}

float PeftAdapter::scale_of(const std::string& module, Size rank) const {
  double alpha = settings_.value("lora_alpha", 8.0);
  if (settings_.contains("alpha_pattern") && settings_["alpha_pattern"].is_object()) {
    for (const auto& [pattern, own] : settings_["alpha_pattern"].items()) {
      if (!NamePattern("(.*\\.)?(" + pattern + ")$", "alpha_pattern").matches(module)) continue;
      alpha = own;
      break;
    }
  }
  const auto size = static_cast<double>(rank);
  return static_cast<float>(alpha /
                            (settings_.value("use_rslora", false) ? std::sqrt(size) : size));
}

PeftAdapter::Pair PeftAdapter::pair_at(const std::string& module) {
  const auto a = entries_.find(bare_name(module) + ".lora_A.weight");
  const auto b = entries_.find(bare_name(module) + ".lora_B.weight");
  return a == entries_.end() || b == entries_.end() ? Pair{} : Pair{&a->second, &b->second};
}

std::optional<PeftAdapter::Matrices> PeftAdapter::find(const CheckpointMatrix& matrix) {
  if (!takes_adapter(matrix.id, model_)) return std::nullopt;
  std::string module = module_path(matrix.id, model_);
  Pair pair = pair_at(module);
  // Of `experts` stacked ones, each with `parts` matrices: A is [experts × rank, cols], and B is
  // [parts × rows, rank × experts]. Of two parameters, one lies under base_layer.
  Size experts = 1;
  Size parts = 1;
  if (pair.a == nullptr && matrix.id.expert >= 0) {
    module = stacked_experts_name(matrix.id);
    experts = model_.router.experts;
    parts = matrix.id.role == Role::expert_down ? 1 : 2;
    for (const char* inner : {"", ".base_layer"}) {
      const Pair other = pair_at(module.substr(0, module.rfind('.')) + inner);
      if (other.a != nullptr && other.a->weight.cols == matrix.cols &&
          other.b->weight.rows == parts * matrix.rows) {
        pair = other;
      }
    }
  }
  if (pair.a == nullptr) return std::nullopt;

  const Weight& a = pair.a->weight;
  const Weight& b = pair.b->weight;
  const Size rank = a.rows / experts;
  if (rank == 0 || a.cols != matrix.cols || b.rows != parts * matrix.rows || b.cols != a.rows) {
    fail("{} is for another model: its {} is {} × {}, and the model's is {} × {}", folder_.string(),
         module, b.rows, a.cols, matrix.rows, matrix.cols);
  }
  pair.a->used = pair.b->used = true;
  Matrices found{rank, scale_of(module, rank), std::vector<float>(rank * a.cols),
                 std::vector<float>(matrix.rows * rank)};
  const Size expert = experts > 1 ? matrix.id.expert : 0;
  const Size first_row = parts > 1 && matrix.id.role == Role::expert_up ? matrix.rows : 0;
  for (Size k = 0; k < rank; ++k) {
    a.decode(expert * rank + k, 0, a.cols, &found.a[k * a.cols]);
    for (Size row = 0; row < matrix.rows; ++row) {
      found.b[row * rank + k] = decode_value(
          b.format, b.data, (first_row + matrix.stored_row(row)) * b.cols + k * experts + expert);
    }
  }
  for (const std::vector<float>* values : {&found.a, &found.b}) {
    if (!all_finite(values->data(), std::ssize(*values)))
      fail("{} is damaged: its {} holds NaN or infinity", folder_.string(), module);
  }
  return found;
}

void PeftAdapter::check_all_used() const {
  for (const auto& [name, entry] : entries_) {
    if (entry.used) continue;
    fail(
        "{} holds {}, which kogia cannot apply to this model: check that the adapter is this "
        "model's, or merge it with PEFT",
        folder_.string(), printable_ascii(entry.name));
  }
}

}  // namespace kogia
