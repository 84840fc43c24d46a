#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// Each token's best experts by score + bias, with ties to the lower id, or else those that the
// router's table has for its id. Either way they are weighted by their scores. In training this
// adds the balance loss, and counts the routes under `layer`.
Routes route(Pass& pass, Tensor logits, const Router& router, Size layer);

}  // namespace kogia
