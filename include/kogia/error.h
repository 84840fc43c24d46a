#pragma once

#include <stdexcept>

namespace kogia {

// Every failure that input can cause. The message names the file, key or tensor, and the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kogia
