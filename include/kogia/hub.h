#pragma once

// Models by name from the Hugging Face hub. The cache and the environment variables are those of
// the huggingface_hub library, so each finds what the other has downloaded.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "kogia/progress.h"

namespace kogia {

// The part of a checkpoint that a caller needs. Of a GGUF model, `tokenizer` is the first part's
// header, `config` is every part's header, and only `all` has weights.
enum class Files : std::uint8_t {
  config,     // config.json and generation_config.json
  tokenizer,  // tokenizer.json, with the settings and chat template that go with it
  all,        // both, and the safetensors weights
};

// Throws to refuse a model before its weights are downloaded. It is given paths that `summarize`
// takes: that of config.json if there is one, and then that of the model with only its headers.
using ModelCheck = std::function<void(const std::filesystem::path&)>;

// A path that exists is returned as it is, except that a GGUF model whose config is needed is given
// by its first part. A hub name, `owner/name[@revision]`, gives its snapshot folder, and
// `owner/name:QUANT` a GGUF model in it: without any network when the cache holds all that is
// needed, and otherwise after downloading what it lacks. Progress is in bytes, over the whole
// download; its total is 0 until the sizes are known. A wait that the hub asks for is in seconds.
std::filesystem::path locate(std::string_view model, Files needed = Files::all,
                             const ProgressCallback& progress = ignore_progress,
                             const ModelCheck& check = {});

// Asks the hub for the revision's current commit and completes what `locate` gives for it.
std::filesystem::path pull(std::string_view name,
                           const ProgressCallback& progress = ignore_progress,
                           const ModelCheck& check = {});

}  // namespace kogia
