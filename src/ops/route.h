#pragma once

#include "io/config/model_config.h"
#include "ops/pass.h"

namespace kogia {

struct Routes {
  Indices experts;  // [tokens, chosen], in rising order
  Tensor weights;   // [tokens, chosen]
};

// Each token's best experts by score + bias. Ties go to the lower id. `bias` may be empty.
// In training this adds the balance loss, and counts the routes under `layer`.
Routes route(Pass& pass, Tensor logits, const RouterConfig& config, Tensor bias, Size layer);

// The experts in `table`'s row for each token id, still weighted by their scores.
Routes route_by_id(Pass& pass, Tensor logits, const RouterConfig& config, const Weight& table,
                   Size layer);

// One entry of that table. It is kept in range, since the file may have changed since it was
// checked.
std::int32_t hashed_expert(const Weight& table, TokenId id, Size index, const RouterConfig& config);

}  // namespace kogia
