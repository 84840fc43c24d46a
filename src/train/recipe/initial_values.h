#pragma once

// What weights start as. Only exactly rounded arithmetic is used, so all platforms agree.

#include <cstdint>

#include "io/config/model_config.h"
#include "io/weight_random.h"
#include "tensor/view.h"

namespace kogia {

void fill_uniform(FloatView values, double deviation, WeightRandom random);

// `values` is contiguous and holds zeros.
void initialise(FloatView values, const WeightId& id, const ModelConfig& config,
                std::uint64_t seed);

// A hash router's table [tokens, chosen]. A token's experts differ, and all are equally common.
void initialise_table(View<std::int64_t> table, const WeightId& id, Size experts,
                      std::uint64_t seed);

}  // namespace kogia
