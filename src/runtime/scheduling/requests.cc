#include "runtime/scheduling/requests.h"

#include <algorithm>
#include <utility>

#include "base/timing.h"
#include "runtime/distributed/worker.h"
#include "runtime/scheduling/batch_step.h"

namespace kogia {
namespace {

constexpr Size shortest_branch = 256;  // tokens that it must spare
constexpr Size expected_reply = 4096;  // a longer one's pages may spill
// While replies are being written, prompts are read in slices, and a long one leaves them a third
// of the time.
constexpr Size long_prompt = 1024;

struct Unwanted {};

}  // namespace

Requests::Requests(std::shared_ptr<Engine> engine, const Tokenizer* tokenizer,
                   const SchedulerOptions& options, std::function<void()> counted)
    : engine_(std::move(engine)),
      tokenizer_(tokenizer),
      counted_(std::move(counted)),
      most_running_(options.streams),
      memory_(engine_->weights().cache_budget(options.memory)),
      speculator_(*engine_) {
  engine_->weights().prepare_disk();
}

SchedulerStatistics Requests::statistics() const {
  SchedulerStatistics now = totals_;
  now.running = std::ssize(running_);
  now.waiting = std::ssize(waiting_) + std::ssize(restoring_);
  now.kept_prefixes = kept_.count();
  now.cache_bytes = std::max(engine_->caches().bytes_in_use(), others_cache_bytes_);
  now.expert_routes = engine_->backend().host().experts.routes;
  now.expert_hits = engine_->backend().host().experts.hits;
  now.cache_problem = cache_problem(*engine_);
  return now;
}

ReusePoints Requests::points_of(const Request& request, bool and_reply) const {
  const std::span<const TokenId> prompt = request.continuation->prompt();
  const bool is_longer = and_reply && request.history->length() > std::ssize(prompt);
  return {is_longer ? request.history->ids() : prompt, std::ssize(prompt), tokenizer_};
}

// Whether a running request is about to read much of this one's prompt. Prompts are long, so they
// are compared only when it has no leader.
bool Requests::must_follow(Request& request) {
  const auto awaits = [&](Request& leader, Size length) {
    const Size read = leader.history->length();
    if (length <= read) return false;
    leader.branch = leader.branch > read ? std::min(leader.branch, length) : length;
    request.leader = leader.mailbox;
    request.awaited = length;
    return true;
  };
  const auto known = std::ranges::find(running_, request.leader, &Request::mailbox);
  if (known != running_.end() && awaits(*known, request.awaited)) return true;
  if (request.options.score_prompt) return false;
  const Size reach = kept_.best_for(request.prompt).reach;
  return std::ranges::any_of(running_, [&](Request& leader) {
    const Size common = points_of(leader).shared_with(request.prompt);
    return common - std::max(reach, leader.history->length()) >= shortest_branch &&
           awaits(leader, common);
  });
}

// A prompt that cannot use the disk counts as known.
StoredPrompts::Match Requests::on_disk(Request& request) const {
  if (std::ssize(request.prompt) < ModelOptions::shortest_stored || request.options.score_prompt ||
      engine_->weights().disk() == nullptr) {
    return {.known = std::ssize(request.prompt)};
  }
  const auto [known, reusable] = stored_.match(request.prompt);
  // Memory thins out the snapshots that the disk keeps.
  const Size interval = request.history->cache().snapshot_interval();
  return {known, std::max(reusable, request.shared / interval * interval)};
}

// From the best sequence in memory, with the blocks that start() will want from the disk found.
void Requests::fork(Request& request) {
  Reuse reuse = kept_.best_for(request.prompt);
  for (const Request& other : running_) {
    reuse.consider(*other.history, points_of(other), request.prompt);
  }
  request.history.emplace(reuse.source != nullptr ? *reuse.source : History(*engine_))
      .rewind(reuse.reach);
  request.shared = reuse.shared;
  const auto [known, reusable] = on_disk(request);
  const Size length = std::ssize(request.prompt);
  const Size wanted = known < last_boundary(length) ? length : std::min(length, reusable + 1);
  if (wanted > reuse.reach + 1)
    request.history->begin_fetch(std::span(request.prompt).first(wanted));
}

void Requests::start(Request& request, const ProgressCallback& progress) {
  const StoredPrompts::Match stored = on_disk(request);
  // Nothing but the disk knows of what another process has stored.
  if (stored.known < last_boundary(std::ssize(request.prompt))) {
    History restored = *request.history;
    if (restored.resume(request.prompt, progress) > stored.known)
      request.history.emplace(std::move(restored));
  }
  History& history = *request.history;
  request.continuation = std::make_unique<Continuation>(
      history, std::move(request.prompt), tokenizer_, std::move(request.options), progress,
      &speculator_, std::max(history.length(), stored.reusable));
  stored_.add(points_of(request), history.length());
  const Size branch = points_of(request).last_within(request.shared);
  if (branch - history.length() >= shortest_branch) request.branch = branch;
  totals_.cached_tokens += history.length();
}

// One that has much to read from the disk gets half of the time, and the others' steps the rest.
void Requests::bring_in(std::list<Request>& from, std::list<Request>::iterator request,
                        const std::atomic<bool>& stopping) {
  const ProgressCallback progress = [&](const Progress& /*progress*/) {
    if (stopping || request->mailbox->cancelled) throw Unwanted();
  };
  try {
    const bool is_new = &from == &waiting_;
    if (is_new) fork(*request);
    History& history = *request->history;
    for (double left = is_new ? 0 : std::exchange(step_seconds_, 0); history.next_fetch() > 0;) {
      progress({});
      left -= seconds_of([&] { history.fetch(history.next_fetch()); });
      if (left <= 0) break;
    }
    if (history.next_fetch() > 0) {
      if (!is_new) return;
      if (restoring_.empty()) return restoring_.splice(restoring_.end(), from, request);
      request->awaits_disk = true;
      return request->history.reset();
    }
    start(*request, progress);
  } catch (const Unwanted&) {
    return;
  } catch (const std::exception&) {
    request->mailbox->post({}, std::current_exception());
    from.erase(request);
    return;
  }
  running_.splice(running_.end(), from, request);
  counted_();
  request->mailbox->post(request->continuation->news(), nullptr);
}

void Requests::admit(const std::atomic<bool>& stopping) {
  for (std::list<Request>* requests : {&restoring_, &waiting_})
    requests->remove_if([](const Request& request) { return request.mailbox->cancelled.load(); });
  if (!restoring_.empty()) bring_in(restoring_, restoring_.begin(), stopping);
  const auto admitted = [&] { return std::ssize(running_) + std::ssize(restoring_); };
  for (auto next = waiting_.begin();
       next != waiting_.end() && admitted() < most_running_ && !stopping;) {
    const auto request = next++;
    if (request->bytes == 0) {
      request->bytes = engine_->caches().expected_bytes(
          std::ssize(request->prompt) + std::min(request->options.max_tokens, expected_reply));
    }
    Size bytes = request->bytes + (restoring_.empty() ? 0 : restoring_.front().bytes);
    for (const Request& other : running_) bytes += other.bytes;
    if (admitted() > 0 && bytes > memory_) return;
    if ((request->awaits_disk && !restoring_.empty()) || must_follow(*request)) continue;
    bring_in(waiting_, request, stopping);
  }
}

std::vector<Requests::Request*> Requests::plan() {
  std::vector<Request*> batch;
  std::vector<Request*> prefills;
  const auto suspect = std::ranges::find_if(running_, &Request::suspect);
  // A step that is queued already is finished first, so newcomers join the one after it.
  const auto is_queued = [](const Request& request) { return request.continuation->is_queued(); };
  const bool any_queued = std::ranges::any_of(running_, is_queued);
  for (Request& request : running_) {
    if (any_queued ? !is_queued(request) : suspect != running_.end() && &request != &*suspect) {
      continue;
    }
    (request.continuation->unread() > 0 ? prefills : batch).push_back(&request);
  }
  const auto unread = [](const Request* request) { return request->continuation->unread(); };
  std::ranges::stable_sort(prefills, {}, unread);
  if (batch.empty()) owed_seconds_ = 0;
  while (owed_seconds_ > 0 && !prefills.empty() && unread(prefills.back()) > long_prompt) {
    prefills.pop_back();
  }

  const Chunks& chunks = engine_->chunks();
  Size budget = prefills.size() == 1 ? chunks.next(unread(prefills[0])) : chunks.longest;
  if (!batch.empty()) budget = std::min(budget, chunks.beside_decode);
  for (Request* decode : batch) decode->continuation->plan(0);
  // Equal shares, and what a short prompt leaves goes to the longer ones.
  for (Size left = std::ssize(prefills); Request * prefill : prefills) {
    Size share = divide_up(budget, left--);
    const Size to_branch = prefill->branch - prefill->history->length();
    if (to_branch > 0) share = std::min(share, to_branch);
    if (share == 0) break;
    prefill->continuation->expect_fork(prefill->branch);
    prefill->continuation->plan(share);
    budget -= prefill->continuation->segment().length();
    batch.push_back(prefill);
  }
  return batch;
}

void Requests::run(std::span<Request* const> batch, const std::atomic<bool>& stopping) {
  std::vector<Continuation*> continuations;
  bool reads_long_prompt = false;
  for (Request* request : batch) {
    continuations.push_back(request->continuation.get());
    reads_long_prompt |= request->continuation->unread() > long_prompt;
  }
  const auto on_progress = [&](double /*share*/) {
    const auto wanted = [](const Request* request) { return !request->mailbox->cancelled; };
    if (stopping || std::ranges::none_of(batch, wanted)) throw Unwanted();
  };
  std::vector<Size> unread(batch.size());
  std::ranges::transform(continuations, unread.begin(), &Continuation::unread);
  const double seconds = seconds_of([&] {
    run_step(*engine_, continuations, std::cref(on_progress), batch.size() == running_.size());
  });
  step_seconds_ = seconds;
  owed_seconds_ = reads_long_prompt ? seconds / 2 : owed_seconds_ - seconds;

  std::vector<Update> updates;
  for (Size i = 0; i < std::ssize(batch); ++i) {
    Request& request = *batch[i];
    Continuation& continuation = *request.continuation;
    request.suspect = false;
    const Update& news = updates.emplace_back(continuation.news());
    totals_.prompt_tokens += unread[i] - continuation.unread();
    totals_.generated_tokens += std::ssize(news.tokens);
    totals_.drafted_tokens += continuation.segment().drafts;
    totals_.accepted_tokens += std::max<Size>(std::ssize(news.tokens) - 1, 0);
    // The next turn may drop the reply's thinking, and so part from this one at the prompt's end.
    if (unread[i] > 0 && !continuation.finished() &&
        (continuation.unread() == 0 || request.history->length() == request.branch)) {
      request.history->mark_end();
      kept_.keep(*request.history, points_of(request));
    }
  }
  counted_();
  for (Size i = 0; i < std::ssize(batch); ++i) {
    batch[i]->mailbox->post(std::move(updates[i]), continuations[i]->failure());
  }
}

void Requests::trim(Size bytes, Size fewest) {
  const auto fullest = [&] {
    others_cache_bytes_ = others_cache_bytes(*engine_);
    return std::max(engine_->caches().bytes_in_use(), others_cache_bytes_);
  };
  kept_.trim(std::cref(fullest), bytes, fewest);
}

void Requests::retire() {
  const auto retired = running_.remove_if([&](Request& request) {
    if (!request.continuation->finished() && !request.mailbox->cancelled) return false;
    if (request.continuation->failure()) return true;
    kept_.keep(*request.history, points_of(request, true));
    stored_.add(points_of(request, true), request.history->length());
    return true;
  });
  // Past half of the memory, pages would start to spill. The newest two are one conversation's.
  // Asking other ranks at every step would empty a pipeline.
  if (retired > 0 || engine_->runner() == nullptr) trim(memory_ / 2, 2);
}

void Requests::step(const std::atomic<bool>& stopping) {
  retire();
  admit(stopping);
  if (running_.empty()) return;
  std::vector<Request*> batch;
  try {
    batch = plan();
    run(batch, stopping);
  } catch (const Unwanted&) {
    // They are retired below.
  } catch (const std::exception&) {
    // Memory or the disk may be full, or one request may be at fault. Those that fail alone go.
    const bool freed = kept_.count() > 0;
    trim(-1, 0);
    if (batch.empty()) batch.push_back(&running_.front());
    for (Request* request : batch) {
      if (std::exchange(request->suspect, true) || (batch.size() == 1 && !freed)) {
        request->continuation->abandon(std::current_exception());
        request->mailbox->post({}, std::current_exception());
      }
    }
  }
  retire();
}

void Requests::drop_all(const std::exception_ptr& reason) {
  running_.splice(running_.end(), restoring_);
  running_.splice(running_.end(), waiting_);
  for (const Request& request : running_) request.mailbox->post({}, reason);
  running_.clear();
}

}  // namespace kogia
