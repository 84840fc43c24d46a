#include "cli/flags/common_flags.h"

#include "base/thread_pool.h"
#include "cli/flags/arguments.h"
#include "kogia/cache.h"

namespace kogia::cli {

void add_json(Flags& flags, bool& json) { flags.toggle("--json", json, "Print one JSON object"); }

void add_threads(Flags& flags, int& threads) {
  flags.number<int>("--threads", threads, {0, ThreadPool::most_threads},
                    "0 uses every physical core");
}

void add_model(Flags& flags, ModelArguments& arguments, const std::string& help,
               const std::string& name) {
  flags.value(name, "", help, into(arguments.model)).required();
  add_json(flags, arguments.json);
}

void add_input(Flags& flags, InputArguments& input) {
  const auto add = [&](const char* names, const char* value_name, const char* help,
                       std::optional<std::string>& target) {
    return flags.value(names, value_name, help, into(target))
        .under_heading("Input (standard input if none is given)");
  };
  Flag prompt = add("-p,--prompt", "TEXT", "The text itself", input.prompt);
  Flag file = add("-f,--file", "FILE", "A UTF-8 text file", input.text_file);
  const Flag ids = add("--tokens", "IDS.json", "A JSON array of token ids", input.ids_file);
  prompt.excludes(file).excludes(ids);
  file.excludes(ids);
}

Flag add_precision(Flags& flags, const std::string& name, Precision& precision,
                   const std::string& help) {
  return flags.choice(name, precision, {"fast", "exact"}, help);
}

Flag add_parallel(Flags& flags, Parallel& parallel) {
  return flags.choice("--parallel", parallel, {"pipeline", "experts"},
                      "What the ranks of mpirun divide: layers, by default, or experts");
}

Flag add_cache_folder(Flags& flags, std::filesystem::path& folder) {
  folder = default_cache_folder();
  return flags.value("--cache-dir", "DIR", "The disk cache's folder; ~/.cache/kogia by default",
                     [&](const std::string& text) {
                       if (text.empty()) throw UsageError("--cache-dir takes a folder, not \"\"");
                       folder = text;
                     });
}

void add_adapter(Flags& flags, std::filesystem::path& folder, const std::string& help) {
  flags.value("--adapter", "DIR", help, [&](const std::string& text) {
    if (text.empty()) throw UsageError("--adapter takes a folder, not \"\"");
    folder = text;
  });
}

void add_columns(Flags& flags, Columns& columns) {
  flags
      .value(
          "--column", "[FIELD=]NAME", "The column that holds the text, or a field such as prompt",
          [&](const std::string& text) {
            const std::size_t equals = text.find('=');
            const std::string field = equals == std::string::npos ? "text" : text.substr(0, equals);
            if (!columns.emplace(field, text.substr(equals + 1)).second)
              throw UsageError("--column is given twice for " + field);
          })
      .repeatable();
}

}  // namespace kogia::cli
