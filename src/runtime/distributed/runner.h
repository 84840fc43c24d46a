#pragma once

#include "comm/ranks.h"
#include "runtime/chunks.h"
#include "runtime/distributed/placement.h"
#include "runtime/forward.h"

namespace kogia {

// The ranks that run one model. Rank 0 decides everything, and tells the others what it does to
// each sequence. They do the same to their own copies, with the same code.
class DistributedRunner {
 public:
  enum class Command : std::uint8_t {
    // For one sequence. All but the first two are History's.
    open,
    close,
    rewind,
    begin_fetch,
    fetch,
    resume,
    extend,
    aim,
    advance,
    accept,
    mark_end,
    fill_random,
    // For none.
    pass,
    finish_loading,
    report,
    end,
  };
  struct Report {
    Size peak_memory = 0;
    Size bytes_sent = 0;
    Size cache_bytes = 0;
    Size routes = 0;  // as ExpertCounts
    Size expert_hits = 0;
  };

  DistributedRunner(Ranks& ranks, const Placement& placement, const Transformer& model)
      : ranks_(ranks), placement_(placement), model_(model) {}
  DistributedRunner(const DistributedRunner&) = delete;
  DistributedRunner& operator=(const DistributedRunner&) = delete;
  virtual ~DistributedRunner();

  [[nodiscard]] Ranks& ranks() const { return ranks_; }
  [[nodiscard]] bool leads() const { return ranks_.rank() == 0; }

  // For rank 0.

  // Names a new sequence: a fork of `source`, or with 0 an empty one.
  Size open(Size source);
  void tell(Command command, Size sequence, Size number, std::span<const TokenId> ids);
  // As run_layers, from the ids.
  virtual Carry lead(const StepScope& step, const TokenBatch& batch) = 0;
  std::vector<Report> reports(const Report& own);
  // The latest from another rank's disk cache; empty for none.
  std::string cache_problem();

  // For the other ranks.

  virtual void take_part(const StepScope& step, const TokenBatch& batch) = 0;

  // For all working ranks together: the least and the greatest of their numbers.
  Interval range_of(Size number);

 protected:
  // [the command; the end of its layers; the number of segments; each one's sequence, start,
  // wanted, drafts, earlier ids and ids]
  static RankMessage pass_command(Size layers, std::span<const Segment> segments);
  // Waits for the carry's values, and checks that they may be used.
  static RankMessage message_of(Backend& backend, Carry carry);
  // Views of such a message's values, on the host.
  [[nodiscard]] Carry carry_in(RankMessage& message, Size tokens) const;
  void send_to_workers(const RankMessage& command);
  // A sequence has lost tokens, or taken them from elsewhere.
  virtual void past_has_changed() {}

  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const Transformer& model() const { return model_; }

 private:
  Ranks& ranks_;
  Placement placement_;
  const Transformer& model_;
  Size sequences_ = 0;
  std::string cache_problem_;
};

std::unique_ptr<DistributedRunner> make_pipeline(Ranks& ranks, const Placement& placement,
                                                 const Transformer& model, const Chunks& chunks);
std::unique_ptr<DistributedRunner> make_expert_parallel(Ranks& ranks, const Placement& placement,
                                                        const Transformer& model);

}  // namespace kogia
