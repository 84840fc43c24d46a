#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kogia/precision.h"
#include "kogia/progress.h"

namespace kogia {

struct ModelOptions {
  int threads = 0;  // 0 for every physical core that the process may use
  Precision precision = Precision::fast;
  std::int64_t chunk = 0;  // most tokens in one forward call; 0 suits it to the model
  std::string device = "cpu";
};

class Engine;
class SequenceCache;
struct Divergence;

// A loaded checkpoint. Use it, and its sequences, from one thread at a time.
class Model {
 public:
  // `path` is a folder with config.json and safetensors files, or a GGUF file, or a folder with
  // one GGUF model; `locate` gives one for a hub name.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {},
                 const ProgressCallback& progress = ignore_progress);

  [[nodiscard]] std::int64_t vocabulary() const;
  [[nodiscard]] std::int64_t context() const;  // most tokens in a sequence
  [[nodiscard]] std::int64_t layers() const;

  // The natural log-probability of each token after the first.
  std::vector<float> score(std::span<const std::int32_t> ids,
                           const ProgressCallback& progress = ignore_progress);

  // Each token's vector after `layer` layers: 0 is the embedding table, and layers() is what the
  // head reads, after the final norm. In between, mHC's streams are averaged.
  std::vector<std::vector<float>> embed(std::span<const std::int32_t> ids, std::int64_t layer,
                                        const ProgressCallback& progress = ignore_progress);

 private:
  friend class Sequence;
  friend Divergence measure_divergence(Model& model, Model& reference,
                                       std::span<const std::int32_t> ids,
                                       const ProgressCallback& progress);
  std::shared_ptr<Engine> engine_;
};

// The tokens that a model has read so far, as its cache.
class Sequence {
 public:
  explicit Sequence(const Model& model);
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(Sequence&& other) noexcept;
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence();

  [[nodiscard]] std::int64_t length() const;

  // Reads `ids` and returns the logits of the next token, all finite and valid until the next
  // call. After an exception the sequence holds the whole chunks read before it: see length().
  std::span<const float> append(std::span<const std::int32_t> ids,
                                const ProgressCallback& progress = ignore_progress);

 private:
  std::shared_ptr<Engine> engine_;
  std::unique_ptr<SequenceCache> cache_;
  std::vector<float> logits_;
};

}  // namespace kogia
