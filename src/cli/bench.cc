#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/json_text.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

// The rate at which decoding reads weights, over the rate at which the machine can read at all.
double bandwidth_share(const BenchmarkResult& result) {
  return result.decode_tokens_per_second * static_cast<double>(result.weight_bytes_per_token) /
         result.bandwidth_bytes_per_second;
}

JsonObject bench_as_json(const BenchmarkOptions& work, const BenchmarkResult& result) {
  return JsonObject()
      .add("prefill_tokens_per_second", result.prefill_tokens_per_second)
      .add("decode_tokens_per_second", result.decode_tokens_per_second)
      .add("weight_bytes_per_token", result.weight_bytes_per_token)
      .add("bandwidth_bytes_per_second", result.bandwidth_bytes_per_second)
      .add("decode_share_of_bandwidth", bandwidth_share(result))
      .add("peak_rss_bytes", result.peak_rss_bytes)
      .add("threads", result.threads)
      .add("instruction_set", result.instruction_set)
      .add("depth", work.depth)
      .add("prefill", work.prefill)
      .add("decode", work.decode)
      .add("repeats", work.repeats);
}

std::string as_table(const BenchmarkOptions& work, const BenchmarkResult& result) {
  Table rows;
  const auto add_speed = [&](const char* part, Size tokens, double rate) {
    if (tokens == 0) return;
    rows.push_back({part, fmt::format("{:.1f} tokens/s", rate),
                    fmt::format("{} tokens at depth {}", grouped(tokens), grouped(work.depth))});
  };
  add_speed("prefill", work.prefill, result.prefill_tokens_per_second);
  add_speed("decode", work.decode, result.decode_tokens_per_second);
  rows.push_back({"weights per token", readable_bytes(result.weight_bytes_per_token)});
  rows.push_back({"memory bandwidth",
                  readable_bytes(static_cast<Size>(result.bandwidth_bytes_per_second)) + "/s"});
  if (work.decode > 0) {
    rows.back().push_back(fmt::format("decode uses {:.0f}%", 100 * bandwidth_share(result)));
  }
  rows.push_back({"peak memory", readable_bytes(result.peak_rss_bytes)});
  rows.push_back({"threads", grouped(result.threads), result.instruction_set});
  return lay_out(rows, "<<<");
}

}  // namespace

void run_bench(const BenchArguments& arguments) {
  // Checked here too, so that it fails before the weights are downloaded.
  const Size context = summarize_config(fetch(arguments.model, Files::config)).context;
  const Size tokens = std::max(arguments.work.prefill, arguments.work.decode);
  if (arguments.work.depth + tokens > context) {
    fail(
        "depth {} and {} more tokens pass the model's context of {}: lower --depth, --prefill or "
        "--decode",
        arguments.work.depth, tokens, context);
  }
  const std::filesystem::path path = fetch(arguments.model, Files::all);
  const BenchmarkResult result = with_progress([&](const auto& progress) {
    return benchmark(path, arguments.engine, arguments.work, progress);
  });
  if (arguments.json) return print_json(bench_as_json(arguments.work, result));
  print(as_table(arguments.work, result));
}

}  // namespace kogia::cli
