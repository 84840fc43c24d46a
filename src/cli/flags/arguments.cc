// The commands, and what each rank does for them.

#include "cli/flags/arguments.h"

#include <memory>

#include "cli/flags/command_flags.h"
#include "cli/terminal.h"

namespace kogia::cli {
namespace {

class Commands {
 public:
  explicit Commands(Cluster& cluster) : cluster_(cluster) {}

  // Rank 0 calls `run`. With `follow` the other ranks call that, and otherwise have nothing to do.
  template <class Arguments, class Follow = std::nullptr_t>
  void add(const std::string& name, const std::string& help, void (*declare)(Flags&, Arguments&),
           void (*run)(const Arguments&), Follow follow = nullptr) {
    const auto arguments = std::make_shared<Arguments>();
    std::function<void()> work = [] {};
    if constexpr (!std::is_null_pointer_v<Follow>) {
      cluster_of(*arguments) = &cluster_;
      work = [follow, arguments] { follow(*arguments); };
    }
    if (cluster_.rank() == 0) work = [run, arguments] { run(*arguments); };
    // The flags write to the arguments even on a rank that has nothing to do.
    Flags flags = line_.add_command(name, help, [this, work, arguments] { work_ = work; });
    declare(flags, *arguments);
  }

  std::function<void()> parse(int argc, const char* const* argv) {
    const std::optional<std::string> text = line_.parse(argc, argv);
    if (!text) return work_;
    return [own = cluster_.rank() == 0 ? *text : ""] { print(own); };
  }

 private:
  static Cluster*& cluster_of(auto& arguments) { return arguments.engine.cluster; }
  static Cluster*& cluster_of(TrainArguments& arguments) { return arguments.options.cluster; }

  CommandLine line_;
  Cluster& cluster_;
  std::function<void()> work_;
};

}  // namespace

std::function<void()> parse_arguments(int argc, const char* const* argv, Cluster& cluster) {
  Commands commands(cluster);
  commands.add("generate", "Continue a text", declare_generate, run_generate, run_model_worker);
  commands.add("chat", "Talk with a model in the terminal", declare_chat, run_chat,
               run_model_worker);
  commands.add("serve", "Serve OpenAI's and Anthropic's APIs, and a chat page", declare_serve,
               run_serve, run_model_worker);
  commands.add("score", "Measure how likely a text is", declare_score, run_score, run_model_worker);
  commands.add("eval", "Score a model on a data set", declare_eval, run_eval, run_model_worker);
  commands.add("tokenize", "Split a text into tokens", declare_tokenize, run_tokenize);
  commands.add("embed", "Compare the vectors of a text's tokens", declare_embed, run_embed,
               run_model_worker);
  commands.add("inspect", "Describe a model, or show its work on a text as a page", declare_inspect,
               run_inspect);
  commands.add("bench", "Measure speed against memory bandwidth", declare_bench, run_bench,
               run_bench_worker);
  commands.add("plan", "Tell whether a context fits, and how fast it would run", declare_plan,
               run_plan);
  commands.add("cache", "List or clear the prompts kept on disk", declare_cache, run_cache);
  commands.add("train", "Train a model on text", declare_train, run_train, run_train_worker);
  commands.add("finetune", "Tune a model by SFT, DPO, GRPO or distillation", declare_finetune,
               run_finetune, run_train_worker);
  commands.add("compare", "Train several recipes on equal terms", declare_compare, run_compare);
  commands.add("convert", "Write a model as GGUF or safetensors, or quantize it", declare_convert,
               run_convert);
  commands.add("pull", "Download a model from the Hugging Face hub", declare_pull, run_pull);
  return commands.parse(argc, argv);
}

}  // namespace kogia::cli
