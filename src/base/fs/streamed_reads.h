#pragma once

// Mapped files that are read over and over from disk. Filling small pages takes the system longer
// than a fast disk takes to read them, so these ask for huge ones.

#include <span>

#include "base/integers.h"

namespace kogia {

// From now on a fault in the range reads one page and no neighbours: a huge one if `huge` and the
// system has them.
void advise_scattered_reads(std::span<const std::byte> range, bool huge);

// Brings in a range that lies within one huge page. It may wait for that page.
void fetch_pages(std::span<const std::byte> range);

}  // namespace kogia
