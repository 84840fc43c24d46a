#pragma once

#include <optional>
#include <span>

#include "tensor/format.h"

namespace kogia {

// Encodes finite `values`, a whole number of blocks, as Q8_0, Q4_K, Q6_K or MXFP4, with the scales
// that a search finds to leave the least squared error. Returns that error, or nothing if a scale
// is too large for float16. A block's bytes depend on its own values alone.
std::optional<double> quantize(Format format, std::span<const float> values, std::byte* out);

// Rewrites a row of released FP4, with its E8M0 scales, as MXFP4 of the same values.
void fp4_to_mxfp4(const std::byte* codes, const std::byte* scales, Size blocks, std::byte* out);

}  // namespace kogia
