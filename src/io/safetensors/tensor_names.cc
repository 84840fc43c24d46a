#include "io/safetensors/tensor_names.h"

#include <fmt/format.h>

#include "io/families/family.h"

namespace kogia {
namespace {

std::string_view pattern_of(const Layout& layout, Role role) {
  for (const TensorName& name : layout.names) {
    if (name.role == role) return name.text;
  }
  return layout.rest == nullptr ? "" : pattern_of(*layout.rest, role);
}

std::string name_with_suffix(const Layout& layout, const WeightId& id, std::string_view suffix,
                             Size layers) {
  const bool apart = layout.drafters != nullptr && id.layer >= layers;
  std::string name(pattern_of(apart ? *layout.drafters : layout, id.role));
  if (layout.drafters == nullptr && id.role == Role::final_norm && id.layer >= 0) {
    name = "shared_head.norm.";
  }
  if (name.empty()) return name;
  if (name.back() == '.') name += suffix;
  if (const std::size_t mark = name.find('#'); mark != std::string::npos) {
    name.replace(mark, 1, std::to_string(id.expert));
  }
  if (id.layer < 0) return layout.wrapper + name;
  if (apart) return fmt::format("{}mtp.{}.{}", layout.wrapper, id.layer - layers, name);
  return fmt::format("{}{}{}.{}", layout.wrapper, layout.layers, id.layer, name);
}

}  // namespace

Layout released_layout(const ModelConfig& config) { return *family_of(config).layouts[0]; }

std::vector<Layout> known_layouts(const ModelConfig& config) {
  std::vector<Layout> layouts;
  for (const Layout* const layout : family_of(config).layouts) {
    if (layout != nullptr) layouts.push_back(*layout);
  }
  return layouts;
}

std::string tensor_name(const Layout& layout, const WeightId& id, Size layers) {
  return name_with_suffix(layout, id, id.bias ? "bias" : "weight", layers);
}

std::string scale_name(const Layout& layout, const WeightId& id, Size layers) {
  return name_with_suffix(layout, id, layout.scales, layers);
}

std::string bare_name(std::string_view name) {
  for (const std::string_view prefix : {"language_model.", "model.", "language_model."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

std::string module_of(std::string_view name) {
  return std::string(name.substr(0, name.rfind(".weight")));
}

std::string stacked_experts_name(const WeightId& id) {
  return fmt::format("model.layers.{}.mlp.experts.{}_proj", id.layer,
                     id.role == Role::expert_down ? "down" : "gate_up");
}

}  // namespace kogia
