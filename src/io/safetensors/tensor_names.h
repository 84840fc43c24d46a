#pragma once

// What safetensors checkpoints call each weight.

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/model_config.h"
#include "io/weight_source.h"

namespace kogia {

// A final dot stands for `.weight` or `.bias`, and # for the expert's number.
struct TensorName {
  Role role;
  std::string_view text;
};

// One way to name all of a model's tensors. The tables are in io/families.
struct Layout {
  std::span<const TensorName> names;
  const Layout* rest = nullptr;          // names the roles that `names` lacks
  const char* wrapper = "";              // comes before every name
  const char* layers = "model.layers.";  // comes before a layer's number
  const char* scales = "weight_scale_inv";
  // Names the drafters, as `mtp.N.`. Without it, they follow the last layer.
  const Layout* drafters = nullptr;

  static const Layout standard;     // V2 to V3.2 and their relatives, as released and as saved
  static const Layout v4_released;  // DeepSeek's own names
  // What save_pretrained writes: mostly the released names, under `model.`.
  static const Layout v4_saved;
  // Transformers' names in memory, which it writes with save_original_format=False.
  static const Layout v4_modules;
  static const Layout own;  // of model_type "kogia": V4.1's, and names like those for other roles
};

// The layout in which a model of this kind is published.
Layout released_layout(const ModelConfig& config);
// That one, and then any others in which such models are found.
std::vector<Layout> known_layouts(const ModelConfig& config);

// Empty for a role that the layout's models do not have. V4 numbers its drafters apart, so their
// names need the number of `layers` before them.
std::string tensor_name(const Layout& layout, const WeightId& id,
                        Size layers = std::numeric_limits<Size>::max());
// The block scales of an FP8 or FP4 matrix.
std::string scale_name(const Layout& layout, const WeightId& id,
                       Size layers = std::numeric_limits<Size>::max());
// A model saved without its head's wrapper lacks `model.`, and so do V4's released names. One that
// has a vision tower is wrapped once more, on either side of that.
std::string bare_name(std::string_view name);
// A matrix's name up to `.weight`.
std::string module_of(std::string_view name);

// With save_original_format=False, a layer's experts are stacked: [experts, 2 × rows, cols] for
// gate and up, gate first, and [experts, rows, cols] for down.
std::string stacked_experts_name(const WeightId& id);

}  // namespace kogia
