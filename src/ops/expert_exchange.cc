// Expert parallelism: each slot's row travels to the rank that holds its expert (dispatch), and its
// result travels back (combine). Gradients take the same two ways in the opposite order. The way
// out overlaps with the shared expert, and each wave's way back with the next wave.

#include "ops/expert_exchange.h"

#include "comm/ranks.h"
#include "ops/expert_parallel_group.h"
#include "ops/expert_slots.h"
#include "ops/expert_waves.h"

namespace kogia {
namespace {

constexpr Size most_waves = 4;
constexpr Size least_wave_slots = 128;

// A rank's own slots are ordered by expert, and so by the rank that they go to. Its guests, the
// slots that come to its experts, are ordered by expert and then by the rank that they came from.
class Exchange {
 public:
  Exchange(Pass& pass, std::span<const std::int32_t> own_ends)
      : pass_(pass),
        ranks_(pass.ep_group()->ranks),
        readers_(pass.ep_group()->readers),
        own_ends_(own_ends),
        held_(experts_at(ranks_.rank())),
        guest_starts_(pass.arena().array<Size>(held_count() * readers_ + 1)) {}

  [[nodiscard]] Interval held() const { return held_; }
  [[nodiscard]] Size held_count() const { return held_.end - held_.begin; }
  // Those before the held expert of this index.
  [[nodiscard]] Size guests_before(Size index) const { return guest_starts_[index * readers_]; }

  void send_out(Tensor own) const {
    const auto timed = pass_.timed("exchange");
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

  // Waits for the guests, and finds their places.
  [[nodiscard]] std::vector<RankMessage> receive_guests() const {
    const auto timed = pass_.timed("exchange");
    std::vector<RankMessage> messages(readers_);
    for (int from = 0; from < readers_; ++from) {
      messages[from] = ranks_.receive(from, Channel::activations);
    }
    guest_starts_[0] = 0;
    for (Size run = 0; run < held_count() * readers_; ++run) {
      guest_starts_[run + 1] = guest_starts_[run] + messages[run % readers_].take<Size>();
    }
    return messages;
  }

  void seat(std::vector<RankMessage> messages, Tensor guests) const {
    for (Size run = 0; run < held_count() * readers_; ++run) {
      const std::span<float> rows = guest_rows(guests, run);
      std::ranges::copy(messages[run % readers_].take<float>(std::ssize(rows)), rows.begin());
    }
  }

  // Those of some held experts, by their indices.
  void send_back(Tensor guests, Interval indices) const {
    const auto timed = pass_.timed("exchange");
    for (int to = 0; to < readers_; ++to) {
      Size values = 0;
      for (Size i = indices.begin; i < indices.end; ++i)
        values += std::ssize(guest_rows(guests, i * readers_ + to));
      if (values == 0) continue;
      RankMessage message;
      auto next = message.room<float>(values).begin();
      for (Size i = indices.begin; i < indices.end; ++i)
        next = std::ranges::copy(guest_rows(guests, i * readers_ + to), next).out;
      ranks_.send(to, Channel::activations, std::move(message));
    }
  }

  void receive_own(Tensor own) const {
    const auto timed = pass_.timed("exchange");
    for (int from = 0; from < ranks_.count(); ++from) {
      for (Interval left = slots_at(from); left.begin < left.end;) {
        RankMessage wave = ranks_.receive(from, Channel::activations);
        const Tensor rows = wave.take_rows(own.cols);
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
  [[nodiscard]] std::span<float> guest_rows(Tensor guests, Size run) const {
    return {guests.row(guest_starts_[run]), guests.row(guest_starts_[run + 1])};
  }

  Pass& pass_;
  Ranks& ranks_;
  int readers_;
  std::span<const std::int32_t> own_ends_;
  Interval held_;
  std::span<Size> guest_starts_;  // of each run: one held expert's slots from one rank
};

// A tape keeps the inputs. Without one, the results take their place.
Tensor room_for_results(Pass& pass, Tensor inputs) {
  return pass.has_tape() ? pass.tensor(inputs.rows, inputs.cols) : inputs;
}

void serve_guests(Pass& pass, const Exchange& exchange, std::span<const Expert> experts,
                  float limit, Tensor own_results) {
  const Size held = exchange.held_count();
  std::vector<RankMessage> messages = exchange.receive_guests();
  const Tensor guests = pass.tensor(exchange.guests_before(held), own_results.cols);
  exchange.seat(std::move(messages), guests);
  pass.record([exchange, guests, held] { exchange.send_back(guests.gradient(), {0, held}); });

  const Tensor results = room_for_results(pass, guests);
  const auto shares = pass.arena().array<ExpertShare>(held);
  for (Size i = 0; i < held; ++i) {
    shares[i] = {&experts[exchange.held().begin + i], exchange.guests_before(i),
                 exchange.guests_before(i + 1) - exchange.guests_before(i)};
  }
  const Size waves = std::clamp<Size>(guests.rows / least_wave_slots, 1, most_waves);
  for (Size wave = 0; wave < waves; ++wave) {
    const Interval indices = experts_of(wave, waves, held);
    run_shares(pass, shares.subspan(indices.begin, indices.end - indices.begin), guests, nullptr,
               limit, results);
    pass.device().check_files();
    exchange.send_back(results, indices);
  }
  exchange.receive_own(own_results);
  pass.record([exchange, own_results, results] {
    exchange.send_out(own_results.gradient());
    exchange.seat(exchange.receive_guests(), results.gradient());
  });
}

}  // namespace

Tensor exchange_with_experts(Pass& pass, Tensor x, const Routes& routes,
                             std::span<const Expert> experts, float limit) {
  const auto timed = pass.timed("combine");
  const Tensor out = pass.tensor(x.rows, x.cols);
  const Slots slots = assign_slots(pass.arena(), routes.experts, std::ssize(experts));
  const Exchange exchange(pass, slots.ends);
  const Tensor sent = dispatch(pass, x, slots.of_routes);
  exchange.send_out(sent);
  pass.record([exchange, sent] { exchange.receive_own(sent.gradient()); });
  pass.defer([=, &pass, weights = routes.weights] {
    const auto timed_too = pass.timed("combine");
    const Tensor results = room_for_results(pass, sent);
    serve_guests(pass, exchange, experts, limit, results);
    combine(pass, results, slots.of_routes, weights, out);
  });
  return out;
}

}  // namespace kogia
