#include "runtime/tail.h"

#include <algorithm>
#include <limits>

#include "ops/parallel/expert_parallel_group.h"

namespace kogia {
namespace {

// A pass's segments, and with expert parallelism those of all ranks. Each has a range of positions.
class Tokens {
 public:
  explicit Tokens(Pass& pass)
      : pass_(pass),
        own_(pass.plan().segments()),
        whole_(pass.ep_group() != nullptr ? pass.ep_group()->whole : own_) {}

  [[nodiscard]] std::span<const Segment> whole() const { return whole_; }

  // Calls work(pass, carry) for the tokens at positions(whole segment), and gives its result.
  // Unless `narrows`, all of them are wanted, and they change in their own rows of the carry.
  template <class Positions, class Work>
  Carry run(const Carry& carry, const Positions& positions, bool narrows, const Work& work) const {
    std::vector<Segment> own;
    std::vector<Segment> whole;
    std::vector<Interval> runs;  // of rows
    for (Size s = 0, row = 0; s < std::ssize(own_); row += own_[s++].length()) {
      const Interval range = positions(whole_[s]);
      const auto within = [&](const Segment& segment) {
        const auto index = [&](Size at) {
          return std::clamp<Size>(at - segment.start(), 0, segment.length());
        };
        return Interval{index(range.begin), index(range.end)};
      };
      const Interval of_whole = within(whole_[s]);
      if (of_whole.begin == of_whole.end) continue;
      const Interval tokens = within(own_[s]);
      whole.push_back(whole_[s].part(of_whole));
      own.push_back(own_[s].part(tokens));
      if (!narrows) whole.back().wanted = whole.back().length();
      if (!narrows) own.back().wanted = own.back().length();
      if (runs.empty() || runs.back().end != row + tokens.begin)
        runs.push_back({row + tokens.begin});
      runs.back().end = row + tokens.end;
    }
    if (whole.empty()) return carry.row_range(0, 0);

    std::optional<ExpertParallelGroup> group;
    if (pass_.ep_group() != nullptr) group.emplace(*pass_.ep_group()).whole = whole;
    Pass part(pass_, own, group ? &*group : nullptr);
    const Size count = total(own, &Segment::length);
    if (runs.size() == 1) return work(part, carry.row_range(runs[0].begin, count));

    std::optional<Pass::Scope> scope;
    if (!narrows) scope.emplace(part);
    const Carry packed = new_carry(part, carry, count);
    const auto copy_runs = [&](bool back) {
      for (Size done = 0; const Interval run : runs) {
        const Carry apart = carry.row_range(run.begin, run.end - run.begin);
        const Carry together = packed.row_range(done, run.end - run.begin);
        copy_carry(part.backend(), back ? together : apart, back ? apart : together);
        done += run.end - run.begin;
      }
    };
    copy_runs(false);
    const Carry result = work(part, packed);
    if (!narrows) copy_runs(true);
    return result;
  }

 private:
  Pass& pass_;
  std::span<const Segment> own_, whole_;
};

}  // namespace

Carry forward_as_needed(Pass& pass, const Transformer& model, Carry carry, Interval layers) {
  constexpr Size no_end = std::numeric_limits<std::int32_t>::max();
  // So that a short pass is not cut, and a drafter's few wanted tokens change no backend's bits.
  constexpr Size fewest_run = 16;
  const Tail& tail = model.tail();
  const Tokens tokens(pass);
  const bool has_tail = tail.layers.begin < layers.end;
  const auto remembered = [&](Size layer, const Segment& segment) {
    if (has_tail) return tail.remembered(layer, segment.cache->next_complete(segment.start()));
    return Interval{0, segment.start() + segment.length() - std::max(segment.wanted, fewest_run)};
  };
  const Size first = std::max(layers.begin, has_tail ? tail.layers.begin : layers.end - 1);
  const auto skips = [&](const Segment& segment) {
    return remembered(layers.end - 1, segment).end > segment.start();
  };
  if (first >= layers.end || layers.end > tail.layers.end ||
      std::ranges::none_of(tokens.whole(), skips))
    return model.forward(pass, carry, layers);

  const auto forward = [&](Interval some) {
    return [&model, some](Pass& part, Carry own) { return model.forward(part, own, some); };
  };
  if (layers.begin < first) {
    const auto all = [](const Segment& /*segment*/) { return Interval{0, no_end}; };
    tokens.run(carry, all, false, forward({layers.begin, first}));
  }
  // A pipeline's earlier stages send all rows on, whatever they hold.
  const bool wants_all =
      total(tokens.whole(), &Segment::wanted) == total(tokens.whole(), &Segment::length);
  Carry result;
  for (Size layer = first; layer < layers.end; ++layer) {
    const auto before = [&](const Segment& segment) { return remembered(layer, segment); };
    const auto after = [&](const Segment& segment) {
      return Interval{before(segment).end, no_end};
    };
    tokens.run(carry, before, false, [&](Pass& part, Carry own) {
      model.remember(part, own, layer);
      return own;
    });
    result = tokens.run(carry, after, !wants_all && layer + 1 == layers.end,
                        forward({layer, layer + 1}));
  }
  return wants_all ? carry : result;
}

}  // namespace kogia
