#pragma once

// The parts of a config that several families spell alike.

#include "io/config/config_keys.h"
#include "io/config/config_limits.h"
#include "io/config/model_config.h"

namespace kogia {

void read_common(const ConfigKeys& keys, Size default_context, ModelConfig& config);

// One of `known` per layer, or nothing if the key is absent.
std::vector<std::string> layer_kinds(const ConfigKeys& keys, std::string_view key,
                                     const ModelConfig& config, ConfigKeys::Words known);

struct ExpertDefaults {
  Size experts;
  std::optional<Size> chosen;
  Size width;
  std::string_view score;
  double scale;
};

void read_experts(const ConfigKeys& keys, const ExpertDefaults& defaults, ModelConfig& config);
// The same, with the router's bias and groups, and the shared experts.
void read_v2_or_v3_experts(const ConfigKeys& keys, bool v2, ModelConfig& config);

void read_indexer(const ConfigKeys& keys, Size rope_width, Size default_top_k, ModelConfig& config);
void read_hyper(const ConfigKeys& keys, ModelConfig& config);

// As many copies of `layer` as the config has drafters. Their routers are always learned.
void read_drafters(const ConfigKeys& keys, LayerConfig layer, ModelConfig& config);

}  // namespace kogia
