#include "configs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/config/config_file.h"

namespace kogia::test {

std::string config_text(std::string_view family, std::string_view keys) {
  constexpr std::string_view experts =
      R"("n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32,
         "first_k_dense_replace": 1, "n_group": 1, "topk_group": 1,)";
  return fmt::format(R"({{{} "model_type": "{}", "vocab_size": 50, "hidden_size": 64,
                         "num_hidden_layers": 2, "num_attention_heads": 4{}{}}})",
                     family.starts_with("deepseek") ? experts : "", family,
                     keys.empty() ? "" : ", ", keys);
}

ModelConfig small_config(std::string_view family, std::string_view keys) {
  return translate_config(parse_json(config_text(family, keys), "config.json"), "config.json");
}

}  // namespace kogia::test
