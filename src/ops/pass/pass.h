#pragma once

#include <optional>

#include "backend/backend.h"
#include "ops/pass/tape.h"

namespace kogia {

class Observer;
class Pass;
struct ExpertParallelGroup;

enum class SublayerKind : std::uint8_t { attention, feed_forward };

// Who takes part in a pass besides its backend. In plain inference, nobody does.
struct PassOptions {
  Tape* tape = nullptr;                           // in training
  const ExpertParallelGroup* ep_group = nullptr;  // if other ranks run the rest of the batch
  Observer* observer = nullptr;                   // only if all the tokens are wanted
  // Called before each sublayer. It may throw to stop the pass.
  std::function<void(Pass&, Size layer, SublayerKind)> before_sublayer{};
};

// One forward call: a batch, and the backend that its ops run on.
class Pass {
 public:
  // Frees the tensors made during its life, or while a tape records only their gradients.
  class Scope {
   public:
    explicit Scope(Pass& pass);

   private:
    std::optional<Backend::Scope> values_;
    std::optional<Tape::Scope> gradients_;
  };

  // Its tensors last as long as the step, unless they are made in a Scope.
  Pass(const StepScope& step, std::span<const Segment> segments, PassOptions options = {})
      : step_(step), plan_(step, segments), options_(std::move(options)) {}
  // Over other tokens of the same step.
  Pass(const Pass& other, std::span<const Segment> segments, const ExpertParallelGroup* ep_group)
      : Pass(other.step_, segments, other.options_) {
    options_.ep_group = ep_group;
  }

  [[nodiscard]] Backend& backend() const { return step_.backend(); }
  [[nodiscard]] StepPlan& plan() { return plan_; }
  // For what the host plans with.
  [[nodiscard]] Arena& arena() const { return backend().arena(); }
  // Goes on with other tokens.
  void replan(std::span<const Segment> segments) { plan_ = StepPlan(step_, segments); }

  [[nodiscard]] Tape* tape() const { return options_.tape; }
  [[nodiscard]] const ExpertParallelGroup* ep_group() const { return options_.ep_group; }
  [[nodiscard]] Observer* observer() const { return options_.observer; }
  [[nodiscard]] bool is_recording() const { return tape() != nullptr && tape()->is_recording(); }
  // Each of those three needs the values inside a composite op.
  [[nodiscard]] bool may_fuse() const {
    return tape() == nullptr && ep_group() == nullptr && observer() == nullptr;
  }
  // The composite ops that have a fused backward step, if there is a tape and the backend has any.
  [[nodiscard]] Backward* training_fusions() const {
    const bool fuses = tape() != nullptr && ep_group() == nullptr && backend().backward().fuses();
    return fuses ? &backend().backward() : nullptr;
  }
  void enter(Size layer, SublayerKind kind) {
    if (options_.before_sublayer) options_.before_sublayer(*this, layer, kind);
  }

  // With a gradient while a tape records, unless it holds integers.
  [[nodiscard]] Tensor tensor(Size rows, Size cols, Format format) const;
  [[nodiscard]] Tensor tensor(Size rows, Size cols) const {
    return tensor(rows, cols, backend().activation_format());
  }
  // Room for a result that takes x's place. A tape keeps x's values, and only the gradient is
  // shared.
  [[nodiscard]] Tensor overwrite(Tensor x) const;

  // Keeps an op's backward step, if a tape records.
  template <class Step>
  void record(Step step) {
    if (is_recording()) tape()->record(std::move(step));
  }

 private:
  const StepScope& step_;
  StepPlan plan_;
  PassOptions options_;
};

}  // namespace kogia
