// The flags of the commands that neither run a model nor train one.

#include "base/ascii.h"
#include "cli/flags/arguments.h"
#include "cli/flags/command_flags.h"
#include "cli/flags/common_flags.h"
#include "cli/text.h"
#include "kogia/plan.h"

namespace kogia::cli {
namespace {

Quantization parse_quantization(const std::string& text) {
  const std::string name = lower_ascii(text);
  if (name == "q8_0") return Quantization::q8_0;
  if (name == "q6_k") return Quantization::q6_k;
  if (name == "q4_k") return Quantization::q4_k;
  if (name == "mxfp4") return Quantization::mxfp4;
  if (name == "q4_k_m") return Quantization::q4_k_m;
  if (name == "q5_k_m") return Quantization::q5_k_m;
  throw UsageError("--quantize takes Q4_K_M, Q5_K_M, Q8_0, Q6_K, Q4_K or MXFP4, not " +
                   quote(text));
}

}  // namespace

void declare_tokenize(Flags& flags, TokenizeArguments& arguments) {
  add_model(flags, arguments, "A checkpoint folder, a GGUF file, a hub name or a tokenizer.json");
  add_input(flags, arguments.input);
}

void declare_plan(Flags& flags, PlanArguments& arguments) {
  flags
      .value("MODEL", "", "Checkpoint folders, GGUF files, hub names, config.json files or recipes",
             onto(arguments.models))
      .with_many_values()
      .required();
  flags.number<Size>("--context", arguments.context, {1, most_tokens},
                     "Tokens; by default the most that a model takes");
  const Flag ranks = flags.number<int>("--ranks", arguments.ranks, {1, most_planned_ranks},
                                       "Also show each rank's memory, and their traffic");
  add_parallel(flags, arguments.parallel).needs(ranks);
  const Flag gpu =
      flags
          .gigabytes("--gpu-memory", arguments.gpu_memory,
                     "Also show what a GPU with that much free would hold, and its speed")
          .excludes(ranks);
  constexpr Range<double> rates{0.001, 1e6};
  flags
      .number("--gpu-bandwidth", arguments.gpu_bandwidth, rates,
              "Its memory's GB/s; 1000 by default")
      .needs(gpu);
  flags
      .number("--gpu-tflops", arguments.gpu_tflops, rates, "Its TFLOP/s in float16; 165 by default")
      .needs(gpu);
  flags.number("--gpu-link", arguments.gpu_link, rates, "The GB/s of copies to it; 25 by default")
      .needs(gpu);
  flags.value("--html", "OUT", "Also write a page with charts over the context",
              into(arguments.html));
  add_precision(flags, "--precision", arguments.precision,
                "fast by default; exact has a float32 cache");
  add_threads(flags, arguments.threads);
  add_json(flags, arguments.json);
}

void declare_cache(Flags& flags, CacheArguments& arguments) {
  flags.value("ACTION", "", "list or clear", [&](const std::string& text) {
    if (text != "list" && text != "clear")
      throw UsageError("cache takes list or clear, not " + quote(text));
    arguments.clear = text == "clear";
  });
  add_cache_folder(flags, arguments.folder);
  add_json(flags, arguments.json);
}

void declare_convert(Flags& flags, ConvertArguments& arguments) {
  add_model(flags, arguments);
  flags.value("OUT", "", "A new NAME.gguf, or a new folder for safetensors", into(arguments.out))
      .required();
  flags.value(
      "--quantize", "TYPE",
      "The mix Q4_K_M or Q5_K_M; or Q8_0, Q6_K, Q4_K or MXFP4 for the experts",
      [&](const std::string& text) { arguments.options.quantize = parse_quantization(text); });
  add_adapter(flags, arguments.options.adapter, "A LoRA adapter to merge into the weights");
  add_threads(flags, arguments.options.threads);
  flags.footer("Without --quantize and --adapter, every weight keeps its value.");
}

void declare_pull(Flags& flags, ModelArguments& arguments) {
  add_model(flags, arguments, "A hub name, owner/name[:QUANT][@revision]", "NAME");
}

}  // namespace kogia::cli
