#include "text/jinja/loop.h"

namespace kogia::jinja {

Loop::Loop(const Value& source, const Condition* condition)
    : source_(source.kind == Kind::range ? source : Value(items_of(source))),
      count_(length(source_)),
      condition_(condition),
      filtered_(condition != nullptr) {}

bool Loop::has(std::size_t position) {
  if (!filtered_) return position < count_;
  while (position >= kept_.size() && tried_ < count_) {
    if (!condition_) unsupported("using 'loop' after its loop has ended");
    const Value item = element(source_, tried_++);
    if ((*condition_)(item)) kept_.push(item);
  }
  return position < kept_.size();
}

Value Loop::at(std::size_t position) const {
  return filtered_ ? kept_[position] : element(source_, position);
}

std::size_t Loop::size() {
  has(count_);
  return filtered_ ? kept_.size() : count_;
}

Value Loop::attribute(const Text& name) {
  const std::string_view key = name.view();
  if (key == "index0") return integer(index);
  if (key == "index") return integer(index + 1);
  if (key == "first") return boolean(index == 0);
  if (key == "last") return boolean(!has(index + 1));
  if (key == "length") return integer(size());
  if (key == "revindex") return integer(size() - index);
  if (key == "revindex0") return integer(size() - index - 1);
  if (key == "previtem" && index > 0) return at(index - 1);
  if (key == "nextitem" && has(index + 1)) return at(index + 1);
  if (key == "depth") return integer(1);
  if (key == "depth0") return integer(0);
  return undefined(name);
}

}  // namespace kogia::jinja
