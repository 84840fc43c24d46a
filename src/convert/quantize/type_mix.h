#pragma once

// Which type each tensor gets.

#include <string_view>

#include "convert/plan.h"
#include "io/config/model_config.h"
#include "io/weight_source.h"
#include "kogia/convert.h"

namespace kogia {

WeightGroup group_of(const WeightId& id);
std::string_view group_name(WeightGroup group);

// The narrowest of F16, BF16 and F32 that is known to hold every value of the bands.
Format exact_float(std::span<const Band> bands);
// The same among GGUF's types. Where llama.cpp computes on a group only in F32, it is that.
Format exact_gguf_format(const PlannedTensor& tensor);

// Lowers the formats of tensors that have exact ones, and notes those that did not get their due.
void apply_type_mix(Quantization quantization, const ModelConfig& config,
                    std::span<PlannedTensor> tensors, std::vector<std::string>& notes);

}  // namespace kogia
