#include "model/objective.h"

#include <optional>

#include "comm/ranks.h"
#include "ops/expert_parallel_group.h"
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

using MicroBatch = std::span<const Excerpt>;

Size inputs_of(std::span<const Excerpt> excerpts) {
  Size inputs = 0;
  for (const Excerpt& excerpt : excerpts) inputs += excerpt.inputs;
  return inputs;
}

std::vector<MicroBatch> micro_batches(std::span<const Excerpt> left, Size most_inputs) {
  std::vector<MicroBatch> groups;
  while (!left.empty()) {
    Size inputs = 0;
    std::size_t count = 0;
    while (count < left.size() && (inputs == 0 || inputs + left[count].inputs <= most_inputs)) {
      inputs += left[count++].inputs;
    }
    if (inputs > 0) groups.push_back(left.first(count));
    left = left.subspan(count);
  }
  return groups;
}

// The inputs are cut into equal shares, and an excerpt goes to the rank that has its middle. Each
// pass needs all ranks' experts, so a rank with fewer passes than another gets empty ones.
std::vector<MicroBatch> own_micro_batches(std::span<const Excerpt> left, Size most_inputs,
                                          const Ranks& ranks) {
  const Size total = inputs_of(left);
  std::vector<MicroBatch> own;
  std::size_t passes = 0;
  for (Size rank = 0, dealt = 0; rank < ranks.count(); ++rank) {
    std::size_t count = 0;
    while (count < left.size() &&
           (2 * dealt + left[count].inputs) * ranks.count() <= 2 * total * (rank + 1)) {
      dealt += left[count++].inputs;
    }
    std::vector<MicroBatch> groups = micro_batches(left.first(count), most_inputs);
    left = left.subspan(count);
    passes = std::max(passes, groups.size());
    if (rank == ranks.rank()) own = std::move(groups);
  }
  own.resize(passes);
  return own;
}

class Batch {
 public:
  using Finished = std::function<void(Size)>;

  Batch(Device& device, const Transformer& model, std::span<const Excerpt> excerpts,
        const Objective& objective, Ranks* ranks)
      : device_(device),
        model_(model),
        groups_(ranks != nullptr ? own_micro_batches(excerpts, objective.micro_tokens, *ranks)
                                 : micro_batches(excerpts, objective.micro_tokens)),
        objective_(objective),
        depths_(std::ssize(model.config().drafters)),
        targets_(depths_ + 1),
        losses_(depths_ + 1) {
    if (ranks != nullptr) ep_group_.emplace(ExpertParallelGroup{*ranks, ranks->count()});
    for (const Excerpt& excerpt : excerpts) {
      for (Size depth = 0; depth <= depths_; ++depth) targets_[depth] += targets_at(excerpt, depth);
    }
    measured_.expert_load.resize(model.config().layers.size() + depths_);
    train_context_ = {objective.indexer, share_of(inputs_of(excerpts)), objective.balance_weight,
                      &measured_};
  }

  Measurements run(bool with_gradients, const Finished& finished) {
    for (const MicroBatch& group : groups_) {
      std::vector<Segment> segments;
      for (const Excerpt& excerpt : group) segments.push_back({nullptr, excerpt.inputs});
      if (segments.empty()) segments.emplace_back();
      const Arena::Scope scope(device_.activations);
      Pass pass(device_, segments, tokens_ahead(device_.activations, group, inputs_of(group), 0, 0),
                &train_context_, ep_group_ ? &*ep_group_ : nullptr);
      const Finished tell = &group == &groups_.back() ? finished : nullptr;
      if (with_gradients) {
        pass.learn([&] { forward(pass, group, tell); });
      } else {
        forward(pass, group, tell);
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

  void forward(Pass& pass, MicroBatch group, const Finished& finished) {
    // The backward pass gets here when it has left the layer.
    const auto enter = [&](Size layer) {
      if (finished) pass.record([&finished, layer] { finished(layer); });
    };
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
    for (Size layer = 0; layer < layers; ++layer) {
      enter(layer);
      streams = through(streams, layer);
    }
    for (Size depth = 0; depth <= depths_; ++depth) {
      if (depth > 0) {
        enter(layers + depth - 1);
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
  std::vector<MicroBatch> groups_;
  std::optional<ExpertParallelGroup> ep_group_;
  const Objective& objective_;
  Size depths_;
  std::vector<Size> targets_;
  std::vector<double> losses_;
  Measurements measured_;
  TrainContext train_context_;
};

}  // namespace

Measurements add_gradients(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                           const Objective& objective, Ranks* ranks,
                           const std::function<void(Size layer)>& finished) {
  return Batch(device, model, batch, objective, ranks).run(true, finished);
}

Measurements evaluate(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                      const Objective& objective, Ranks* ranks) {
  return Batch(device, model, batch, objective, ranks).run(false, {});
}

}  // namespace kogia
