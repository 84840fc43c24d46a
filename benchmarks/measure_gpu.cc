// Whole models with random weights on the GPU, beside the speeds that are the aim on an H100, and
// the kernels of their steps: measure_gpu V4.json V2.json SCRATCH_FOLDER PART [brief]
// PART is `resident` for models that fit, whose last line is for tools/compare_gpu.py. For experts
// on the host it is `uniform`, or a file of routes to replay as well.

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "analysis/benchmark.h"
#include "base/fail.h"
#include "base/json.h"
#include "base/timing.h"
#include "kogia/scheduler.h"
#include "kogia/tokenizer.h"
#include "launch_table.h"
#include "runtime/loading/gpu_check.h"
#include "runtime/prefill.h"

namespace kogia {
namespace {

// In tokens.
struct Lengths {
  Size prefill = 4096;
  Size deep_prefill = 1024;
  Size depth = 1'040'000;
  Size decode = 64;
  Size prompt = 16;  // these two are of a request
  Size reply = 128;
  int repeats = 3;
  Size long_prompt = 32'768;  // these two are for experts on the host
  Size turn = 500;
};

// Tokens a second; 0 for none.
struct Targets {
  double prefill = 0;
  double decode = 0;
};

// As GGUF files usually have them.
FormatChoice gguf_formats(Format experts) {
  return [experts](const WeightId& id, Weight& matrix) {
    const bool stays_wide = is_mixer(id.role) || id.role == Role::router ||
                            id.role == Role::compressor_position ||
                            id.role == Role::indexer_compressor_position || matrix.cols % 32 != 0;
    const Format quantized = id.expert >= 0 ? experts : Format::q8_0;
    matrix = {stays_wide ? Format::f32 : quantized, matrix.rows, matrix.cols};
  };
}

class GpuMeter {
 public:
  GpuMeter(const std::filesystem::path& scratch, const Lengths& lengths)
      : config_(scratch / "config.json"), lengths_(lengths) {}

  void load(std::string name, Json config, const Json& changes, const FormatChoice& formats = {},
            ModelOptions options = {}, Size most_experts = cuda::Rules().most_experts) {
    engine_.reset();
    name_ = std::move(name);
    config.update(changes);
    std::ofstream(config_) << config;
    options.device = "cuda";
    options.draft = 0;
    const double loading = seconds_of([&] {
      engine_ = std::make_shared<Engine>(
          config_, options, default_kernels(), ignore_progress,
          MemoryRules{.gpu = {.most_experts = most_experts}, .random_formats = formats});
    });
    const double check = seconds_of([&] {
      try {
        check_gpu_against_cpu(engine_->model(), engine_->weights().placement(), engine_->cpu(),
                              false);
      } catch (const Error& error) {
        fmt::print("{}\n", error.what());  // other stages fail for this, and the speeds still count
      }
    });
    fmt::print(
        "\n-- {} on {}: self-check {:.2f} s, made and loaded in {:.0f} s, {} of {} experts held\n",
        name_, gpu().facts().name, check, loading, plan().held_experts, plan().experts);
  }

  [[nodiscard]] const GpuPlan& plan() const { return engine_->weights().gpu_plan(); }
  [[nodiscard]] const std::string& table() const { return table_; }

  // Kernels are listed for the phases that have a target.
  BenchmarkResult measure(Size depth, const Targets& targets) {
    const Size prefill = depth > 0 ? lengths_.deep_prefill : lengths_.prefill;
    // As in tools/compare_speed.py.
    const bool is_whole = engine_->config().hyper.streams > 0;
    BenchmarkResult result = benchmark(*engine_, {.depth = depth,
                                                  .prefill = prefill,
                                                  .decode = lengths_.decode,
                                                  .repeats = lengths_.repeats,
                                                  .whole_last_layer = is_whole});
    add_row(fmt::format("prefill at depth {}", depth), result.prefill_tokens_per_second,
            targets.prefill);
    add_row(fmt::format("decode at depth {}", depth), result.decode_tokens_per_second,
            targets.decode);
    fmt::print("a decode step: {:.0f} launches, {:g} waits, {:.0f}% of {:.0f} GB/s\n",
               result.launches_per_token, result.host_waits_per_token,
               100 * result.decode_tokens_per_second *
                   static_cast<double>(result.weight_bytes_per_token) /
                   result.bandwidth_bytes_per_second,
               result.bandwidth_bytes_per_second / 1e9);
    if (targets.prefill == 0) return result;
    History history(*engine_);
    if (depth > 0) history.fill_random(depth);
    const auto list_kernels = [&](Size tokens) {
      const std::vector<TokenId> ids = random_ids(tokens);
      print_launches(
          fmt::format("a pass of {} at depth {}", tokens, depth),
          gpu().time_launches([&] { predict_id(history, ids, ignore_progress, is_whole); }));
    };
    list_kernels(std::min(prefill, plan().chunk));
    if (targets.decode > 0) list_kernels(1);
    return result;
  }

