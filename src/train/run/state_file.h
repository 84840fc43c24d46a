#pragma once

// training-state/state.bin: a line that names the format, blocks of memory, and their SHA-256.

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace kogia {

// It may be in another rank's memory. What `get` gives lasts until that of any block is called.
struct StateBlock {
  Size bytes;
  std::function<std::span<const std::byte>()> get;
  std::function<void(std::span<const std::byte>)> set;
};
using StateBlocks = std::vector<StateBlock>;

StateBlock local_block(std::span<std::byte> memory);

// `identity` is hashed but not stored, so one run's state cannot pass for another's.
std::string state_digest(std::string_view identity, const StateBlocks& blocks);

void write_state(const std::filesystem::path& file, std::string_view identity,
                 const StateBlocks& blocks);
// Fills the blocks, or fails if the file is not what `write_state` made of such blocks.
void read_state(const std::filesystem::path& file, std::string_view identity,
                const StateBlocks& blocks);

}  // namespace kogia
