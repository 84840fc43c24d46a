#pragma once

#include <vector>

#include "convert/source.h"

namespace kogia {

// The item as bands. If RoPE turns what its rows make, and the model does not pair those rows as
// `interleaved` says, they are reordered. Queries and keys move alike, so the scores stay.
std::vector<Band> bands_with_pairing(const ConversionSource::Item& item, const ModelConfig& config,
                                     bool interleaved);

}  // namespace kogia
