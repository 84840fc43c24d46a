#include "model/objective.h"

#include <cmath>
#include <deque>
#include <optional>

#include "comm/ranks.h"
#include "ops/loss.h"
#include "ops/parallel/expert_parallel_group.h"

namespace kogia {
namespace {

// Depth 0 is the model itself.
bool has_target(const Excerpt& excerpt, Size input, Size depth) {
  const Size before = input + depth;  // the target
  return before + 1 < std::ssize(excerpt.tokens) &&
         (excerpt.weights.empty() || (before < excerpt.inputs && excerpt.weights[before] != 0));
}

Size targets_at(const Excerpt& excerpt, Size depth) {
  Size count = 0;
  for (Size i = 0; i < excerpt.inputs; ++i) count += has_target(excerpt, i, depth) ? 1 : 0;
  return count;
}

// About what a tape keeps of one token in one layer.
Size kept_bytes(const ModelConfig& config) {
  const AttentionConfig& attention = config.attention;
  const FeedForwardConfig& feed_forward = config.feed_forward;
  const Size chosen =
      config.layers.back().feed_forward == FeedForwardKind::dense ? 0 : config.router.chosen;
  const Size hidden = chosen == 0 ? feed_forward.dense_width
                                  : chosen * feed_forward.expert_width + feed_forward.shared_width;
  return 4 * (2 * attention.heads * (attention.head_width + attention.latent_rank) + 3 * hidden +
              2 * (chosen + config.hyper.streams + 4) * config.width);
}

// For each input of each excerpt, the token `distance` further on. Past a document's end the id is
// a stand-in: no later token has a target at that depth.
std::span<const TokenId> tokens_ahead(Arena& arena, std::span<const Excerpt> excerpts, Size inputs,
                                      Size distance) {
  const auto ids = arena.array<TokenId>(inputs);
  auto next = ids.begin();
  for (const Excerpt& excerpt : excerpts) {
    for (Size i = distance; i < distance + excerpt.inputs; ++i) {
      *next++ = i < std::ssize(excerpt.tokens) ? excerpt.tokens[i] : 0;
    }
  }
  return ids;
}

// DSpark learns from blocks that lie end to end, so it has about as many slots as there are inputs.
Size slots_in(const Excerpt& excerpt, Size block) { return excerpt.inputs / block * block; }

// Later slots count less, since they are of use only if those before them are right.
float slot_weight(const Excerpt& excerpt, Size index, Size block) {
  return has_target(excerpt, index, 0) ? std::exp(-static_cast<float>(index % block) / 4) : 0;
}

using MicroBatch = std::span<const Excerpt>;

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

  Batch(Backend& backend, const Transformer& model, std::span<const Excerpt> excerpts,
        const Objective& objective, Ranks* ranks, const Transformer* teacher)
      : backend_(backend),
        model_(model),
        teacher_(objective.distills ? teacher : nullptr),
        excerpts_(excerpts),
        groups_(ranks != nullptr ? own_micro_batches(excerpts, objective.micro_tokens, *ranks)
                                 : micro_batches(excerpts, objective.micro_tokens)),
        objective_(objective),
        layers_(std::ssize(model.config().layers)),
        block_(objective.trains_drafters && model.dspark() != nullptr ? model.config().dspark.block
                                                                      : 0),
        depths_(block_ > 0 || !objective.trains_drafters ? 0 : std::ssize(model.config().drafters)),
        targets_(depths_ + 1),
        losses_(depths_ + 1) {
    if (ranks != nullptr && objective.shares_experts)
      ep_group_.emplace(ExpertParallelGroup{*ranks, ranks->count()});
    for (const Excerpt& excerpt : excerpts) {
      for (Size depth = 0; depth <= depths_; ++depth) targets_[depth] += targets_at(excerpt, depth);
      for (Size i = 0; block_ > 0 && i < slots_in(excerpt, block_); ++i)
        all_slots_weight_ += slot_weight(excerpt, i, block_);
    }
    measured_.expert_load.resize(layers_ + std::ssize(model.config().drafters));
    const Size inputs = inputs_of(excerpts);
    // Ranks exchange with experts whenever a layer runs, so all must recompute the same layers.
    if (ranks != nullptr) {
      planned_inputs_ = std::min(objective.micro_tokens, inputs);
      for (const Excerpt& one : excerpts) planned_inputs_ = std::max(planned_inputs_, one.inputs);
    }
    if (objective.gives_losses) measured_.losses.resize(inputs);
    if (objective.gives_routes) measured_.routes.resize(inputs * layers_ * chosen());
    if (objective.gives_squares) measured_.residual_squares.resize(layers_);
    measured_.gradient_squares = measured_.residual_squares;
    train_context_ = {objective.indexer, share_of(inputs), objective.balance_weight, &measured_};
  }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    backend_.host().give_routes = nullptr;
    backend_.backward().drop_reports();
  }

