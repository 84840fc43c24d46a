#pragma once

#include <filesystem>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/input.h"
#include "kogia/generate.h"
#include "kogia/hub.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"

namespace kogia::cli {

// Refuses a model that kogia cannot run, from its config and its files' headers.
void check_model(const std::filesystem::path& path);

// `locate`, with progress.
std::filesystem::path fetch(std::string_view model, Files needed,
                            const ModelCheck& check = check_model);

// The folder that holds a model's configuration, or its GGUF file.
std::filesystem::path fetch_config(std::string_view model);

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

// Refuses --html's place before the work. True if the page takes standard output, and so is all
// that may be printed.
bool check_page(const std::filesystem::path& out, bool json,
                const std::vector<std::filesystem::path>& inputs);

// `generation_defaults`, whose notices it prints.
GenerateOptions read_defaults(const std::filesystem::path& path, const Tokenizer* tokenizer,
                              bool sample);

// The one that is `given`, or else the adapter's own. Empty for the model's format.
std::filesystem::path chat_template_for(const RunArguments& arguments,
                                        const std::filesystem::path& given);

// Replaces the checkpoint's settings with the flags that were given, other than the seed.
void apply_sampling(const SamplingArguments& arguments, GenerateOptions& options);
// As in JSON output. None stands for Ctrl-C.
std::string_view finish_name(std::optional<Finish> finish);

// Tells which device `auto` has chosen. Of a machine without a GPU, only a terminal hears.
void say_device(const DeviceChoice& choice);

// For sequences of up to `longest` tokens; 0 if that is not known.
Model load_model(const RunArguments& arguments, Size longest = 0);
// On this rank's CPU alone, since the first has taken the device and the other ranks.
Model load_second_model(RunArguments arguments);

}  // namespace kogia::cli
