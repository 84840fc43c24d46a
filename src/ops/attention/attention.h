#pragma once

#include <initializer_list>

#include "ops/pass/pass.h"

namespace kogia {

// One softmax over all the entries: [tokens × heads, key width] → [tokens × heads, value width].
Tensor attend(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
              const Heads& heads);

// Composite: rotate_last(attend(...), table), as the input of a product and of nothing else.
Tensor attend_and_rotate(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
                         const Heads& heads, const RopeTable& table = {});

// MLA: [tokens × heads, content + RoPE] → [tokens × heads, value width], over rows [latent; RoPE
// key], from which each head's blocks make its keys and values.
Tensor attend_to_latents(Pass& pass, Tensor queries, const Entries& past, const HeadBlocks& key_up,
                         const HeadBlocks& value_up, float scale, bool is_indexed);

}  // namespace kogia
