#pragma once

#include <map>
#include <tuple>

#include "model/transformer.h"

namespace kogia {

// The weights of a model that is in memory, for a second one over them. Both then read the same
// bytes, as those are at the time. `model` and `source`, which it was made from, must outlast it.
class SharedWeights final : public WeightSource {
 public:
  SharedWeights(const Transformer& model, const WeightSource& source) : source_(source) {
    for (const auto& [id, weight] : model.registry().weights) weights_[key_of(id)] = weight;
  }

  Weight find(const WeightId& id, Size /*rows*/, Size /*cols*/) override {
    return weights_.at(key_of(id));
  }
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return source_.files();
  }

 private:
  using Key = std::tuple<Role, Size, Size, bool, WeightPart>;

  static Key key_of(const WeightId& id) { return {id.role, id.layer, id.expert, id.bias, id.part}; }

  const WeightSource& source_;
  std::map<Key, Weight> weights_;
};

}  // namespace kogia
