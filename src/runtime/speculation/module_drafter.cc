#include "runtime/speculation/module_drafter.h"

namespace kogia {

ModuleDrafter::ModuleDrafter(Engine& engine)
    : engine_(engine), width_(engine.model().stream_width()), cache_(engine.new_drafter_cache()) {}

Size ModuleDrafter::reach() const {
  constexpr Size longest = 512;
  const Size window = engine_.config().drafters[0].window;
  return window > 0 ? std::min(window, longest) : longest;
}

void ModuleDrafter::observe(Tensor states, Size position, Size most) {
  if (position != end_) unread_.clear();
  for (Size t = 0; t < states.rows; ++t) {
    unread_.insert(unread_.end(), states.row(t), states.row(t) + width_);
  }
  // In steps, so that the rows are not moved for every token.
  const Size dropped = unread() > most + most / 2 ? unread() - most : 0;
  unread_.erase(unread_.begin(), unread_.begin() + dropped * width_);
  if (position != end_ || dropped > 0) cache_.rewind(0);
  end_ = position + states.rows;
}

std::span<const float> ModuleDrafter::logits(std::span<const TokenId> tokens) {
  const Transformer& model = engine_.model();
  const Size layer = std::ssize(model.config().layers);
  const Segment segment{.cache = &cache_, .length = unread(), .wanted = 1};
  const std::span<const TokenId> successors = tokens.last(segment.length);
  Pass pass(engine_.device(), {&segment, 1}, successors);
  const Tensor streams = pass.from_host({unread_.data(), segment.length, width_, width_});
  const Tensor last = pass.arena().matrix(1, width_);
  run_layers(engine_.device(), model, {{&segment, 1}, successors, {layer, layer + 1}},
             pass.to_host(model.drafter_input(pass, streams, successors, 1)), last,
             [](double /*share*/) {});
  const Tensor row = pass.to_host(model.logits(pass, pass.from_host(last), 1));
  logits_.assign(row.data, row.data + row.cols);
  cache_.advance(segment.length);
  unread_.clear();
  return logits_;
}

}  // namespace kogia
