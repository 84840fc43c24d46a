#pragma once

#include <functional>

#include "text/jinja/value.h"

namespace kogia::jinja {

// The `loop` variable. As in Jinja, the loop's condition is tried on an item only when that item is
// needed, so it sees what the body has done to a namespace.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `condition` may be null, and must live until `finish`.
  Loop(const Value& source, const Condition* condition);
  void finish() { condition_ = nullptr; }

  bool has(std::size_t position);
  [[nodiscard]] Value at(std::size_t position) const;
  std::size_t size();
  Value attribute(const Text& name);

  std::size_t index = 0;

 private:
  Value source_;
  std::size_t count_;
  const Condition* condition_;
  bool filtered_;
  std::size_t tried_ = 0;
  List kept_;
};

}  // namespace kogia::jinja
