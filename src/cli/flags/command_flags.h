#pragma once

// Each command's flags, which fill in its arguments.

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"

namespace kogia::cli {

void declare_generate(Flags& flags, GenerateArguments& arguments);
void declare_chat(Flags& flags, ChatArguments& arguments);
void declare_serve(Flags& flags, ServeArguments& arguments);
void declare_score(Flags& flags, ScoreArguments& arguments);
void declare_eval(Flags& flags, EvalArguments& arguments);
void declare_embed(Flags& flags, EmbedArguments& arguments);
void declare_inspect(Flags& flags, InspectArguments& arguments);
void declare_bench(Flags& flags, BenchArguments& arguments);
void declare_tokenize(Flags& flags, TokenizeArguments& arguments);
void declare_plan(Flags& flags, PlanArguments& arguments);
void declare_cache(Flags& flags, CacheArguments& arguments);
void declare_convert(Flags& flags, ConvertArguments& arguments);
void declare_pull(Flags& flags, ModelArguments& arguments);
void declare_train(Flags& flags, TrainArguments& arguments);
void declare_finetune(Flags& flags, TrainArguments& arguments);
void declare_compare(Flags& flags, CompareArguments& arguments);

}  // namespace kogia::cli
