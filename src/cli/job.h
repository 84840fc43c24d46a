#pragma once

#include <filesystem>
#include <optional>

#include "cli/commands.h"
#include "cli/input.h"
#include "kogia/hub.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"

namespace kogia::cli {

// `locate`, with progress.
std::filesystem::path fetch(std::string_view model, Files needed);

// The configuration alone, from a config.json or a folder whose weights may be yet to come. A GGUF
// model is described whole.
ModelSummary summarize_config(const std::filesystem::path& path);

// An input that fits a model. Making one touches no weights, so a mistake costs no long download.
struct Job {
  std::filesystem::path folder;  // holds the configuration, or is a GGUF file
  ModelSummary summary;
  Input input;                         // its ids are set, for text too
  std::optional<Tokenizer> tokenizer;  // set for text
};

Job prepare_job(const RunArguments& arguments);

// The job's tokenizer, or for an input of ids the checkpoint's, if it has one that works.
std::optional<Tokenizer> tokenizer_for_output(const Job& job, std::string_view model);

Model load_model(const RunArguments& arguments);

}  // namespace kogia::cli
