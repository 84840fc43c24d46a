#include "cli/job.h"

#include <utility>

#include "base/fail.h"
#include "base/fs/output.h"
#include "cli/progress_line.h"
#include "cli/terminal.h"

namespace kogia::cli {

namespace fs = std::filesystem;

namespace {

std::optional<Tokenizer> find_tokenizer(std::string_view model) {
  const fs::path path = fetch(model, Files::tokenizer);
  if (!has_tokenizer(path)) return std::nullopt;
  return Tokenizer(path);
}

}  // namespace

void check_model(const fs::path& path) { summarize(path); }

fs::path fetch(std::string_view model, Files needed, const ModelCheck& check) {
  return with_progress(
      [&](const auto& progress) { return locate(model, needed, progress, check); });
}

ModelSummary summarize_config(const fs::path& path) {
  const fs::path config = path / "config.json";
  return summarize(fs::exists(config) ? config : path);
}

fs::path fetch_config(std::string_view model) {
  fs::path path = fetch(model, Files::config);
  if (!fs::is_directory(path) && !is_gguf(path)) {
    fail(
        "{} is a file: give the folder that holds config.json and the safetensors weights, or a "
        "GGUF file",
        model);
  }
  return path;
}

Job prepare_job(const RunArguments& arguments) {
  Job job;
  job.folder = fetch_config(arguments.model);
  job.summary = summarize_config(job.folder);

  Input& input = job.input;
  input = read_input(arguments.input);
  if (input.text ? input.text->empty() : input.ids.empty()) fail("{} is empty", input.origin);
  if (input.text) {
    job.tokenizer = find_tokenizer(arguments.model);
    if (!job.tokenizer) {
      fail("{} has no {}, so it cannot read text: give token ids with --tokens", arguments.model,
           fs::is_directory(job.folder) ? "tokenizer.json" : "tokenizer");
    }
    input.ids = job.tokenizer->encode_prompt(*input.text);
  }
  check_ids(input, job.summary.vocabulary);
  if (std::ssize(input.ids) > job.summary.context) {
    fail("{} has {} tokens, more than the model's context of {}: shorten it", input.origin,
         input.ids.size(), job.summary.context);
  }
  return job;
}

std::optional<Tokenizer> tokenizer_for_output(const Job& job, std::string_view model) {
  if (job.tokenizer) return job.tokenizer;
  try {
    return find_tokenizer(model);
  } catch (const Error& error) {
    say(fmt::format("going on with ids alone: {}", error.what()));
    return std::nullopt;
  }
}

bool check_page(const fs::path& out, bool json, const std::vector<fs::path>& inputs) {
  const bool is_all_output = NamedOutput(out, html_file, inputs).is_standard_output();
  if (is_all_output && json) fail("--json needs standard output: give --html another name");
  return is_all_output;
}

GenerateOptions read_defaults(const fs::path& path, const Tokenizer* tokenizer, bool sample) {
  GenerateOptions options = generation_defaults(path, tokenizer, sample);
  for (const std::string& notice : std::exchange(options.notices, {})) say(notice);
  return options;
}

void apply_sampling(const SamplingArguments& arguments, GenerateOptions& options) {
  SamplingOptions& sampling = options.sampling;
  sampling.temperature = arguments.temperature.value_or(sampling.temperature);
  sampling.top_k = arguments.top_k.value_or(sampling.top_k);
  sampling.top_p = arguments.top_p.value_or(sampling.top_p);
  sampling.min_p = arguments.min_p.value_or(sampling.min_p);
  sampling.repetition_penalty = arguments.repetition_penalty.value_or(sampling.repetition_penalty);
  if (arguments.repetition_window) sampling.repetition_window = arguments.repetition_window;
  if (arguments.max_tokens) {
    options.max_tokens = *arguments.max_tokens;
    options.max_length = GenerateOptions::unlimited;
  }
  if (!arguments.stop_strings.empty()) options.stop_strings = arguments.stop_strings;
}

std::string_view finish_name(std::optional<Finish> finish) {
  if (!finish) return "interrupted";
  switch (*finish) {
    case Finish::end_of_text:
      return "end_of_text";
    case Finish::stop_string:
      return "stop_string";
    case Finish::length:
      return "length";
    case Finish::context_full:
      break;
  }
  return "context_full";
}

fs::path chat_template_for(const RunArguments& arguments, const fs::path& given) {
  const fs::path of_adapter = arguments.engine.adapter / "chat_template.jinja";
  return given.empty() && !arguments.engine.adapter.empty() && fs::exists(of_adapter) ? of_adapter
                                                                                      : given;
}

void say_device(const DeviceChoice& choice) {
  if (!choice.reason.empty() && (choice.found_gpu || is_terminal(stderr))) say(choice.reason);
}

Model load_model(const RunArguments& arguments, Size longest) {
  const fs::path folder = fetch(arguments.model, Files::all);
  ModelOptions options = arguments.engine;
  options.longest_sequence = longest;
  Model model =
      with_progress([&](const auto& progress) { return Model(folder, options, progress); });
  say_device(model.device_choice());
  return model;
}

Model load_second_model(RunArguments arguments) {
  arguments.engine.device = "cpu";
  arguments.engine.gpu_memory = 0;
  arguments.engine.cluster = nullptr;
  return load_model(arguments);
}

void run_model_worker(const RunArguments& arguments) {
  Model(locate(arguments.model, Files::all, ignore_progress, check_model), arguments.engine)
      .follow();
}

}  // namespace kogia::cli
