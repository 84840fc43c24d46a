#pragma once

// training-state/state.bin: a line that names the format, blocks of memory, and their SHA-256.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kogia {

using StateBlocks = std::vector<std::span<std::byte>>;

// `identity` is hashed but not stored, so one run's state cannot pass for another's.
std::string state_digest(std::string_view identity, const StateBlocks& blocks);

void write_state(const std::filesystem::path& file, std::string_view identity,
                 const StateBlocks& blocks);
// Fills the blocks, or fails if the file is not what `write_state` made of such blocks.
void read_state(const std::filesystem::path& file, std::string_view identity,
                const StateBlocks& blocks);

}  // namespace kogia
