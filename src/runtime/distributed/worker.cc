#include "runtime/distributed/worker.h"

#include <map>

#include "base/fail.h"
#include "base/resources.h"
#include "runtime/history.h"

namespace kogia {
namespace {

using Command = DistributedRunner::Command;
using Histories = std::map<Size, History>;

DistributedRunner::Report own_report(const Engine& engine) {
  return {peak_resident_memory(),
          engine.runner() != nullptr ? engine.runner()->ranks().bytes_sent() : 0,
          engine.caches().bytes_in_use(), engine.backend().host().experts.routes,
          engine.backend().host().experts.hits};
}

void take_part(Engine& engine, Histories& histories, RankMessage& command) {
  const Size layers = command.take<Size>();
  std::vector<Segment> segments(command.take<std::ptrdiff_t>());
  for (Segment& segment : segments) {
    segment.cache = &histories.at(command.take<Size>()).cache();
    segment.ahead = command.take<Size>() - segment.cache->length();
    segment.wanted = command.take<Size>();
    segment.drafts = command.take<Size>();
    segment.before = command.take<decltype(segment.before)>();
    segment.ids = command.take_list<TokenId>();
  }
  const StepScope step(engine.backend(), total(segments, &Segment::length));
  engine.runner()->take_part(step, {segments, {0, layers}});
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
  if (kind == Command::begin_fetch) history.begin_fetch(ids);
  if (kind == Command::fetch) history.fetch(number);
  if (kind == Command::resume) history.resume(ids, ignore_progress);
  if (kind == Command::extend) history.extend(ids, ignore_progress);
  if (kind == Command::aim) history.aim(number);
  if (kind == Command::advance) history.advance(number);
  if (kind == Command::accept) history.accept(ids);
  if (kind == Command::mark_end) history.mark_end();
  if (kind == Command::fill_random) history.fill_random(number);
}

}  // namespace

void run_worker(Engine& engine) {
  DistributedRunner* const runner = engine.runner();
  if (runner == nullptr || runner->leads()) fail("only a rank other than 0 can follow");
  Ranks& ranks = runner->ranks();
  Histories histories;
  for (std::string told_problem;;) {
    RankMessage command = ranks.receive(0, Channel::commands);
    const auto kind = command.take<Command>();
    if (kind == Command::end) return;
    if (kind == Command::pass) {
      engine.weights().check();
      take_part(engine, histories, command);
    } else if (kind == Command::finish_loading) {
      engine.finish_loading();
    } else if (kind == Command::report) {
      ranks.send(0, Channel::commands, RankMessage().put(own_report(engine)));
    } else {
      change_sequence(engine, histories, kind, command);
    }
    if (const std::string problem = engine.weights().disk_problem(); problem != told_problem) {
      ranks.send(0, Channel::notices, RankMessage().put_list(told_problem = problem));
    }
  }
}

std::vector<DistributedRunner::Report> rank_reports(const Engine& engine) {
  const DistributedRunner::Report own = own_report(engine);
  return engine.runner() != nullptr ? engine.runner()->reports(own) : std::vector{own};
}

Size others_cache_bytes(const Engine& engine) {
  if (engine.runner() == nullptr) return 0;
  const std::vector<DistributedRunner::Report> all = rank_reports(engine);
  return std::ranges::max(std::span(all).subspan(1), {}, &DistributedRunner::Report::cache_bytes)
      .cache_bytes;
}

std::string cache_problem(const Engine& engine) {
  const std::string own = engine.weights().disk_problem();
  return own.empty() && engine.runner() != nullptr ? engine.runner()->cache_problem() : own;
}

}  // namespace kogia
