// The flags of the commands that train.

#include <limits>

#include "cli/flags/command_flags.h"
#include "cli/flags/common_flags.h"

namespace kogia::cli {
namespace {

template <class Options>
void add_training_device(Flags& flags, Options& options) {
  flags.choice("--device", {"cpu", "cuda"}, "cpu by default",
               [&](std::size_t index) { options.device = index == 0 ? "cpu" : "cuda"; });
  flags.gigabytes("--gpu-memory", options.gpu_memory, "Most to use; all that is free by default");
  flags.choice("--precision", {"fast", "exact"},
               "fast, the default, is BF16 on a GPU, and integers for frozen weights on the CPU",
               [&](std::size_t index) { options.precision = static_cast<Precision>(index); });
  add_threads(flags, options.threads);
}

void add_training(Flags& flags, TrainArguments& arguments) {
  TrainOptions& options = arguments.options;
  flags.value("--data", "PATH", "Files of text or of rows, or folders of them", onto(options.data))
      .with_many_values();
  flags
      .value("--valid", "PATH", "Data to measure on; otherwise a part of --data",
             onto(options.valid))
      .repeatable();
  flags.value("--out", "DIR", "The run's folder, which is also its checkpoint", into(options.out))
      .required();
  add_columns(flags, options.columns);
  flags.number<Size>("--steps", options.steps, {1, most_tokens}, "Replaces the recipe's")
      .excludes(flags.number<double>("--epochs", options.epochs, {1e-6, 1e6},
                                     "Passes over the data, in place of --steps"));
  flags.number<std::uint64_t>("--seed", options.seed,
                              {0, std::numeric_limits<std::uint64_t>::max()},
                              "Of the first weights and the data's order; 0 by default");
  flags
      .value("--set", "SECTION.KEY=VALUE", "Changes the recipe; may be repeated",
             onto(options.overrides))
      .repeatable();
  flags.number<Size>("--save-every", options.save_every, {1, most_tokens},
                     "Steps between saves; otherwise every three minutes");
  flags.choice("--dtype", {"f32", "bf16"}, "Of model.safetensors; f32 by default",
               [&](std::size_t index) { options.dtype = static_cast<TrainOptions::Dtype>(index); });
  flags.toggle("--resume", options.resume, "Go on with the run in DIR, or start it")
      .excludes(flags.toggle("--overwrite", options.overwrite, "Replace the run in DIR"));
  add_training_device(flags, options);
  add_json(flags, arguments.json);
  flags.footer("With --resume, flags that are not given come from the run.");
}

}  // namespace

void declare_train(Flags& flags, TrainArguments& arguments) {
  TrainOptions& options = arguments.options;
  flags.value("RECIPE", "",
              "A TOML file, or mha, mqa, gqa, mla, v3, v32, v4 or v41; --init needs none",
              into(options.recipe));
  add_training(flags, arguments);
  flags.value("--init", "MODEL", "Start from this model, with its tokenizer", into(options.init));
  flags.value("--tokenizer", "MODEL_OR_JSON", "Use this tokenizer, and train none",
              into(options.tokenizer));
}

void declare_finetune(Flags& flags, TrainArguments& arguments) {
  TrainOptions& options = arguments.options;
  flags.value("MODEL", "", "A checkpoint folder, a GGUF file, or a hub name", into(options.init));
  flags.choice("--method", {"sft", "dpo", "grpo", "distill"}, "sft by default",
               [&](std::size_t index) { options.method = static_cast<Method>(index + 1); });
  flags.number<Size>("--lora", options.lora_rank, {1, 4096},
                     "Train an adapter of this rank, on frozen weights");
  add_adapter(flags, options.adapter, "Go on training this LoRA adapter");
  add_training(flags, arguments);
  flags.value("--chat-template", "FILE", "A Jinja template, or `plain`, in place of the model's",
              into(options.chat_template));
  flags.value("--teacher", "MODEL", "For distill", into(options.teacher));
  flags
      .value("--reward", "NAME",
             "For grpo: answer (the default), exact, number, format or pattern=REGEX",
             onto(options.rewards))
      .repeatable();
  flags.value("--reward-command", "COMMAND",
              "For grpo: reads answers as JSON lines, and prints a number for each",
              into(arguments.reward_command));
}

void declare_compare(Flags& flags, CompareArguments& arguments) {
  CompareOptions& options = arguments.options;
  flags
      .value("RECIPE", "", "Each may carry overrides, as in gqa,model.positions=none",
             onto(options.recipes))
      .with_many_values()
      .required();
  flags.value("--data", "PATH", "Files of text or of rows, or folders of them", onto(options.data))
      .with_many_values()
      .required();
  flags.value("--valid", "PATH", "Text to measure on", onto(options.valid)).repeatable().required();
  flags.value("--out", "DIR", "The folder for the runs and the results", into(options.out))
      .required();
  flags.number<Size>("--seeds", options.seeds, {1, 1000}, "Runs of each recipe");
  flags.number<Size>("--steps", options.steps, {1, most_tokens},
                     "Of every run; otherwise the first recipe's");
  flags
      .value("--set", "SECTION.KEY=VALUE", "Changes every recipe; may be repeated",
             onto(options.overrides))
      .repeatable();
  flags.choice("--match", options.match, {"total", "active", "none"},
               "The parameters to keep equal to the first recipe's; total by default");
  flags.toggle("--resume", options.resume, "Go on with the comparison in DIR, or start it");
  add_training_device(flags, options);
  add_json(flags, arguments.json);
}

}  // namespace kogia::cli
