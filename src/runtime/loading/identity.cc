#include "runtime/loading/identity.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/fs/files.h"
#include "base/json.h"
#include "cache/file_hashes.h"
#include "io/config/quantization_config.h"
#include "io/gguf/gguf_paths.h"
#include "io/safetensors/safetensors.h"

namespace kogia {
namespace {

// Goes up with every change to the order or the rounding of a sum that reaches the cache.
constexpr int numerics_version = 3;

// It may come from the tokenizer, which is no part of the weights' files.
void add_token_map(Digest& digest, const ModelConfig& config) {
  const std::span bytes = std::as_bytes(std::span(config.engram.token_map));
  if (!bytes.empty()) digest.add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

std::string model_identity(const std::filesystem::path& path, const Transformer& model,
                           const CpuBackend& cpu, const CudaBackend* gpu) {
  Digest digest = Digest::sha256();
  digest.add(fmt::format("{} cpu {} {}\n", numerics_version, cpu.kernels.numerics,
                         precision_name(cpu.precision())));
  if (gpu != nullptr) {
    const cuda::DeviceFacts& facts = gpu->device().facts();
    digest.add(fmt::format("cuda {} {}\n", facts.name, facts.numerics));
  }
  for (const CacheStream& stream : model.registry().cache_streams) {
    digest.add(fmt::format("{} {} {} {} {} {}\n", stream.width, stream.stride, stream.block,
                           stream.keep, format_name(stream.format), stream.int8_width));
  }
  for (const char* name : {"config.json", modelopt_config_file, shard_index_file}) {
    if (std::error_code ignored; !find_gguf(path) && std::filesystem::exists(path / name, ignored))
      digest.add(name + read_file(path / name, Size{1} << 30));
  }
  add_token_map(digest, model.config());
  return digest.finish();
}

std::string stage_identity(const std::string& identity, int stages, Interval layers) {
  Digest digest = Digest::sha256();
  digest.add(fmt::format("{} in {} stages", identity, stages));
  return fmt::format("{}{:08x}", digest.finish().substr(0, DiskStore::family_digits), layers.begin);
}

std::string model_fingerprint(const std::filesystem::path& path, const HeldWeights& weights,
                              const ModelConfig& config) {
  Digest digest = Digest::sha256();
  digest.add(std::to_string(numerics_version));
  add_token_map(digest, config);
  if (!find_gguf(path))
    digest.add(read_json(weights.files().empty() ? path : path / "config.json").dump());
  for (const auto& file : weights.files()) {
    const std::span<const std::byte> all = file->bytes();
    digest.add(std::to_string(all.size()));
    add_samples(digest, *file);
    const auto end = weights.landmarks().lower_bound(all.data() + all.size());
    for (auto start = weights.landmarks().lower_bound(all.data()); start != end; ++start) {
      const Size offset = *start - all.data();
      std::string bytes(std::min<Size>(1024, std::ssize(all) - offset), 0);
      file->read(offset, std::ssize(bytes), reinterpret_cast<std::byte*>(bytes.data()));
      digest.add(bytes);
    }
  }
  return digest.finish();
}

}  // namespace kogia
