// Expert parallelism: the ranks divide a batch's tokens, and run all layers in step. The ops do the
// rest, since the pass has an ExpertParallelGroup.

#include "ops/expert_parallel_group.h"
#include "runtime/distributed/runner.h"

namespace kogia {
namespace {

constexpr Size fewest_shared_tokens = 16;  // a rank needs as long to read the weights for fewer

class ExpertParallelRunner final : public DistributedRunner {
 public:
  using DistributedRunner::DistributedRunner;

  void lead(const TokenBatch& batch, std::span<const Context> contexts, Tensor out,
            const ProgressFn& on_progress) override {
    send_to_workers(pass_command(batch.layers.end, entries_of(batch, contexts), batch.ids));
    // The others count on this rank until the pass ends.
    std::exception_ptr stop;
    const auto patient_progress = [&](double share) {
      try {
        if (!stop) on_progress(share);
      } catch (...) {
        stop = std::current_exception();
      }
    };
    try {
      const Share own = own_share(batch);
      Size filled = wanted_tokens(own.segments);
      run(batch, own, out.row_range(0, filled), patient_progress);
      for (int from = 1; from < own.readers && out.rows > 0; ++from) {
        RankMessage message = ranks().receive(from, Channel::activations);
        const Tensor rows = message.take_rows(out.cols);
        std::copy_n(rows.data, rows.rows * rows.cols, out.row(filled));
        filled += rows.rows;
      }
    } catch (const std::exception& error) {
      ranks().fail_job(error.what());
    }
    if (stop) std::rethrow_exception(stop);
  }

  void take_part(const TokenBatch& batch) override {
    const Share own = own_share(batch);
    RankMessage out;
    run(batch, own, out.room(wanted_tokens(own.segments), model().stream_width()),
        [](double /*share*/) {});
    if (ranks().rank() < own.readers && wanted_tokens(batch.segments) > 0) {
      ranks().send(0, Channel::activations, std::move(out));
    }
  }

 private:
  struct Share {
    int readers;
    std::span<const TokenId> ids;
    std::vector<Segment> segments{};
  };

  // Sequences are shared out however few their tokens, since each has its own past to read.
  [[nodiscard]] Share own_share(const TokenBatch& batch) const {
    const Size tokens = std::ssize(batch.ids);
    const Size readers = std::min<Size>(
        ranks().count(), std::max<Size>(std::ssize(batch.segments), tokens / fewest_shared_tokens));
    const auto start_of = [&](Size rank) { return std::min(tokens * rank / readers, tokens); };
    const Interval own{start_of(ranks().rank()), start_of(ranks().rank() + 1)};
    Share share{static_cast<int>(readers), batch.ids.first(own.end).subspan(own.begin)};
    for (Size first = 0; const Segment& whole : batch.segments) {
      const Size begin = std::clamp<Size>(own.begin - first, 0, whole.length);
      const Size end = std::clamp<Size>(own.end - first, 0, whole.length);
      const Size wanted = std::clamp<Size>(end - (whole.length - whole.wanted), 0, end - begin);
      share.segments.push_back({whole.cache, end - begin, 0, wanted, begin});
      first += whole.length;
    }
    return share;
  }

  void run(const TokenBatch& batch, const Share& own, Tensor out,
           const ProgressFn& on_progress) const {
    const ExpertParallelGroup ep_group{ranks(), own.readers, batch.segments};
    run_layers(device(), model(), {own.segments, own.ids, batch.layers}, {}, out, on_progress,
               &ep_group);
  }
};

}  // namespace

std::unique_ptr<DistributedRunner> make_expert_parallel(Ranks& ranks, const Placement& placement,
                                                        Device& device, const Transformer& model) {
  return std::make_unique<ExpertParallelRunner>(ranks, placement, device, model);
}

}  // namespace kogia
