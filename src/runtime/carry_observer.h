#pragma once

#include "ops/pass/carry.h"
#include "ops/pass/observer.h"

namespace kogia {

// An observer that also gets what leaves each layer, from run_layers.
class CarryObserver : public Observer {
 public:
  // With all the rows of the pass that it last turned to. It may run passes of its own in the step.
  virtual void left_layer(const StepScope& step, const Carry& carry) = 0;
};

}  // namespace kogia
