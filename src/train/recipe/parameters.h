#pragma once

// The float32 weights and gradients that training works on.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/config/model_config.h"
#include "io/safetensors/checkpoint.h"
#include "io/weight_source.h"
#include "tensor/arena.h"
#include "tensor/view.h"

namespace kogia {

struct Parameter {
  WeightId id;
  std::string name;     // in the checkpoint
  FloatView value;      // contiguous; `grad` is null for a router's bias, which is not learned
  bool vector = false;  // `value` is then one row

  [[nodiscard]] Size count() const { return value.rows * value.cols; }
};

// What one of several ranks holds. The other experts' parameters have a shape and no memory.
struct RankShare {
  Interval experts{0, std::numeric_limits<Size>::max()};
  Size processes = 1;  // that share this machine's memory
};

// Makes each weight when the model first asks for it, so construct the Transformer (with its
// drafters) before reading `list`. A fresh weight's values depend on the seed and its id alone.
class Parameters : public WeightSource {
 public:
  // A hash router's.
  struct Table {
    std::string name;
    View<std::int64_t> experts;

    [[nodiscard]] std::span<std::byte> bytes() const {
      return std::as_writable_bytes(std::span(experts.data, experts.row(experts.rows)));
    }
  };

  // Weights come from `start` if there is one, which must last until the model has them all; only
  // an indexer or drafter that it lacks is fresh. Fails if weights, gradients and an optimizer's
  // state would not fit in memory.
  Parameters(ModelConfig config, std::uint64_t seed, Checkpoint* start = nullptr,
             RankShare share = {});

  Weight find(const WeightId& id, Size rows, Size cols) override;

  // In the order in which the model asked for them. Hash routers' tables are not among them.
  [[nodiscard]] std::span<const Parameter> list() const { return list_; }
  [[nodiscard]] std::span<const Table> tables() const { return tables_; }

  // Into zeros, for any parameter, while `start` lasts.
  void write_first_values(const Parameter& parameter, float* out) const;

  // Writes `folder`/model.safetensors, with matrices in `format`: f32 or bf16. Vectors, mHC,
  // routers and compressor positions are always f32. `fetch` gives the values of a parameter that
  // is held elsewhere, by its place in the list.
  virtual void write_model(const std::filesystem::path& folder, Format format = Format::f32,
                           const std::function<const float*(Size)>& fetch = {}) const;

 protected:
  Parameters(ModelConfig config, std::uint64_t seed, RankShare share);
  // Of zeros.
  Weight add_parameter(const WeightId& id, const std::string& name, Size rows, Size cols);

  ModelConfig config_;
  std::uint64_t seed_;

 private:
  [[nodiscard]] bool holds(const WeightId& id) const;
  [[nodiscard]] bool starts_fresh(const WeightId& id) const;
  void check_fits(Size values) const;
  Weight make_table(const WeightId& id, const std::string& name, Size rows, Size cols);

  Checkpoint* start_ = nullptr;
  Interval experts_;
  Size room_;  // this process's share of the bytes that were free at the start
  Size values_ = 0;
  Arena memory_;
  std::vector<Parameter> list_;
  std::vector<Table> tables_;
  std::unordered_map<std::string, Weight> made_;  // by name, so that several models can share them
};

}  // namespace kogia
