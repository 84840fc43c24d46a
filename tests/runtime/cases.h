#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/support.h"

namespace kogia::test {

// The checkpoints under tests/data/models, made by tools/make_goldens.py, or under another folder.
inline std::vector<std::string> golden_cases(std::string_view folder = "models") {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(data_path(folder))) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

inline std::string case_name(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace kogia::test
