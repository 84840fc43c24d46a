#pragma once

#include "base/json.h"
#include "convert/source.h"

namespace kogia {

// The config.json of a GGUF model, for kogia and transformers. `metadata` is its gguf_settings.
Json checkpoint_config(const ConversionSource& source, const Json& metadata, Format dtype);

}  // namespace kogia