  // With experts on the host.
  void measure_misses(const std::filesystem::path& routes) {
    const auto rate = [&](Size prefill, Size decode) {
      const BenchmarkResult result =
          benchmark(*engine_, {.prefill = prefill,
                               .decode = decode,
                               .repeats = prefill > lengths_.turn ? 1 : lengths_.repeats});
      if (decode > 0) fmt::print("{:.1f}% of the routes hit\n", 100 * result.expert_hit_rate);
      return prefill > 0 ? result.prefill_tokens_per_second : result.decode_tokens_per_second;
    };
    add_row("decode, uniform routes", rate(0, lengths_.decode), 35);
    add_row(fmt::format("prefill of {}", lengths_.long_prompt), rate(lengths_.long_prompt, 0),
            5'000);
    add_row(fmt::format("a turn of {} in 1 s", lengths_.turn), rate(lengths_.turn, 0), 500);
    if (routes.empty()) return;
    replay_routes(*engine_, RouteTrace(routes));
    rate(0, lengths_.decode);  // the cache learns them
    add_row("decode, given routes", rate(0, lengths_.decode), 60);
  }

  // The requests of tools/compare_serving.py, to the scheduler that `serve` runs.
  void serve(Size streams, double target) {
    Scheduler scheduler(model_of(engine_), std::nullopt, {.streams = streams});
    const auto rate = [&](Size reply) {
      GenerateOptions options;
      options.sampling = {.temperature = 1, .top_k = 40};
      options.max_tokens = reply;
      Size tokens = 0;
      const double seconds = seconds_of([&] {
        std::vector<Ticket> tickets;
        while (std::ssize(tickets) < streams)
          tickets.push_back(scheduler.submit(random_ids(lengths_.prompt), options));
        for (Ticket& ticket : tickets) {
          for (Update news; !news.finish; tokens += std::ssize(news.tokens))
            news = ticket.wait(std::chrono::seconds(1));
        }
      });
      return static_cast<double>(tokens) / seconds;
    };
    rate(divide_up(lengths_.reply, 32));  // makes the graphs
    add_row(fmt::format("serving {} streams", streams), rate(lengths_.reply), target);
  }

 private:
  [[nodiscard]] cuda::CudaDevice& gpu() const { return engine_->weights().gpu()->device(); }

  std::vector<TokenId> random_ids(Size count) {
    std::vector<TokenId> ids(count);
    for (TokenId& id : ids) id = static_cast<TokenId>(random_() % engine_->config().vocabulary);
    return ids;
  }

  // Printed at once too, in case the time runs out.
  void add_row(std::string_view work, double rate, double target) {
    const std::string row = fmt::format(
        "{:<28} {:<26} {:>10.1f}{}\n", name_, work, rate,
        target > 0 ? fmt::format(" {:>10.0f} {:>5.0f}%", target, 100 * rate / target) : "");
    fmt::print("{}", row);
    std::fflush(stdout);
    table_ += row;
  }

  std::filesystem::path config_;
  Lengths lengths_;
  std::shared_ptr<Engine> engine_;
  std::string name_;
  std::mt19937 random_{1};
  std::string table_ = fmt::format("{:<55} {:>10} {:>10}\n", "", "tokens/s", "H100's aim");
};

void measure_gpu(const Json& v4, const Json& v2, const char* scratch, std::string_view part,
                 bool is_brief) {
  const Lengths lengths = is_brief ? Lengths{20, 4, 200, 2, 1, 2, 1, 40, 18} : Lengths{};
  const int layers = is_brief ? 4 : 43;
  Json deep = {{"num_hidden_layers", layers}, {"num_hash_layers", 3}, {"n_routed_experts", 16}};
  for (int i = 0; i < layers; ++i)
    deep["compress_ratios"].push_back(i < 2 ? 0 : i % 2 == 0 ? 4 : 128);
  Json released = deep;
  if (!is_brief) released["vocab_size"] = 129'280;

  GpuMeter meter(scratch, lengths);
  if (part != "resident") {
    Json offloaded = released;
    offloaded["n_routed_experts"] = is_brief ? 16 : 128;
    meter.load("V4-Flash, 128 experts, 24 GB", v4, offloaded, {}, {.gpu_memory = 24'000'000'000},
               is_brief ? 4 : 128);
    meter.measure_misses(part == "uniform" ? "" : part);
    return fmt::print("\n{}", meter.table());
  }
  meter.load("V4-Flash, 16 experts", v4, released);
  meter.measure(0, {11'000, 170});
  meter.measure(lengths.depth, {2'000, 130});
  meter.load("v4-wide", v4, {{"n_routed_experts", is_brief ? 32 : 256}},
             gguf_formats(Format::mxfp4));
  meter.measure(0, {90'000});
  meter.load("v4-deep", v4, deep, gguf_formats(Format::mxfp4));
  meter.serve(8, 700);
  meter.serve(32, 1'800);
  meter.load("v2", v2, Json::object(), gguf_formats(Format::q8_0));
  meter.measure(0, {120'000, 2'000});

  meter.load("the slice", v4, Json::object());
  const BenchmarkResult slice = meter.measure(0, {});
  fmt::print("\n{}\nthe slice's prefill and decode: {} {} {} {}\n", meter.table(), lengths.prefill,
             lengths.decode, slice.prefill_tokens_per_second, slice.decode_tokens_per_second);
}

}  // namespace
}  // namespace kogia

int main(int count, char** arguments) try {
  const bool is_brief = count == 6 && std::string_view(arguments[5]) == "brief";
  if (count != 5 && !is_brief)
    kogia::fail("usage: measure_gpu V4.json V2.json SCRATCH_FOLDER PART [brief]");
  kogia::measure_gpu(kogia::read_json(arguments[1]), kogia::read_json(arguments[2]), arguments[3],
                     arguments[4], is_brief);
  return 0;
} catch (const std::exception& error) {
  std::fputs((error.what() + std::string("\n")).c_str(), stderr);
  return 1;
}
