#pragma once

// Flags that several commands have.

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"

namespace kogia::cli {

void add_json(Flags& flags, bool& json);
void add_threads(Flags& flags, int& threads);
// With --json.
void add_model(
    Flags& flags, ModelArguments& arguments,
    const std::string& help = "A checkpoint folder, a GGUF file, or owner/name[:QUANT][@revision]",
    const std::string& name = "MODEL");
void add_input(Flags& flags, InputArguments& input);
Flag add_precision(Flags& flags, const std::string& name, Precision& precision,
                   const std::string& help);
Flag add_parallel(Flags& flags, Parallel& parallel);
Flag add_cache_folder(Flags& flags, std::filesystem::path& folder);
void add_adapter(Flags& flags, std::filesystem::path& folder, const std::string& help);
void add_columns(Flags& flags, Columns& columns);

}  // namespace kogia::cli
