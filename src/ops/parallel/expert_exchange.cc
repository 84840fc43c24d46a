// Expert parallelism, an all-to-all: each slot's row travels to the rank that holds its expert
// (dispatch), and its result travels back (combine). Gradients take the same two ways in the
// opposite order. The way out overlaps with the shared expert, and each wave's way back with the
// next wave.

#include "ops/parallel/expert_exchange.h"

#include "comm/ranks.h"
#include "ops/moe/moe.h"
#include "ops/parallel/expert_parallel_group.h"

namespace kogia {
namespace {

constexpr Size most_waves = 4;
constexpr Size least_wave_slots = 128;

// A rank's own slots are ordered by expert, and so by the rank that they go to. The slots that it
// receives are ordered by expert and then by the rank that they came from.
class Exchange {
 public:
  Exchange(Pass& pass, std::span<const std::int32_t> own_ends)
      : pass_(pass),
        ranks_(pass.ep_group()->ranks),
        readers_(pass.ep_group()->readers),
        own_ends_(own_ends),
        held_(experts_at(ranks_.rank())),
        received_starts_(pass.arena().array<Size>(held_count() * readers_ + 1)) {}

  [[nodiscard]] Interval held() const { return held_; }
  [[nodiscard]] Size held_count() const { return held_.end - held_.begin; }
  // Those before the held expert of this index.
  [[nodiscard]] Size received_before(Size index) const {
    return received_starts_[index * readers_];
  }

  void send_slots(FloatView own) const {
    const auto timed = pass_.backend().timed("exchange");
    for (int to = 0; to < ranks_.count() && ranks_.rank() < readers_; ++to) {
      const Interval experts = experts_at(to);
      RankMessage message;
      for (Size e = experts.begin; e < experts.end; ++e)
        message.put(own_before(e + 1) - own_before(e));
      const Interval slots = slots_at(to);
      message.put_all(std::span(own.row(slots.begin), own.row(slots.end)));
      ranks_.send(to, Channel::activations, std::move(message));
    }
  }

  // Waits for the slots of its experts, and finds their places.
  [[nodiscard]] std::vector<RankMessage> receive_slots() const {
    const auto timed = pass_.backend().timed("exchange");
    std::vector<RankMessage> messages(readers_);
    for (int from = 0; from < readers_; ++from) {
      messages[from] = ranks_.receive(from, Channel::activations);
    }
    received_starts_[0] = 0;
    for (Size run = 0; run < held_count() * readers_; ++run) {
      received_starts_[run + 1] = received_starts_[run] + messages[run % readers_].take<Size>();
    }
    return messages;
  }

  void unpack(std::vector<RankMessage> messages, FloatView received) const {
    for (Size run = 0; run < held_count() * readers_; ++run) {
      const std::span<float> rows = received_rows(received, run);
      std::ranges::copy(messages[run % readers_].take<float>(std::ssize(rows)), rows.begin());
    }
  }

  // Those of some held experts, by their indices.
  void send_results(FloatView received, Interval indices) const {
    const auto timed = pass_.backend().timed("exchange");
    for (int to = 0; to < readers_; ++to) {
      Size values = 0;
      for (Size i = indices.begin; i < indices.end; ++i)
        values += std::ssize(received_rows(received, i * readers_ + to));
      if (values == 0) continue;
      RankMessage message;
      auto next = message.allocate<float>(values).begin();
      for (Size i = indices.begin; i < indices.end; ++i)
        next = std::ranges::copy(received_rows(received, i * readers_ + to), next).out;
      ranks_.send(to, Channel::activations, std::move(message));
    }
  }

  void receive_results(FloatView own) const {
    const auto timed = pass_.backend().timed("exchange");
    for (int from = 0; from < ranks_.count(); ++from) {
      for (Interval left = slots_at(from); left.begin < left.end;) {
        RankMessage wave = ranks_.receive(from, Channel::activations);
        const FloatView rows = wave.take_rows(own.cols);
        std::copy_n(rows.data, rows.rows * rows.cols, own.row(left.begin));
        left.begin += rows.rows;
      }
    }
  }

 private:
  [[nodiscard]] Interval experts_at(int rank) const {
    return experts_of(rank, ranks_.count(), std::ssize(own_ends_));
  }
  [[nodiscard]] Size own_before(Size expert) const {
    return expert > 0 ? own_ends_[expert - 1] : 0;
  }
  [[nodiscard]] Interval slots_at(int rank) const {
    return {own_before(experts_at(rank).begin), own_before(experts_at(rank).end)};
  }
  [[nodiscard]] std::span<float> received_rows(FloatView received, Size run) const {
    return {received.row(received_starts_[run]), received.row(received_starts_[run + 1])};
  }

  Pass& pass_;
  Ranks& ranks_;
  int readers_;
  std::span<const std::int32_t> own_ends_;
  Interval held_;
  std::span<Size> received_starts_;  // of each run: one held expert's slots from one rank
};

// A tape keeps the inputs. Without one, the results take their place.
Tensor room_for_results(Pass& pass, Tensor inputs) {
  return pass.is_recording() ? pass.tensor(inputs.rows, inputs.cols) : inputs;
}

void run_received(Pass& pass, const Exchange& exchange, std::span<const Expert> experts,
                  float limit, Tensor own_results) {
  const Size held = exchange.held_count();
  std::vector<RankMessage> messages = exchange.receive_slots();
  const Tensor received = pass.tensor(exchange.received_before(held), own_results.cols);
  exchange.unpack(std::move(messages), received.host());
  pass.record([exchange, received, held](Backward&) {
    exchange.send_results(received.gradient().host(), {0, held});
  });

  const Tensor results = room_for_results(pass, received);
  const Size waves = std::clamp<Size>(received.rows / least_wave_slots, 1, most_waves);
  for (Size wave = 0; wave < waves; ++wave) {
    const Interval some = experts_of(wave, waves, held);
    const auto rows_of = [&](Size i) {
      return Interval{exchange.received_before(some.begin + i),
                      exchange.received_before(some.begin + i + 1)};
    };
    run_sorted(pass, received,
               experts.subspan(exchange.held().begin + some.begin, some.end - some.begin), rows_of,
               limit, results);
    pass.backend().host().check_files();
    exchange.send_results(results.host(), some);
  }
  exchange.receive_results(own_results.host());
  pass.record([exchange, own_results, results](Backward&) {
    exchange.send_slots(own_results.gradient().host());
    exchange.unpack(exchange.receive_slots(), results.gradient().host());
  });
}

}  // namespace

Tensor exchange_with_experts(Pass& pass, Tensor x, const Routes& routes,
                             std::span<const Expert> experts, float limit,
                             const std::function<void()>& meanwhile) {
  const auto timed = pass.backend().timed("combine");
  const Tensor out = pass.tensor(x.rows, x.cols);
  const Slots slots = slots_of(pass, routes, std::ssize(experts));
  const Exchange exchange(pass, slots.ends);
  const Tensor sent = dispatch(pass, x, slots);
  exchange.send_slots(sent.host());
  pass.record([exchange, sent](Backward&) { exchange.receive_results(sent.gradient().host()); });
  meanwhile();
  const Tensor results = room_for_results(pass, sent);
  run_received(pass, exchange, experts, limit, results);
  combine(pass, results, slots, routes.weights, out);
  return out;
}

}  // namespace kogia
