#pragma once

#include <optional>
#include <span>

#include "tensor/weight.h"

namespace kogia {

// Encodes finite `values`, a whole number of blocks, as Q8_0, Q5_0, Q5_1, Q4_K to Q6_K or MXFP4,
// with the scales that a search finds to leave the least squared error. Returns that error, or
// nothing if a scale is too large for float16. A block's bytes depend on its own values alone.
std::optional<double> quantize(Format format, std::span<const float> values, std::byte* out);

// A row of FP4 as MXFP4, or of INT4 as Q4_0, whose bytes hold values j and j + 16 of a block.
void nibbles_to_blocks(const Weight& weight, Size row, std::byte* out);

}  // namespace kogia