  Measurements run(bool with_gradients, const Finished& finished) {
    for (const MicroBatch& group : groups_) {
      run_group(group, with_gradients, &group == &groups_.back() ? finished : nullptr);
    }
    if (finished) finished(before_all_layers);
    backend_.wait();
    for (const ScoredGroup& group : scored_) add_losses(group);
    measured_.targets = targets_[0];
    measured_.loss =
        losses_[0] / (is_weighted() ? 1 : static_cast<double>(std::max<Size>(targets_[0], 1)));
    for (Size depth = 1; depth <= depths_; ++depth) {
      measured_.drafter_loss += losses_[depth] * share_of(targets_[depth] * depths_);
    }
    return measured_;
  }

 private:
  // A micro-batch's inputs that are scored at one depth.
  struct Scored {
    std::vector<std::int32_t> rows;
    std::vector<TokenId> targets;
    std::vector<float> weights;
    std::vector<float> losses;

    IndexView row_view() { return {rows.data(), std::ssize(rows), 1, 1}; }
  };

  struct ScoredGroup {
    Size first_input;  // in the batch
    std::vector<Scored> depths{};
  };

  static float share_of(Size count) { return 1 / static_cast<float>(std::max<Size>(count, 1)); }
  [[nodiscard]] Size chosen() const { return model_.config().router.chosen; }
  [[nodiscard]] bool is_weighted() const {
    return !excerpts_.empty() && !excerpts_[0].weights.empty();
  }

  // Without weights nearly all have a target, so the others keep their rows.
  [[nodiscard]] Scored scored_at(MicroBatch group, Size depth) const {
    const float share = depth == 0
                            ? share_of(targets_[0])
                            : objective_.drafter_weight * share_of(targets_[depth] * depths_);
    Scored scored;
    for (std::int32_t row = 0; const Excerpt& excerpt : group) {
      for (Size i = 0; i < excerpt.inputs; ++i, ++row) {
        const bool counts = has_target(excerpt, i, depth);
        if (!counts && is_weighted()) continue;
        scored.rows.push_back(row);
        scored.targets.push_back(counts ? excerpt.tokens[i + 1 + depth] : no_target);
        scored.weights.push_back(depth == 0 && is_weighted() ? excerpt.weights[i] : share);
      }
    }
    scored.losses.resize(scored.rows.size());
    return scored;
  }

  void plan_recomputing(Size inputs) {
    const Size fitting = objective_.fitting_layers > 0 ? objective_.fitting_layers
                         : objective_.activation_bytes == 0 || inputs == 0
                             ? layers_ + 3
                             : objective_.activation_bytes / (inputs * kept_bytes(model_.config()));
    train_context_.recomputes_attention = fitting < 3;
    train_context_.recomputed_layers = recomputed_layers(objective_, layers_, fitting);
  }

  // For a group whose first input is the batch's `first`.
  void exchange_routes(MicroBatch group, Size first) {
    if (objective_.gives_routes) {
      train_context_.take_routes = [this, first](Size layer, IndexView experts) {
        for (Size t = 0; t < experts.rows; ++t) {
          std::copy_n(experts.row(t), chosen(),
                      &measured_.routes[((first + t) * layers_ + layer) * chosen()]);
        }
      };
    }
    backend_.host().give_routes = nullptr;
    if (group.empty() || group[0].routes.empty()) return;
    backend_.host().give_routes = [this, group](Size layer, IndexView experts) {
      for (Size t = 0; const Excerpt& excerpt : group) {
        for (Size i = 0; i < excerpt.inputs; ++i)
          std::copy_n(&excerpt.routes[(i * layers_ + layer) * chosen()], chosen(),
                      experts.row(t++));
      }
    };
  }

