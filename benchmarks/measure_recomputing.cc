// Times the next token with the cache, and by reading the whole context again, in turns.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "kogia/model.h"

namespace {

struct Step {
  std::vector<float> logits;
  double milliseconds = 0;
};

Step timed_append(kogia::Sequence& sequence, std::span<const std::int32_t> ids) {
  const auto start = std::chrono::steady_clock::now();
  const std::span<const float> logits = sequence.append(ids);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return {{logits.begin(), logits.end()}, time.count()};
}

void measure(const kogia::Model& model, std::int64_t context) {
  constexpr int steps = 5;
  std::vector<std::int32_t> ids(context);
  for (std::int64_t i = 0; i < context; ++i) {
    ids[i] = static_cast<std::int32_t>(i * 7919 % model.vocabulary());
  }
  kogia::Sequence cached(model);
  cached.append(std::span(ids).first(context - 1));
  double with = 1e300;  // the best of the steps
  double without = 1e300;
  bool same = true;
  for (int step = 0; step < steps; ++step) {
    kogia::Sequence fresh(model);
    const Step again = timed_append(fresh, ids);
    const Step next = timed_append(cached, std::span(ids).last(1));
    with = std::min(with, next.milliseconds);
    without = std::min(without, again.milliseconds);
    same = same && next.logits == again.logits;
    ids.push_back(
        static_cast<std::int32_t>(std::ranges::max_element(next.logits) - next.logits.begin()));
  }
  fmt::print("{:7}  {:7.2f} ms  {:7.2f} ms  {:5.0f}  {}\n", context, with, without, without / with,
             same ? "identical" : "different");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: measure_recomputing MODEL\n");
    return 2;
  }
  try {
    const kogia::Model model(argv[1], {.draft = 0});
    fmt::print("context      cached  recomputed  ratio  logits\n");
    for (const std::int64_t context : {32, 256, 2048}) measure(model, context);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
