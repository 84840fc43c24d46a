#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "io/config/config_keys.h"
#include "io/config/model_config.h"

namespace kogia {

// RoPE in the terms that config.json and GGUF share. A ModelConfig has only the frequencies.
struct RopeSettings {
  double theta = 10000;
  std::string type = "default";  // or linear or yarn; any other scaling is left out
  double factor = 1;
  Size original_context = 1;
  double beta_fast = 32;
  double beta_slow = 1;
  double mscale_all_dim = 0;

  // These take configs that have been checked. V4 has one for its windows, and one for the rest.
  static RopeSettings of_config(const Json& config, std::string_view origin, Size context);
  static std::pair<RopeSettings, RopeSettings> of_v4_config(const Json& config,
                                                            std::string_view origin, Size context);
  // `keys` are those of a GGUF file's architecture.
  static RopeSettings of_gguf(const ConfigKeys& keys, Size context);

  // As config.json's rope_scaling.
  [[nodiscard]] Json scaling() const;
  [[nodiscard]] Rope rope(Size width) const;
  // What its frequencies must be divided by to give those of `wanted`. Empty if they are those.
  [[nodiscard]] std::vector<float> divisors_for(const Rope& wanted) const;
};

// The rope_scaling that gives `wanted`: that of `settings`, or where a GGUF file's divisors change
// them, Llama 3's or YaRN without truncation. It also finds the beta that Kimi K2's files leave
// out. Null if there is none.
Json scaling_for(const RopeSettings& settings, const Rope& wanted);

}  // namespace kogia
