#pragma once

#include "convert/source.h"

namespace kogia {

// A checkpoint folder. From another, it keeps all tensors as they are, in new shards.
ConversionPlan plan_safetensors(const ConversionSource& source, Size shard_bytes);

}  // namespace kogia
