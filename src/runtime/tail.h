#pragma once

#include "model/transformer.h"

namespace kogia {

// As Transformer::forward, but the last layer only stores the tokens that are not wanted, and a
// model's tail layers take only those that their sequences' aims depend on. Results have the same
// bits, and the other tokens' rows mean nothing.
Carry forward_as_needed(Pass& pass, const Transformer& model, Carry carry, Interval layers);

}  // namespace kogia
