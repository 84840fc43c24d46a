// Pipeline parallelism: each stage runs its layers and hands the streams to the next.
//
// Rank 0 sends out a prompt's next chunks before it needs them, so that all stages have one. Their
// rows lie past the end of the caches, where they mean nothing until the sequence advances, so a
// wrong guess costs only time.

#include "runtime/distributed/runner.h"

namespace kogia {
namespace {

class Pipeline final : public DistributedRunner {
 public:
  Pipeline(Ranks& ranks, const Placement& placement, Device& device, const Transformer& model,
           const Chunks& chunks)
      : DistributedRunner(ranks, placement, device, model), chunks_(chunks) {}
  // What is left would reach the next model. After an exception the job is about to end.
  ~Pipeline() override {
    while (std::uncaught_exceptions() == 0 && !in_flight_.empty()) receive([](double /*share*/) {});
  }

  void lead(const TokenBatch& batch, std::span<const Context> contexts, Tensor out,
            const ProgressFn& on_progress) override {
    if (stages() == 1) return run_layers(device(), model(), batch, {}, out, on_progress);
    const std::vector<RankMessage> commands = next_commands(batch, contexts);
    const auto same = [](const RankMessage& a, const RankMessage& b) {
      return std::ranges::equal(a.bytes(), b.bytes());
    };
    if (std::ranges::mismatch(in_flight_, commands, same).in1 != in_flight_.end())
      past_has_changed();
    while (!in_flight_.empty() && in_flight_.back().bytes().empty()) receive(on_progress);
    while (in_flight_.size() < commands.size()) {
      send_to_workers(in_flight_.emplace_back(commands[in_flight_.size()]));
    }
    RankMessage streams = receive(on_progress);
    run_layers(device(), model(), own_part(batch), streams.take_rows(out.cols), out, on_progress);
  }

  void take_part(const TokenBatch& batch) override {
    const int rank = ranks().rank();
    const Size width = model().stream_width();
    RankMessage in = rank > 1 ? ranks().receive(rank - 1, Channel::activations) : RankMessage();
    RankMessage out;
    run_layers(device(), model(), own_part(batch), rank > 1 ? in.take_rows(width) : Tensor{},
               out.room(std::ssize(batch.ids), width), [](double /*share*/) {});
    ranks().send((rank + 1) % stages(), Channel::activations, std::move(out));
  }

 private:
  [[nodiscard]] int stages() const { return placement().working_ranks(); }

  // The streams of the oldest pass in flight.
  RankMessage receive(const ProgressFn& on_progress) {
    const Profile::Scope timed(device().profile, "exchange", {}, {});
    RankMessage streams =
        ranks().receive(stages() - 1, Channel::activations, [&] { on_progress(0); });
    in_flight_.pop_front();
    return streams;
  }

  [[nodiscard]] TokenBatch own_part(TokenBatch batch) const {
    const Interval own = placement().layers();
    batch.layers = {own.begin, std::clamp(batch.layers.end, own.begin, own.end)};
    return batch;
  }

  // For this batch, and for one more at each stage if every sequence has more to read. The earlier
  // stages send all their rows on.
  [[nodiscard]] std::vector<RankMessage> next_commands(const TokenBatch& batch,
                                                       std::span<const Context> contexts) const {
    std::vector<Entry> entries = entries_of(batch, contexts);
    for (Entry& entry : entries) entry.wanted = entry.length;
    std::vector<RankMessage> commands = {pass_command(batch.layers.end, entries, batch.ids)};
    std::vector<Context> rests(contexts.begin(), contexts.end());
    for (Size later = 0; later < stages(); ++later) {
      std::vector<TokenId> ids;
      for (std::size_t i = 0; i < entries.size(); ++i) {
        std::span<const TokenId>& upcoming = rests[i].upcoming;
        const Size left = std::ssize(upcoming);
        // Several prompts keep their shares of a chunk until one of them ends.
        const Size length = entries.size() > 1 ? entries[i].length : chunks_.next(left);
        if (left == 0 || left < length) return commands;
        entries[i].start += entries[i].length;
        entries[i].length = entries[i].wanted = length;
        std::ranges::copy(upcoming.first(length), std::back_inserter(ids));
        upcoming = upcoming.subspan(length);
      }
      commands.push_back(pass_command(batch.layers.end, entries, ids));
    }
    return commands;
  }

  void past_has_changed() override { std::ranges::fill(in_flight_, RankMessage()); }

  const Chunks& chunks_;
  std::deque<RankMessage>
      in_flight_;  // their commands, or empty ones if their streams are of no use
};

}  // namespace

std::unique_ptr<DistributedRunner> make_pipeline(Ranks& ranks, const Placement& placement,
                                                 Device& device, const Transformer& model,
                                                 const Chunks& chunks) {
  return std::make_unique<Pipeline>(ranks, placement, device, model, chunks);
}

}  // namespace kogia
