#pragma once

// RoPE's keys in a config, turned into frequencies.

#include "io/config/config_keys.h"
#include "io/config/model_config.h"

namespace kogia {

// rope_scaling as released, or else rope_parameters as transformers saves it. It may be empty.
ConfigKeys rope_scaling_keys(const ConfigKeys& keys);

// The context that a scaling stretches.
double original_context(const ConfigKeys& keys, const ConfigKeys& scaling, Size context);

struct ScaledRope {
  Rope rope;
  double score_gain = 1;  // YaRN's μ(mscale_all_dim)², which only MLA applies
};

// For families with one rotation of `width` dimensions. The caller sets `interleaved`.
ScaledRope read_rope(const ConfigKeys& keys, Size width, Size context);

// V4 rotates layers with a compressor differently from those with only a window.
struct CompressedRopes {
  Rope window_only;
  Rope compressing;
};
CompressedRopes read_compressed_ropes(const ConfigKeys& keys, Size head_width, Size context);

}  // namespace kogia
