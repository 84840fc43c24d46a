// What a rank other than 0 does with its engine.

#include <map>

#include "base/fail.h"
#include "runtime/history.h"

namespace kogia {
namespace {

using Command = DistributedRunner::Command;
using Histories = std::map<Size, History>;

void take_part(DistributedRunner& runner, Histories& histories, RankMessage& command) {
  const Size layers = command.take<Size>();
  std::vector<Segment> segments;
  for (const DistributedRunner::Entry& entry : command.take_list<DistributedRunner::Entry>()) {
    SequenceCache& cache = histories.at(entry.sequence).cache();
    segments.push_back(
        {&cache, entry.length, entry.drafts, entry.wanted, entry.start - cache.length()});
  }
  runner.take_part({segments, command.take_list<TokenId>(), {0, layers}});
}

void change_sequence(Engine& engine, Histories& histories, Command kind, RankMessage& command) {
  const Size sequence = command.take<Size>();
  const Size number = command.take<Size>();
  const std::span<const TokenId> ids = command.take_list<TokenId>();
  if (kind == Command::open) {
    histories.emplace(sequence, number == 0 ? History(engine) : histories.at(number));
    return;
  }
  History& history = histories.at(sequence);
  if (kind == Command::close) histories.erase(sequence);
  if (kind == Command::rewind) history.rewind(number);
  if (kind == Command::resume) history.resume(ids, ignore_progress);
  if (kind == Command::extend) history.extend(ids, ignore_progress);
  if (kind == Command::advance) history.advance(number);
  if (kind == Command::accept) history.accept(ids);
  if (kind == Command::mark_end) history.mark_end();
  if (kind == Command::fill_random) history.fill_random(number);
}

}  // namespace

void Engine::follow() {
  if (!runner_ || runner_->leads()) fail("only a rank other than 0 can follow");
  Ranks& ranks = runner_->ranks();
  Histories histories;
  for (std::string told_problem;;) {
    RankMessage command = ranks.receive(0, Channel::commands);
    const auto kind = command.take<Command>();
    if (kind == Command::end) return;
    residency_->check();
    if (kind == Command::pass) {
      take_part(*runner_, histories, command);
    } else if (kind == Command::finish_loading) {
      finish_loading();
    } else if (kind == Command::report) {
      ranks.send(0, Channel::commands, RankMessage().put(own_report()));
    } else {
      change_sequence(*this, histories, kind, command);
    }
    if (disk_ && disk_->problem() != told_problem) {
      ranks.send(0, Channel::notices, RankMessage().put_list(told_problem = disk_->problem()));
    }
  }
}

}  // namespace kogia
