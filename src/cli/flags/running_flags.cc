// The flags of the commands that run a model.

#include <limits>
#include <sstream>

#include "cli/flags/arguments.h"
#include "cli/flags/command_flags.h"
#include "cli/flags/common_flags.h"
#include "cli/text.h"
#include "cli/think_level.h"

namespace kogia::cli {
namespace {

// For one process, on the CPU.
void add_computing(Flags& flags, ModelOptions& engine) {
  add_threads(flags, engine.threads);
  add_precision(flags, "--precision", engine.precision,
                "fast by default; exact computes in float32, for checking");
  flags.number<Size>("--chunk", engine.chunk, {0, 1 << 20},
                     "Tokens per forward call; 0 suits it to the model");
  add_adapter(flags, engine.adapter, "A LoRA adapter to apply, as finetune or PEFT saves it");
}

void add_engine(Flags& flags, ModelOptions& engine) {
  add_computing(flags, engine);
  const std::vector<std::string> devices = {"auto", "cpu", "cuda"};
  engine.device = devices[0];
  flags.choice("--device", devices, "auto, the default, takes a GPU if one suits",
               [&engine, devices](std::size_t index) { engine.device = devices[index]; });
  flags.gigabytes("--gpu-memory", engine.gpu_memory, "Most to use; all that is free by default");
  add_parallel(flags, engine.parallel);
}

void add_run(Flags& flags, RunArguments& arguments) {
  add_model(flags, arguments);
  add_input(flags, arguments.input);
  add_engine(flags, arguments.engine);
  arguments.engine.draft = 0;  // until add_draft
}

void add_draft(Flags& flags, ModelOptions& engine) {
  engine.draft = ModelOptions().draft;
  flags.number<Size>("--draft", engine.draft, {0, 64},
                     "Most tokens to guess ahead, while that pays; 0 for none");
}

void add_disk_cache(Flags& flags, ModelOptions& engine) {
  const Flag folder = add_cache_folder(flags, engine.cache_folder);
  flags
      .toggle("--no-cache", "Neither read nor store long prompts on disk",
              [&] { engine.cache_folder.clear(); })
      .excludes(folder);
  flags.gigabytes("--cache-limit", engine.cache_limit,
                  "A tenth of the disk by default, and 32 at most");
}

void add_sampling(Flags& flags, SamplingArguments& arguments, const std::string& length_help) {
  flags.number<Size>("-n,--max-tokens", arguments.max_tokens, {0, most_tokens}, length_help);
  flags.number<double>("--temperature", arguments.temperature, {0, 1e6},
                       "0 takes the likeliest token");
  flags.number<Size>("--top-k", arguments.top_k, {0, most_tokens},
                     "Draw from the N likeliest tokens; 0 for all");
  flags.number<double>("--top-p", arguments.top_p, {0, 1},
                       "Draw from the fewest tokens that hold this much probability");
  flags.number<double>("--min-p", arguments.min_p, {0, 1},
                       "Drop tokens less likely than this share of the likeliest");
  flags.number<double>("--repetition-penalty", arguments.repetition_penalty, {0.001, 1000},
                       "Above 1, lowers the tokens seen so far");
  flags.number<Size>("--repeat-last-n", arguments.repetition_window, {0, most_tokens},
                     "That penalty sees only the last N tokens");
  flags.number<std::uint64_t>("--seed", arguments.seed,
                              {0, std::numeric_limits<std::uint64_t>::max()},
                              "Makes sampling repeatable");
  flags
      .value("--stop", "TEXT", "End before this text; may be repeated",
             [&](const std::string& text) {
               if (text.empty() || first_invalid_byte(text)) {
                 throw UsageError("--stop takes some UTF-8 text, not " + quote(text));
               }
               arguments.stop_strings.push_back(text);
             })
      .repeatable();
  flags.footer("Sampling flags that are not given come from generation_config.json.");
}

void add_think(Flags& flags, std::optional<std::string>& think) {
  flags.value("--think", "LEVEL", "off, on, or an effort: low, medium, high or max",
              [&](const std::string& text) {
                const std::string problem = think_problem(text, "--think");
                if (!problem.empty()) throw UsageError(problem);
                think = text;
              });
}

// "all", or as in "0,4-7,30-".
void add_ranges(Flags& flags, const std::string& flag, std::vector<Interval>& ranges,
                const std::string& help) {
  flags.value(flag, "LIST", help, [&ranges, flag](const std::string& text) {
    const auto mistake = [&] {
      return UsageError(flag + " takes all, or a list such as 0,4-7,30-, not " + quote(text));
    };
    std::istringstream items(text == "all" ? "0-" : text);
    if (text.empty()) throw mistake();
    for (std::string item; std::getline(items, item, ',');) {
      const std::size_t dash = item.find('-');
      const auto number = [&](const std::string& digits, Size least) {
        try {
          return parse_number<Size>(flag, digits, {least, most_tokens});
        } catch (const UsageError&) {
          throw mistake();
        }
      };
      const Size first = number(item.substr(0, dash), 0);
      const std::string last = item.substr(dash + 1);  // all of it, if there is no dash
      ranges.push_back(
          {first, last.empty() ? InspectArguments::open_end : number(last, first) + 1});
    }
  });
}

void add_chat_model(Flags& flags, RunArguments& arguments, std::filesystem::path& format) {
  flags.value("--chat-template", "FILE", "A Jinja template, or an encoder's paragraphs",
              into(format));
  add_model(flags, arguments);
  add_engine(flags, arguments.engine);
  add_draft(flags, arguments.engine);
  add_disk_cache(flags, arguments.engine);
}

}  // namespace

void declare_generate(Flags& flags, GenerateArguments& arguments) {
  add_sampling(flags, arguments, "Most new tokens (256 unless the checkpoint says)");
  flags.toggle("--ignore-eos", arguments.ignore_eos, "Go on past end-of-text tokens");
  add_run(flags, arguments);
  add_draft(flags, arguments.engine);
  add_disk_cache(flags, arguments.engine);
}

void declare_chat(Flags& flags, ChatArguments& arguments) {
  flags.value("--conversation", "FILE", "Open or start this file, and save every turn in it",
              [&](const std::string& text) {
                if (text.empty()) throw UsageError("--conversation takes a file, not \"\"");
                arguments.conversation = text;
              });
  flags.value("--system", "TEXT", "The system prompt", [&](const std::string& text) {
    if (first_invalid_byte(text)) throw UsageError("--system takes UTF-8 text, not " + quote(text));
    arguments.system = text;
  });
  add_think(flags, arguments.think);
  flags.toggle("--commands", arguments.commands,
               "Obey /file and the other commands in piped input");
  add_sampling(flags, arguments, "Most tokens in an answer; no limit by default");
  add_chat_model(flags, arguments, arguments.chat_template);
}

void declare_serve(Flags& flags, ServeArguments& arguments) {
  flags.value("--host", "ADDRESS", "127.0.0.1 by default; any but loopback needs a key",
              into(arguments.host));
  flags.number<int>("--port", arguments.port, {0, 65535}, "0 takes a free one");
  flags.value("--api-key", "KEY", "What clients must send; $KOGIA_API_KEY by default",
              into(arguments.api_key));
  flags
      .value("--ignore-field", "NAME", "Accept this unknown key in requests; may be repeated",
             onto(arguments.ignored_fields))
      .repeatable();
  flags
      .value("--allow-origin", "ORIGIN", "Let in pages and apps of this origin; may be repeated",
             onto(arguments.allowed_origins))
      .repeatable();
  flags.number<Size>("--context", arguments.context, {1, most_tokens},
                     "Most tokens in a prompt and its reply; the model's by default");
  add_think(flags, arguments.think);
  add_sampling(flags, arguments, "Most tokens in a reply whose request names no limit");
  flags.footer(
      "--think and the sampling flags are defaults, which a request may replace.\n"
      "Those that are not given come from generation_config.json.");
  flags.number<Size>("--streams", arguments.scheduler.streams, {1, 256},
                     "Most requests that run at once");
  flags.gigabytes("--memory", arguments.scheduler.memory,
                  "For contexts; half of what the weights leave by default");
  add_chat_model(flags, arguments, arguments.chat_template);
}

void declare_score(Flags& flags, ScoreArguments& arguments) {
  add_run(flags, arguments);
  const Flag against =
      flags.value("--against", "OTHER", "Measure KL(OTHER || MODEL) and top-1 agreement",
                  into(arguments.against));
  add_precision(flags, "--against-precision", arguments.against_precision,
                "Of OTHER; exact by default")
      .needs(against);
}

void declare_eval(Flags& flags, EvalArguments& arguments) {
  EvaluateOptions& options = arguments.options;
  add_model(flags, arguments);
  flags.value("--data", "PATH", "Files of text or of rows, or folders of them", onto(options.data))
      .with_many_values()
      .required();
  add_columns(flags, options.columns);
  flags.number<Size>("--limit", options.limit, {1, most_tokens},
                     "Score only the first N rows or documents");
  flags.number<Size>("--window", options.window, {0, most_tokens},
                     "Tokens of a text to read at once; 0 for the context, up to 8,192");
  flags.number<Size>("-n,--max-tokens", options.max_tokens, {1, most_tokens}, "Of an answer");
  flags.value("--chat-template", "FILE", "A Jinja template, or `plain`, in place of the model's",
              into(options.chat_template));
  flags.toggle("--no-chat", "Continue a prompt as it stands, without the chat format",
               [&] { options.chat = false; });
  add_engine(flags, arguments.engine);
  arguments.engine.draft = 0;
}

void declare_embed(Flags& flags, EmbedArguments& arguments) {
  flags.number<Size>("--layer", arguments.layer, {0, 1'000'000},
                     "Vectors after this many layers; 0 is the embedding table");
  add_run(flags, arguments);
}

void declare_inspect(Flags& flags, InspectArguments& arguments) {
  add_model(flags, arguments, "A checkpoint folder, GGUF file, hub name, config.json or recipe");
  flags.value("--html", "OUT", "Run the model on the input, and write a page of its work",
              into(arguments.html));
  add_ranges(flags, "--layers", arguments.layers, "Those to show: all, or as in 0,4-7,30-");
  add_ranges(flags, "--positions", arguments.positions, "The tokens to show, likewise, from 0");
  add_input(flags, arguments.input);
  add_computing(flags, arguments.engine);
  flags.later_ones_need("--html");
  flags.footer("By default the page shows as many layers and last tokens as fit in about 16 MB.");
}

void declare_bench(Flags& flags, BenchArguments& arguments) {
  BenchmarkOptions& work = arguments.work;
  flags.number<Size>("--depth", work.depth, {0, most_tokens},
                     "Tokens of random cache to start from");
  flags.number<Size>("--prefill", work.prefill, {0, most_tokens}, "Tokens to prefill");
  flags.number<Size>("--decode", work.decode, {0, most_tokens}, "Tokens to decode");
  flags.number<Size>("--batch", work.batch, {0, 512}, "Also decode this many tokens a call");
  flags.toggle("--whole-last-layer", work.whole_last_layer, "Skip no work in the last layer");
  flags.value("--routes", "FILE", "Replay the experts in this .npy file", into(work.routes));
  flags.toggle("--profile", work.profile, "Show where the time goes, op by op");
  flags.number<int>("--repeats", work.repeats, {1, 1000}, "Runs to take the median of");
  add_model(flags, arguments,
            "A checkpoint folder, a GGUF file, a hub name, or a config.json for random weights");
  add_engine(flags, arguments.engine);
}

}  // namespace kogia::cli
