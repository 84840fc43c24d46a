#pragma once

#include "io/config/model_config.h"
#include "io/gguf/gguf_parts.h"

namespace kogia {

// False in a deepseek2 file whose checkpoint had `rope_interleave` false.
inline constexpr const char* gguf_pairing_key = "kogia.checkpoint_rope_interleave";

// The model that the metadata describes, and the tensors where it is silent: biases, a tied head,
// the form of kv_b and Llama 3's frequencies. docs/gguf.md lists the keys. Only the drafters that
// the parts hold are in the result. A `dflash` file gives a model whose layers are DSpark's stages.
ModelConfig read_gguf_config(GgufParts& parts);

}  // namespace kogia
