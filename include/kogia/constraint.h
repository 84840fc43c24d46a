#pragma once

#include <cstdint>
#include <vector>

namespace kogia {

// Limits what one reply may say, token by token. It follows that reply, so it serves no other.
class Constraint {
 public:
  Constraint() = default;
  Constraint(const Constraint&) = delete;
  Constraint& operator=(const Constraint&) = delete;
  virtual ~Constraint() = default;

  // Whether each id may come next; ids past its end may not. Null if any may. It allows an
  // end-of-text id only where the reply is whole. Valid until the next call of either function.
  virtual const std::vector<bool>* allowed() = 0;
  virtual void accept(std::int32_t id) = 0;
};

}  // namespace kogia
