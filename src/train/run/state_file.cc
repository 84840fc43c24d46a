#include "train/run/state_file.h"

#include <algorithm>

#include "base/digest.h"
#include "base/fail.h"
#include "base/fs/mapping.h"
#include "base/fs/open_file.h"

namespace kogia {
namespace {

constexpr std::string_view format_line = "kogia training state, format 1\n";
constexpr std::size_t digest_characters = 64;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Digest digest_from(std::string_view identity) {
  Digest digest = Digest::sha256();
  digest.add(identity);
  return digest;
}

}  // namespace

StateBlock local_block(std::span<std::byte> memory) {
  return {std::ssize(memory), [memory] { return memory; },
          [memory](std::span<const std::byte> bytes) { std::ranges::copy(bytes, memory.begin()); }};
}

std::string state_digest(std::string_view identity, const StateBlocks& blocks) {
  Digest digest = digest_from(identity);
  for (const StateBlock& block : blocks) digest.add(as_text(block.get()));
  return digest.finish();
}

void write_state(const std::filesystem::path& file, std::string_view identity,
                 const StateBlocks& blocks) {
  const OpenFile out(file);
  Size offset = 0;
  const auto append = [&](std::string_view bytes) {
    out.write(offset, bytes);
    offset += std::ssize(bytes);
  };
  append(format_line);
  Digest digest = digest_from(identity);
  for (const StateBlock& block : blocks) {
    const std::string_view bytes = as_text(block.get());
    append(bytes);
    digest.add(bytes);
  }
  append(digest.finish());
}

void read_state(const std::filesystem::path& file, std::string_view identity,
                const StateBlocks& blocks) {
  const auto damaged = [&](std::string_view sign) {
    fail("{} is damaged ({}): restore it, or remove it to train the run again from step 0",
         file.string(), sign);
  };
  std::size_t size = format_line.size() + digest_characters;
  for (const StateBlock& block : blocks) size += block.bytes;
  if (const auto found = std::filesystem::file_size(file); found != size) {
    damaged(fmt::format("it has {} bytes, not {}", found, size));
  }
  const MappedFile mapping(file);
  std::string_view rest = as_text(mapping.bytes());
  if (!rest.starts_with(format_line)) damaged("its first line names no known format");
  rest.remove_prefix(format_line.size());
  Digest digest = digest_from(identity);
  for (const StateBlock& block : blocks) {
    const std::string_view bytes = rest.substr(0, block.bytes);
    block.set(std::as_bytes(std::span(bytes)));
    digest.add(bytes);
    rest.remove_prefix(bytes.size());
  }
  if (rest != digest.finish()) damaged("its checksum does not match");
}

}  // namespace kogia
