#pragma once

#include "io/config/model_config.h"
#include "io/gguf/gguf_parts.h"

namespace kogia {

// The model that the metadata describes, and the tensors where it is silent: biases, a tied head,
// the form of kv_b and Llama 3's frequencies. docs/gguf.md lists the keys. Only V4's
// drafter is in the result: open_model adds the other families'.
ModelConfig read_gguf_config(GgufParts& parts);

}  // namespace kogia
