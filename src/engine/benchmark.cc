#include "kogia/benchmark.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "base/fail.h"
#include "engine/engine.h"

namespace kogia {
namespace {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// All threads read a buffer in huge pages, far larger than the caches. Processors differ in how
// many streams a thread needs and in whether prefetching helps, so this is the best of several
// ways.
double measure_bandwidth(Device& device) {
  constexpr Size piece = 8 * 1'000'064;  // streams a power of two apart would share memory banks
  const Size pieces = std::clamp<Size>(available_memory() / 4 / piece, 1,
                                       std::max<Size>(128, Size{4} * device.pool.threads()));
  const Memory buffer((pieces + 1) * piece);
  auto* const values = reinterpret_cast<float*>(buffer.data());
  constexpr Size count = piece / sizeof(float);
  device.pool.for_each(pieces, [&](Size i, int) { std::fill_n(values + i * count, count, 1.0F); });
  double best = 0;
  for (const Size streams : {1, 2, 4, 8}) {
    for (const Size ahead : {Size{0}, 1024 / streams}) {
      constexpr int passes = 3;
      const double seconds = seconds_of([&] {
        for (int pass = 0; pass < passes; ++pass) {
          device.pool.for_each(pieces, [&](Size i, int) {
            device.kernels.stream_sum(values + i * count, count, streams, ahead);
          });
        }
      });
      best = std::max(best, static_cast<double>(passes * pieces * piece) / seconds);
    }
  }
  return best;
}

Size weight_bytes_per_token(const Transformer& model) {
  Size bytes = 0;
  for (const auto& [id, weight] : model.inventory().weights) {
    if (model.is_active(id)) bytes += model.looks_up(id) ? weight.row_bytes() : weight.bytes();
  }
  return bytes;
}

void check(const BenchmarkOptions& options, Size context) {
  if (std::min({options.depth, options.prefill, options.decode}) < 0 || options.repeats < 1) {
    fail("depth, prefill and decode cannot be negative, and repeats must be at least 1");
  }
  if (std::max(options.prefill, options.decode) > context - options.depth) {
    fail("depth {} and {} more tokens are beyond the model's context of {}", options.depth,
         std::max(options.prefill, options.decode), context);
  }
}

}  // namespace

BenchmarkResult benchmark(const std::filesystem::path& path, const ModelOptions& model,
                          const BenchmarkOptions& options, const ProgressCallback& progress) {
  Engine engine(path, model, default_kernels(), progress);
  check(options, engine.config().context);
  engine.finish_loading();

  std::mt19937 random(1);
  std::vector<float> logits(engine.config().vocabulary);
  Progress overall{"measuring", Progress::Unit::tokens, 0,
                   options.depth + options.repeats * (options.prefill + options.decode)};
  const auto feed = [&](SequenceCache& cache, Size tokens) {
    std::vector<TokenId> ids(tokens);
    for (TokenId& id : ids) id = static_cast<TokenId>(random() % logits.size());
    const Size before = overall.done;
    const auto report = [&](const Progress& part) {
      overall.done = before + part.done;
      progress(overall);
    };
    engine.predict(cache, ids, std::cref(report), logits);
  };
  SequenceCache past = engine.new_cache();
  if (options.depth > 0) feed(past, options.depth);

  BenchmarkResult result;
  std::vector<double> prefill;
  std::vector<double> decode;
  std::vector<double> bandwidth;
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    if (options.prefill > 0) {
      SequenceCache cache = past;
      prefill.push_back(static_cast<double>(options.prefill) /
                        seconds_of([&] { feed(cache, options.prefill); }));
    }
    if (options.decode > 0) {
      SequenceCache cache = past;
      decode.push_back(static_cast<double>(options.decode) / seconds_of([&] {
                         for (Size step = 0; step < options.decode; ++step) feed(cache, 1);
                       }));
    }
    if (repeat == 0) result.peak_rss_bytes = peak_resident_memory();
    bandwidth.push_back(measure_bandwidth(engine.device()));
  }
  result.prefill_tokens_per_second = median(prefill);
  result.decode_tokens_per_second = median(decode);
  result.bandwidth_bytes_per_second = median(bandwidth);
  result.weight_bytes_per_token = weight_bytes_per_token(engine.model());
  result.threads = engine.device().pool.threads();
  result.instruction_set = engine.device().kernels.name;
  return result;
}

}  // namespace kogia