  // Only its last states are kept, and its head runs with the student's.
  TeacherRows ask_teacher(const StepScope& step, std::span<const Segment> segments,
                          IndexView rows) {
    if (teacher_ == nullptr || rows.rows == 0) return {};
    const Size layers = std::ssize(teacher_->config().layers);
    of_teacher_.expert_load.resize(layers);
    const TrainContext context{.indexer = IndexerStage::fixed, .measurements = &of_teacher_};
    Tape tape(backend_, context);
    Pass pass(step, segments, {&tape});
    const Tensor states = backend_.tensor(rows.rows, teacher_->config().width);
    const Pass::Scope scope(pass);
    const Carry carry = teacher_->forward(pass, teacher_->embed(pass), {0, layers});
    backend_.copy(gather(pass, teacher_->final_state(pass, carry), rows), states);
    return {states, &teacher_->head()};
  }

  void run_group(MicroBatch group, bool with_gradients, const Finished& finished) {
    std::vector<Segment> segments;
    for (const Excerpt& excerpt : group) {
      segments.push_back({.ids = excerpt.tokens.first(excerpt.inputs), .wanted = excerpt.inputs});
    }
    if (segments.empty()) segments.emplace_back();
    const Size first =
        group.empty() ? 0 : inputs_of(excerpts_.first(group.data() - excerpts_.data()));
    exchange_routes(group, first);
    plan_recomputing(planned_inputs_ > 0 ? planned_inputs_ : inputs_of(group));
    std::vector<Scored>& scored = scored_.emplace_back(ScoredGroup{first}).depths;
    for (Size depth = 0; depth <= depths_; ++depth) scored.push_back(scored_at(group, depth));
    Tape tape(backend_, train_context_);
    // The backward pass gets here when it has left the layer.
    const Finished enter = [&](Size layer) {
      if (finished) tape.record([&finished, layer](Backward&) { finished(layer); });
    };
    const auto before_sublayer = [&](Pass& /*pass*/, Size layer, SublayerKind kind) {
      if (kind == SublayerKind::attention && layer < layers_) enter(layer);
    };
    const StepScope step(backend_, inputs_of(group));
    Pass pass(step, segments, {&tape, ep_group_ ? &*ep_group_ : nullptr, nullptr, before_sublayer});
    Pass of_slots(pass, {}, pass.ep_group());
    const TeacherRows teacher = ask_teacher(step, segments, scored[0].row_view());
    const auto run = [&] { forward(pass, of_slots, group, scored, teacher, enter); };
    with_gradients ? tape.backpropagate(run) : run();
    backend_.submit();
  }

  void add_losses(const ScoredGroup& group) {
    for (Size depth = 0; depth <= depths_; ++depth) {
      const auto& [rows, targets, weights, losses] = group.depths[depth];
      for (std::size_t i = 0; i < rows.size(); ++i) {
        losses_[depth] += depth == 0 && is_weighted() ? weights[i] * losses[i] : losses[i];
        if (depth == 0 && objective_.gives_losses)
          measured_.losses[group.first_input + rows[i]] = losses[i];
      }
    }
  }

  // A drafter's layer starts before its input is made, so `enter` is called for it here.
  void forward(Pass& pass, Pass& of_slots, MicroBatch group, std::span<Scored> scored,
               const TeacherRows& teacher, const Finished& enter) {
    Carry carry = model_.forward(pass, model_.embed(pass), {0, layers_});
    for (Size depth = 0; depth <= depths_; ++depth) {
      if (depth > 0) {
        const Size layer = layers_ + depth - 1;
        enter(layer);
        const PlanTable<TokenId> successors =
            pass.plan().table_of(tokens_ahead(pass.arena(), group, inputs_of(group), depth));
        carry = model_.drafter_input(pass, carry.residual, successors, depth);
        carry = model_.forward(pass, carry, {layer, layer + 1});
      }
      Scored& own = scored[depth];
      const Tensor states = model_.final_state(pass, carry, depth);
      const Tensor read = is_weighted() ? scale(pass, keep_rows(pass, states, own.row_view()),
                                                1 / objective_.temperature)
                                        : states;
      token_loss(pass, read, model_.head(), {{}, own.targets, own.weights, own.losses},
                 depth == 0 ? teacher : TeacherRows{});
      if (block_ > 0) forward_dspark(of_slots, group, carry.taps, states, enter);
    }
  }

