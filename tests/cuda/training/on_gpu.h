#pragma once

#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <random>

#include "base/json.h"
#include "io/config/config_file.h"
#include "support/support.h"
#include "train/recipe/recipe.h"
#include "train/training_gpu.h"

namespace kogia::test {

using Gradients = std::vector<std::vector<float>>;  // for each trainable weight

// Small enough for small models to take every way, and with every value's bounds checked.
inline cuda::Rules small_training_rules() {
  return {.most_unpacked = 40,
          .most_scores = 600,
          .slice_keys = 16,
          .separate_tensors = true,
          .fewest_blas_rows = 8,
          .least_part_depth = 32,
          .most_logits = 1};
}

// A model's gradients, on the CPU or on the GPU.
class Learner {
 public:
  // Without a precision, it is the CPU.
  explicit Learner(const Transformer& model, std::optional<Precision> precision = {},
                   const cuda::Rules& rules = {})
      : model_(model) {
    for (const auto& [id, weight] : model.registry().weights) {
      if (weight.is_trainable()) parameters.push_back({id, "", weight.floats()});
    }
    if (precision)
      gpu.emplace(nullptr, cpu, 0, *precision, parameters, 0, std::array{&model}, ignore_progress,
                  rules);
  }

  Backend& backend() { return gpu ? static_cast<Backend&>(gpu->backend()) : cpu; }

  // From zero.
  Gradients gradients(std::span<const Excerpt> batch, const Objective& objective,
                      Ranks* ranks = nullptr) {
    for (const Parameter& one : parameters) std::fill_n(one.value.grad, one.count(), 0.0F);
    if (gpu)
      gpu->backend().send(ranges(&FloatView::data)), gpu->backend().send(ranges(&FloatView::grad));
    measured = add_gradients(backend(), model_, batch, objective, ranks);
    if (gpu) gpu->backend().fetch(ranges(&FloatView::grad));
    Gradients all;
    for (const Parameter& one : parameters)
      all.emplace_back(one.value.grad, one.value.grad + one.count());
    return all;
  }

  CpuBackend cpu{default_kernels(), 1, Precision::exact};
  std::vector<Parameter> parameters;
  std::optional<TrainingGpu> gpu;
  Measurements measured;

 private:
  std::vector<std::span<std::byte>> ranges(float* FloatView::*part) {
    std::vector<std::span<std::byte>> all;
    for (const Parameter& one : parameters)
      all.push_back(std::as_writable_bytes(std::span(one.value.*part, one.count())));
    return all;
  }

  const Transformer& model_;
};

// The squares of the differences, and of the expected values.
inline std::pair<double, double> squares_of(std::span<const float> actual,
                                            std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return {error, size};
}

// The norm of the whole gradient's error, over its own.
inline double relative_error(const Gradients& actual, const Gradients& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto [own_error, own_size] = squares_of(actual[i], expected[i]);
    error += own_error;
    size += own_size;
  }
  return std::sqrt(error / size);
}

struct RandomText {
  RandomText(unsigned seed, Size vocabulary, std::initializer_list<Size> lengths) {
    std::mt19937 random(seed);
    for (const Size length : lengths) {
      std::vector<TokenId>& document = documents.emplace_back(length + 1);
      for (TokenId& id : document) id = static_cast<TokenId>(random() % vocabulary);
      batch.push_back({document, length});
    }
  }

  std::deque<std::vector<TokenId>> documents;
  std::vector<Excerpt> batch;
};

inline ModelConfig recipe_config(const Recipe& recipe, Size vocabulary) {
  ModelConfig config =
      translate_config(parse_json(config_json(recipe, vocabulary, -1, -1), "a recipe"), "a recipe");
  for (TokenId id = 0; id < vocabulary && config.engram.heads > 0; ++id)
    config.engram.token_map.push_back(id);
  return config;
}

}  // namespace kogia::test
