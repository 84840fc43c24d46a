#include "engine/identity.h"

#include <fmt/core.h>

#include "base/digest.h"
#include "base/files.h"
#include "base/private_files.h"

namespace kogia {
namespace {

// Goes up with every change to the order or the rounding of a sum that reaches the cache.
constexpr int numerics_version = 2;

// Any write moves a file's change time, which no program can set back. The bytes are for file
// systems whose clocks are coarse: a small file's all, and a large one's samples.
void add_file(Digest& digest, const MappedFile& file) {
  constexpr Size small_file = 16 << 20;
  constexpr Size samples = 16;
  const FileFacts stored = file_facts(file.descriptor());
  digest.add(
      fmt::format("{} {} {} {}\n", stored.size, stored.modified, stored.changed, stored.inode));
  const Size size = std::ssize(file.bytes());
  const Size count = size <= small_file ? 1 : samples;
  std::string bytes(size <= small_file ? size : 4096, 0);
  for (Size i = 0; i < count; ++i) {
    file.read(size / count * i, std::ssize(bytes), reinterpret_cast<std::byte*>(bytes.data()));
    digest.add(bytes);
  }
}

}  // namespace

std::string model_identity(const std::filesystem::path& path, const WeightSource& weights,
                           const Transformer& model, const Device& device) {
  Digest digest = Digest::sha256();
  digest.add(fmt::format("{} cpu {} {}\n", numerics_version, device.kernels.name,
                         device.precision == Precision::fast ? "fast" : "exact"));
  for (const Stream& stream : model.inventory().streams) {
    digest.add(fmt::format("{} {} {} {} {} {}\n", stream.width, stream.stride, stream.block,
                           stream.keep, format_name(stream.format), stream.int8_width));
  }
  for (const auto& file : weights.files()) add_file(digest, *file);
  if (std::error_code ignored; std::filesystem::exists(path / "config.json", ignored)) {
    digest.add(read_file(path / "config.json", Size{1} << 30));
  }
  return digest.finish();
}

}  // namespace kogia
