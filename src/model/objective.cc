#include "model/objective.h"

#include <numeric>

#include "ops/loss.h"

namespace kogia {
namespace {

// Depth 0 is the model itself.
Size targets_at(const Excerpt& excerpt, Size depth) {
  return std::clamp<Size>(std::ssize(excerpt.tokens) - 1 - depth, 0, excerpt.inputs);
}

// For each input of each excerpt, the token `distance` further on.
std::span<const TokenId> tokens_ahead(Arena& arena, std::span<const Excerpt> excerpts, Size inputs,
                                      Size distance, TokenId missing) {
  const auto ids = arena.array<TokenId>(inputs);
  auto next = ids.begin();
  for (const Excerpt& excerpt : excerpts) {
    for (Size i = distance; i < distance + excerpt.inputs; ++i) {
      *next++ = i < std::ssize(excerpt.tokens) ? excerpt.tokens[i] : missing;
    }
  }
  return ids;
}

class Batch {
 public:
  Batch(Device& device, const Transformer& model, std::span<const Excerpt> excerpts,
        const Objective& objective)
      : device_(device),
        model_(model),
        excerpts_(excerpts),
        objective_(objective),
        depths_(std::ssize(model.config().drafters)),
        targets_(depths_ + 1),
        losses_(depths_ + 1) {
    Size inputs = 0;
    for (const Excerpt& excerpt : excerpts) {
      inputs += excerpt.inputs;
      for (Size depth = 0; depth <= depths_; ++depth) targets_[depth] += targets_at(excerpt, depth);
    }
    measured_.expert_load.resize(model.config().layers.size() + depths_);
    lesson_ = {objective.indexer, share_of(inputs), objective.balance_weight, &measured_};
  }

  Measurements run(bool with_gradients) {
    for (std::span<const Excerpt> left = excerpts_; !left.empty();) {
      std::vector<Segment> segments;
      Size inputs = 0;
      for (const Excerpt& excerpt : left) {
        if (inputs > 0 && inputs + excerpt.inputs > objective_.micro_tokens) break;
        segments.push_back({nullptr, excerpt.inputs});
        inputs += excerpt.inputs;
      }
      const auto group = left.first(segments.size());
      left = left.subspan(segments.size());
      if (inputs == 0) continue;
      const Arena::Scope scope(device_.activations);
      Pass pass(device_, segments, tokens_ahead(device_.activations, group, inputs, 0, 0),
                &lesson_);
      if (with_gradients) {
        pass.learn([&] { forward(pass, group); });
      } else {
        forward(pass, group);
      }
    }
    measured_.targets = targets_[0];
    measured_.loss = losses_[0] / static_cast<double>(std::max<Size>(targets_[0], 1));
    for (Size depth = 1; depth <= depths_; ++depth) {
      measured_.drafter_loss += losses_[depth] * share_of(targets_[depth] * depths_);
    }
    return measured_;
  }

 private:
  static float share_of(Size count) { return 1 / static_cast<float>(std::max<Size>(count, 1)); }

  void forward(Pass& pass, std::span<const Excerpt> group) {
    const auto ahead = [&](Size distance, TokenId missing) {
      return tokens_ahead(pass.arena(), group, std::ssize(pass.ids()), distance, missing);
    };
    const auto through = [&](Tensor streams, Size layer) {
      const auto run = [this, &pass, layer](Tensor x) {
        return model_.forward(pass, x, layer, layer + 1);
      };
      return objective_.recompute ? pass.recomputed(streams, run) : run(streams);
    };
    const Size layers = std::ssize(model_.config().layers);
    Tensor streams = model_.embed(pass);
    for (Size layer = 0; layer < layers; ++layer) streams = through(streams, layer);
    for (Size depth = 0; depth <= depths_; ++depth) {
      if (depth > 0) {
        // Past a document's end the id is a stand-in: no later token has a target at this depth.
        streams = model_.drafter_input(pass, streams, ahead(depth, 0), depth);
        streams = through(streams, layers + depth - 1);
      }
      const float weight = depth == 0
                               ? share_of(targets_[0])
                               : objective_.drafter_weight * share_of(targets_[depth] * depths_);
      cross_entropy(pass, model_.final_state(pass, streams, depth), model_.head(),
                    ahead(depth + 1, no_target), weight, losses_[depth]);
    }
  }

  Device& device_;
  const Transformer& model_;
  std::span<const Excerpt> excerpts_;
  const Objective& objective_;
  Size depths_;
  std::vector<Size> targets_;
  std::vector<double> losses_;
  Measurements measured_;
  Lesson lesson_;
};

}  // namespace

Measurements add_gradients(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                           const Objective& objective) {
  return Batch(device, model, batch, objective).run(true);
}

Measurements evaluate(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                      const Objective& objective) {
  return Batch(device, model, batch, objective).run(false);
}

}  // namespace kogia
