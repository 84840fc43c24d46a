#include "train/recipe/lora_parameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "io/safetensors/safetensors_writer.h"
#include "io/weight_random.h"
#include "train/recipe/initial_values.h"

namespace kogia {

LoraParameters::LoraParameters(const ModelConfig& config, std::uint64_t seed, WeightSource& frozen,
                               LoraRecipe recipe, const std::filesystem::path& start)
    : Parameters(config, seed, RankShare{}), frozen_(frozen), recipe_(std::move(recipe)) {
  if (start.empty()) return;
  if (first_.emplace(start, config).adapts_experts())
    fail("{} adapts routed experts, which kogia can run but not train", start.string());
}

// Routed experts would each need an adapter, and no gradient reaches the indexer.
bool LoraParameters::is_target(const WeightId& id) {
  if (!takes_adapter(id, config_) || id.expert >= 0 || is_of_indexer(id.role)) return false;
  const std::string path = '.' + module_path(id, config_);
  bool is_wanted = false;
  for (const std::string& target : recipe_.targets) {
    if (target == all_linear ? id.role == Role::head : !path.ends_with('.' + target)) continue;
    met_.insert(target);
    is_wanted = true;
  }
  return is_wanted;
}

// As in PEFT, A is uniform within ±1/√cols, and B is zero.
std::optional<PeftAdapter::Matrices> LoraParameters::first_values(const CheckpointMatrix& matrix) {
  if (first_) return first_->find(matrix);
  if (!is_target(matrix.id)) return std::nullopt;
  const Size rank = recipe_.rank;
  PeftAdapter::Matrices fresh{rank, static_cast<float>(recipe_.alpha / static_cast<double>(rank)),
                              std::vector<float>(rank * matrix.cols),
                              std::vector<float>(matrix.rows * rank)};
  fill_uniform({fresh.a.data(), rank, matrix.cols, matrix.cols},
               1 / std::sqrt(3.0 * static_cast<double>(matrix.cols)), random_for(seed_, matrix.id));
  return fresh;
}

Weight LoraParameters::find(const WeightId& id, Size rows, Size cols) {
  Weight weight = frozen_.find(id, rows, cols);
  weight.adapter = nullptr;  // the one that it starts from
  if (rows == 0) return weight;
  const CheckpointMatrix matrix(id, rows, cols, config_);
  // GGUF's two parts of kv_b come one after the other, and share their matrices.
  if (id.role == Role::value_up) {
    const LowRank* const keys = adapts_last_ ? &terms_.back() : nullptr;
    if (keys != nullptr)
      weight.adapter = &terms_.emplace_back(matrix.low_rank(keys->a, keys->b, keys->scale));
    return weight;
  }
  const std::optional<PeftAdapter::Matrices> values = first_values(matrix);
  adapts_last_ = values.has_value();
  if (!values) return weight;
  const auto make = [&](WeightPart part, const std::vector<float>& first, Size height) {
    WeightId own = matrix.id;
    own.part = part;
    const Weight made =
        add_parameter(own, adapter_tensor_name(own, config_), height, std::ssize(first) / height);
    std::ranges::copy(first, made.floats().data);
    return made;
  };
  const Weight a = make(WeightPart::lora_a, values->a, values->rank);
  const Weight b = make(WeightPart::lora_b, values->b, matrix.rows);
  matrices_.push_back(matrix);
  weight.adapter = &terms_.emplace_back(matrix.low_rank(a, b, values->scale));
  return weight;
}

void LoraParameters::check_all_used() const {
  if (first_) return first_->check_all_used();
  for (const std::string& target : recipe_.targets) {
    if (met_.contains(target)) continue;
    fail(
        "lora.targets names {:.100}, which is no linear layer of this model that kogia can train: "
        "give {}, or names such as q_proj",
        target, all_linear);
  }
}

void LoraParameters::write_model(const std::filesystem::path& folder, Format /*format*/,
                                 const std::function<const float*(Size)>& /*fetch*/) const {
  std::vector<TensorInfo> tensors;
  for (const Parameter& parameter : list())
    tensors.push_back({parameter.name, "F32", {parameter.value.rows, parameter.value.cols}});
  SafetensorsWriter writer(folder / adapter_weights_file, tensors);
  for (Size i = 0; const CheckpointMatrix& matrix : matrices_) {
    const FloatView a = list()[i++].value;
    const FloatView b = list()[i++].value;
    std::vector<float> stored(b.rows * b.cols);
    for (Size row = 0; row < b.rows; ++row)
      std::copy_n(b.row(row), b.cols, &stored[matrix.stored_row(row) * b.cols]);
    writer.write(std::as_bytes(std::span(a.data, a.rows * a.cols)));
    writer.write(std::as_bytes(std::span(stored)));
  }
  writer.finish();
}

std::string LoraParameters::settings_text(std::string_view base_name) const {
  nlohmann::ordered_json settings;
  if (first_) {
    settings = first_->settings();
  } else {
    // What follows the layer's number, since a last word may name an expert or the indexer too.
    std::set<std::string> targets;
    for (const CheckpointMatrix& matrix : matrices_) {
      const std::string path = module_path(matrix.id, config_);
      const std::string layer = fmt::format(".{}.", matrix.id.layer);
      targets.insert(path.substr(matrix.id.layer < 0 ? 0 : path.find(layer) + layer.size()));
    }
    settings = {{"peft_type", "LORA"},
                {"task_type", "CAUSAL_LM"},
                {"r", recipe_.rank},
                {"lora_alpha", recipe_.alpha},
                {"target_modules", targets},
                {"lora_dropout", 0.0},
                {"bias", "none"}};
  }
  settings["base_model_name_or_path"] = base_name;
  return settings.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace kogia
