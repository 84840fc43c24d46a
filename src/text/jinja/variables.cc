#include "text/jinja/variables.h"

#include "base/fail.h"

namespace kogia::jinja {
namespace {

constexpr std::size_t most_variables = 100'000;

}  // namespace

Variables::Frame::Frame(Variables& variables, std::size_t parent) : variables_(variables) {
  const std::size_t begin = variables.ids_.size();
  variables.frames_.push_back({parent, begin, begin, ++variables.frames_made_});
}

Variables::Frame::~Frame() {
  variables_.ids_.resize(variables_.frames_.back().begin);
  variables_.values_.resize(variables_.ids_.size());
  variables_.frames_.pop_back();
}

std::size_t Variables::serial(std::size_t frame) const {
  return frame < frames_.size() ? frames_[frame].serial : 0;
}

std::size_t Variables::find(const Extent& frame, std::size_t id) const {
  if (frame.end - frame.begin >= 32) spend((frame.end - frame.begin) / 32);
  for (std::size_t at = frame.begin; at < frame.end; ++at) {
    if (ids_[at] == id) return at;
  }
  return nowhere;
}

const Value& Variables::get(std::size_t id) const {
  std::size_t passed = 0;
  for (std::size_t frame = top(); frame != nowhere; frame = frames_[frame].parent) {
    if (++passed % 4 == 0) spend(1);
    if (const std::size_t at = find(frames_[frame], id); at != nowhere) return values_[at];
  }
  return globals_[id];
}

void Variables::set(std::size_t id, const Value& value) {
  spend(1);
  if (const std::size_t at = find(frames_.back(), id); at != nowhere) {
    values_[at] = value;
    return;
  }
  if (ids_.size() == most_variables)
    fail("the template has more than {} variables", most_variables);
  ids_.push_back(id);
  values_.push_back(value);
  ++frames_.back().end;
}

}  // namespace kogia::jinja
