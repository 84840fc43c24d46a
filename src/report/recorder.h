#pragma once

#include <cmath>

#include "base/json.h"
#include "base/json_writer.h"
#include "kogia/inspect.h"
#include "report/predictions.h"
#include "runtime/carry_observer.h"

namespace kogia {

// As a page stores numbers.
inline double to_five_places(double value) { return std::round(value * 1e5) / 1e5; }

// Keeps what the shown layers do at the shown positions of one sequence, as JSON text, which is the
// smallest form that it has. docs/inspect.md describes it.
class Recorder final : public CarryObserver {
 public:
  // What leaves a shown layer goes to `predictions`.
  Recorder(const Engine& engine, const Shown& shown, Predictions& predictions);

  void turn_to_layer(const StepPlan& plan, Size layer) override;
  [[nodiscard]] std::span<const Size> watched() const override { return watched_; }
  void attended(Size token, std::span<const Attended> sources,
                std::span<const float> sinks) override;
  void routed(FloatView scores, FloatView bias, IndexView experts, FloatView weights) override;
  void mixed(FloatView pre, FloatView post, FloatView matrix) override;
  void left_layer(const StepScope& step, const Carry& carry) override;

  // An object for each shown layer.
  [[nodiscard]] std::vector<JsonObject> json() const;

 private:
  struct Cell {
    RawJson attention;
    RawJson routes{"null"};
    std::vector<RawJson> mixings;  // around attention, and around the feed-forward network
  };
  struct Layer {
    RawJson bias{"null"};
    std::vector<Cell> cells;  // [shown positions]
  };

  Cell& cell(Size token);
  [[nodiscard]] Json source_as_json(const Attended& source, Size position) const;

  const Engine& engine_;
  const Shown& shown_;
  Predictions& predictions_;
  std::vector<Layer> layers_;
  Layer* layer_ = nullptr;
  Size start_ = 0;  // the position of the batch's first row
  std::vector<Size> watched_;
};

}  // namespace kogia