  // A slot has an input's position and target, and that input is the token before its draft.
  void forward_dspark(Pass& pass, MicroBatch group, Tensor taps, Tensor trunk_states,
                      const Finished& enter) {
    const Dspark& dspark = *model_.dspark();
    Arena& arena = pass.arena();
    const Size inputs = inputs_of(group);
    const auto segments = arena.array<Segment>(std::max<Size>(std::ssize(group), 1));
    std::ranges::fill(segments, Segment{});
    const auto rows = arena.matrix<std::int32_t>(inputs, 1);
    const auto ids = arena.array<TokenId>(inputs);
    const auto previous = arena.array<TokenId>(inputs);
    const auto targets = arena.array<TokenId>(inputs);
    const auto shares = arena.array<float>(inputs);
    Size slots = 0;
    Size used = 0;  // segments
    for (Size first = 0; const Excerpt& excerpt : group) {
      const Size count = slots_in(excerpt, block_);
      if (count > 0) segments[used++] = {.ids = ids.subspan(slots, count), .wanted = count};
      for (Size i = 0; i < count; ++i, ++slots) {
        const float weight = slot_weight(excerpt, i, block_);
        rows.data[slots] = static_cast<std::int32_t>(first + i);
        ids[slots] = previous[slots] = excerpt.tokens[i];
        targets[slots] = weight > 0 ? excerpt.tokens[i + 1] : no_target;
        shares[slots] = weight > 0 ? static_cast<float>(weight / all_slots_weight_) : 0;
      }
      first += excerpt.inputs;
    }
    dspark.add_noise(ids.first(slots));
    pass.replan(segments.first(std::max<Size>(used, 1)));

    enter(layers_);
    Carry carry = model_.embed_slots(pass);
    carry.context = dspark.context(pass, gather(pass, taps, rows.row_range(0, slots)));
    for (Size layer = layers_; layer < layers_ + std::ssize(model_.config().drafters); ++layer) {
      if (layer > layers_) enter(layer);
      carry = model_.forward(pass, carry, {layer, layer + 1});
    }
    const Tensor states = dspark.states(pass, carry);
    const Tensor of_trunk = gather(pass, trunk_states, rows.row_range(0, slots)).detached();
    const auto operands = [=, &pass, &dspark](Size first, Size count) {
      const Tensor own = states.row_range(first, count);
      const Dspark::Prediction drafted =
          dspark.predict(pass, own, dspark.first_logits(pass, own), previous.subspan(first, count));
      return DraftLossJob{drafted.logits, drafted.confidence,
                          matmul(pass, of_trunk.row_range(first, count), dspark.head())};
    };
    draft_loss(pass, model_.config().vocabulary, operands, targets.first(slots),
               shares.first(slots), objective_.drafter_weight, measured_.drafter_loss);
  }

  Backend& backend_;
  const Transformer& model_;
  const Transformer* teacher_;
  std::span<const Excerpt> excerpts_;
  Size planned_inputs_ = 0;  // the most in any rank's micro-batch; 0 for one rank
  std::vector<MicroBatch> groups_;
  std::optional<ExpertParallelGroup> ep_group_;
  const Objective& objective_;
  Size layers_;
  Size block_;   // DSpark's, or 0
  Size depths_;  // MTP's
  double all_slots_weight_ = 0;
  std::vector<Size> targets_;
  std::deque<ScoredGroup> scored_;
  std::vector<double> losses_;
  Measurements measured_;
  Measurements of_teacher_;  // unread, but a GPU reports to it as late as the batch's end
  TrainContext train_context_;
};

}  // namespace

// A layer that runs again needs room for its values, and about as much for gradients and for the
// other layers' inputs.
Size recomputed_layers(const Objective& objective, Size layers, Size fitting) {
  if (objective.recompute || fitting < 3) return std::numeric_limits<Size>::max();
  return fitting >= layers ? 0 : layers + 1 - fitting;
}

Measurements add_gradients(Backend& backend, const Transformer& model,
                           std::span<const Excerpt> batch, const Objective& objective, Ranks* ranks,
                           const std::function<void(Size layer)>& finished,
                           const Transformer* teacher) {
  return Batch(backend, model, batch, objective, ranks, teacher).run(true, finished);
}

Measurements evaluate(Backend& backend, const Transformer& model, std::span<const Excerpt> batch,
                      const Objective& objective, Ranks* ranks, const Transformer* teacher) {
  return Batch(backend, model, batch, objective, ranks, teacher).run(false, {});
}

}  // namespace kogia
