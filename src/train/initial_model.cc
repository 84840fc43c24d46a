#include "train/initial_model.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "io/gguf/gguf_paths.h"
#include "io/open_model.h"
#include "kogia/convert.h"
#include "train/run/run_folder.h"

namespace kogia {

namespace fs = std::filesystem;

InitialModel::InitialModel(const fs::path& model, int threads, const TrainCallbacks& callbacks)
    : folder_(model) {
  if (find_gguf(model)) {
    converted_ = std::make_unique<Staging>(fs::temp_directory_path());
    folder_ = converted_->folder() / "model";
    ConvertOptions options;
    options.threads = threads;
    const Conversion done = convert(model, folder_, options, callbacks.progress);
    for (const std::string& note : done.notes) callbacks.notice(note);
  }
  if (!fs::exists(folder_ / run_file::config)) {
    fail("{} has no config.json: start from a checkpoint folder or a GGUF model", model.string());
  }
}

std::string InitialModel::config() const {
  const bool tied = open_model(folder_).config.tied_head;
  Json config = read_json(folder_ / run_file::config);
  (config.contains("text_config") ? config["text_config"] : config)["tie_word_embeddings"] = tied;
  return config.dump();
}

}  // namespace kogia
