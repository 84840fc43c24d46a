#pragma once

#include <gtest/gtest.h>

#include "random_matrix.h"
#include "sets_and_twin.h"

namespace kogia::test {

using Floats = std::vector<float>;

inline FloatView view(Floats& values, Size cols) {
  return {values.data(), std::ssize(values) / cols, cols, cols};
}

// Runs on each instruction set that the processor has.
class Kernel : public testing::TestWithParam<const Kernels*> {
 protected:
  // The oldest set that promises them, which may be this one.
  [[nodiscard]] const Kernels& with_same_bits() const {
    return **std::ranges::find(available_kernels(), kernels.numerics, &Kernels::name);
  }

  const Kernels& kernels = *GetParam();
  Arena arena;
  std::mt19937 random{1};
};

inline std::string name_of_set(const testing::TestParamInfo<const Kernels*>& set) {
  std::string name(set.param->name);
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace kogia::test
