#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kogia/cluster.h"
#include "kogia/precision.h"
#include "kogia/progress.h"

namespace kogia {

struct ModelOptions {
  int threads = 0;  // 0 for every physical core that the process may use
  Precision precision = Precision::fast;
  std::int64_t chunk = 0;  // most tokens in one forward call; 0 suits it to the model
  // Or "cuda", or "auto" for a GPU if it passes a self-check and suits the model and these options.
  std::string device = "cpu";
  static constexpr std::int64_t shortest_stored = 1024;  // tokens, for the disk cache to keep
  // Where prompts and replies are kept for later processes; empty for nowhere.
  std::filesystem::path cache_folder{};
  std::int64_t cache_limit = 0;  // bytes; 0 for a tenth of the disk, and 32 GB at most
  // A multiple of 128: the most tokens that an edit near the end makes a sequence read again.
  // V4.1 takes four times this.
  std::int64_t snapshot_interval = 4096;
  // Most tokens that generation guesses ahead, and checks in one pass. It changes only the speed.
  // With 0 there is no guessing, and the checkpoint's MTP or DSpark is not loaded.
  std::int64_t draft = 7;
  // Every rank loads the model with the same options. Rank 0 uses it, and the others follow().
  Cluster* cluster = nullptr;
  Parallel parallel = Parallel::pipeline;
  std::int64_t gpu_memory = 0;  // most bytes to use of it; 0 for all that are free
  // Told that the model runs without its drafter, since the files hold one that does not load.
  std::function<void(std::string_view)> notice{};
  // Tokens, if known. Device "auto" takes a GPU only if that has room for their cache.
  std::int64_t longest_sequence = 0;
  std::filesystem::path adapter{};  // a folder with a LoRA adapter, as PEFT saves it
};

// What device "auto" has chosen.
struct DeviceChoice {
  bool found_gpu = false;
  bool uses_gpu = false;
  std::string reason;  // a line for people, which names the device; empty without "auto"
};

class Engine;
class History;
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
  [[nodiscard]] const DeviceChoice& device_choice() const;

  // The natural log-probability of each token after the first.
  std::vector<float> score(std::span<const std::int32_t> ids,
                           const ProgressCallback& progress = ignore_progress);

  // The logits that follow each of the `last` tokens, or of all: [tokens, vocabulary].
  std::vector<float> logits(std::span<const std::int32_t> ids,
                            std::optional<std::int64_t> last = {},
                            const ProgressCallback& progress = ignore_progress);

  // Each token's vector after `layer` layers: 0 is the embedding table, and layers() is what the
  // head reads, after the final norm. In between, mHC's streams are averaged.
  std::vector<std::vector<float>> embed(std::span<const std::int32_t> ids, std::int64_t layer,
                                        const ProgressCallback& progress = ignore_progress);

  // For a rank other than 0: does its share of rank 0's work, until that is done with the model.
  void follow();

  // Why the disk cache could not store something; empty if all went well. Nothing else is lost.
  [[nodiscard]] std::string cache_problem() const;

 private:
  explicit Model(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}

  friend Model model_of(std::shared_ptr<Engine> engine);
  friend class Scheduler;
  friend class Sequence;
  friend Divergence measure_divergence(Model& model, Model& reference,
                                       std::span<const std::int32_t> ids,
                                       const ProgressCallback& progress);
  std::shared_ptr<Engine> engine_;
};

// The tokens that a model has read so far, as its cache. A copy is a fork, and shares the memory of
// their common past. On the CPU, its logits have the same bits however it came by its tokens.
class Sequence {
 public:
  explicit Sequence(const Model& model);
  Sequence(const Sequence& other);
  Sequence& operator=(const Sequence& other);
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  [[nodiscard]] std::int64_t length() const;
  [[nodiscard]] std::int64_t cache_bytes() const;

  // Reads `ids` and returns the logits of the next token, all finite and valid until the next
  // call. After an exception the sequence holds the whole chunks read before it: see length().
  std::span<const float> append(std::span<const std::int32_t> ids,
                                const ProgressCallback& progress = ignore_progress);

  // Keeps the first `tokens`. A model with windows reads some of them again at the next append.
  void rewind(std::int64_t tokens);

  // Becomes the longest start of `prompt` that needs no computing, from its own past or from the
  // disk cache, and returns its length. That is short of the last token, so append the rest. What
  // follows a long prompt is stored as it is read.
  std::int64_t resume(std::span<const std::int32_t> prompt,
                      const ProgressCallback& progress = ignore_progress);
  // A prompt or a reply ends here, so the disk cache keeps a way back to near this place.
  void mark_end();

 private:
  friend History& history_of(Sequence& sequence);
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kogia
