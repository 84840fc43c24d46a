#include "kogia/model.h"

#include "base/fail.h"
#include "io/gguf/gguf_paths.h"
#include "runtime/distributed/worker.h"
#include "runtime/prefill.h"

namespace kogia {

Model::Model(const std::filesystem::path& path, const ModelOptions& options,
             const ProgressCallback& progress) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored) && !find_gguf(path)) {
    fail(
        "{} is not a folder: a model is a folder with config.json and safetensors files, or a GGUF "
        "file",
        path.string());
  }
  engine_ = std::make_shared<Engine>(path, options, default_kernels(), progress);
}

std::int64_t Model::vocabulary() const { return engine_->config().vocabulary; }
std::int64_t Model::context() const { return engine_->config().context; }
std::int64_t Model::layers() const { return engine_->layers(); }

std::vector<float> Model::score(std::span<const std::int32_t> ids,
                                const ProgressCallback& progress) {
  return kogia::score(*engine_, ids, progress);
}

std::vector<float> Model::logits(std::span<const std::int32_t> ids,
                                 std::optional<std::int64_t> last,
                                 const ProgressCallback& progress) {
  if (last && *last < 1) fail("give the logits of at least one token, not {}", *last);
  const Size count = std::ssize(ids);
  return last_logits(*engine_, ids, std::min(last.value_or(count), count), progress);
}

std::vector<std::vector<float>> Model::embed(std::span<const std::int32_t> ids, std::int64_t layer,
                                             const ProgressCallback& progress) {
  return kogia::embed(*engine_, ids, layer, progress);
}

void Model::follow() { run_worker(*engine_); }

std::string Model::cache_problem() const { return kogia::cache_problem(*engine_); }

}  // namespace kogia
