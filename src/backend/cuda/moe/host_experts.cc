#include "backend/cuda/moe/host_experts.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/timing.h"

namespace kogia::cuda {

void run_on_host(CpuBackend& cpu, const ExpertsJob& job, const Slots& slots, std::span<Size> some,
                 const HostRows& rows) {
  const Arena::Scope scope(cpu.arena());
  std::ranges::sort(some);
  std::vector<const Expert*> experts;
  for (const Size expert : some) experts.push_back(&job.experts[expert]);
  const FloatView results = cpu.arena().matrix(slots.tokens.rows, rows.x.cols);
  // The GPU's kernel has the bits of FP8 and BF16 experts in floats, but not in int16.
  cpu.run_some_experts({Tensor::of(rows.x), {}, job.experts, job.limit, {}}, slots, experts,
                       std::min(cpu.arithmetic, Arithmetic::int8), results);
  std::vector<std::pair<Size, Size>> moves;  // a slot and its route
  for (const Size expert : some) {
    for (Size slot = slots.of(expert).begin; slot < slots.of(expert).end; ++slot) {
      const std::int32_t* const own = slots.of_routes.row(slots.tokens.data[slot]);
      moves.emplace_back(slot,
                         std::find(own, own + slots.of_routes.cols, slot) - slots.of_routes.data);
    }
  }
  cpu.for_rows(std::ssize(moves), results.cols, [&](Size i) {
    std::copy_n(results.row(moves[i].first), results.cols, rows.results.row(moves[i].second));
  });
}

HostExperts::~HostExperts() {
  gives_up_ = true;
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

HostRows HostExperts::rows_for(const ExpertsJob& job) {
  const Size tokens = job.x.rows;
  const Size routes = tokens * job.routes.experts.cols;
  const Size stride = round_up(job.x.cols, 8);
  if (const Size bytes = 4 * (tokens + routes) * stride; bytes > rows_bytes_) {
    queue_.finish();
    rows_bytes_ = 0;
    rows_.reset();
    rows_ = queue_.device().allocate_pinned(bytes + bytes / 2);
    rows_bytes_ = bytes + bytes / 2;
  }
  auto* const data = reinterpret_cast<float*>(rows_.get());
  return {{data, tokens, job.x.cols, job.x.cols},
          {data + tokens * stride, routes, job.x.cols, stride}};
}

HostExperts::LayerMail& HostExperts::mail_of(const ExpertLayer& layer, Size tokens, Size chosen) {
  LayerMail& mail = mail_[&layer];
  if (mail.is_expected) settle();
  if (!mail.memory) mail.memory = queue_.device().allocate_pinned(sizeof(Mailbox));
  mail.routes = {reinterpret_cast<Mailbox*>(mail.memory.get())->routes.data(), tokens, chosen,
                 chosen};
  return mail;
}

IndexView HostExperts::room_for_routes(const ExpertLayer& layer, Size tokens, Size chosen) {
  return mail_of(layer, tokens, chosen).routes;
}

HostExperts::Mailbox& HostExperts::expect(const ExpertLayer& layer, const ExpertsJob& job,
                                          const HostRows& rows) {
  if (!own_cpu_) own_cpu_.emplace(cpu_.kernels, cpu_.pool.threads(), cpu_.precision());
  if (!thread_.joinable()) {
    own_cpu_->host().refuse_nan = [this](const Weight& weight) { cpu_.host().refuse_nan(weight); };
    thread_ = std::thread([this] { serve(); });
  }
  LayerMail& mail = mail_of(layer, job.x.rows, job.routes.experts.cols);
  auto& mailbox = *reinterpret_cast<Mailbox*>(mail.memory.get());
  mailbox.state = waiting;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back({&mailbox, {job.x, job.routes, layer.experts, job.limit, {}}, rows});
  }
  changed_.notify_all();
  mail.is_expected = true;
  ++expected_;
  return mailbox;
}

// Takes the marks off.
void HostExperts::count_misses(IndexView routes) {
  ExpertCounts& counts = cpu_.host().experts;
  std::set<int> missed;
  for (Size i = 0; i < routes.rows * routes.cols; ++i) {
    int& expert = routes.data[i];
    ++counts.routes;
    counts.hits += expert >= 0 ? 1 : 0;
    if (expert >= 0 || !missed.insert(expert = ~expert).second) continue;
    ++counts.missed_experts;
    counts.first_tokens_missed += i < routes.cols ? 1 : 0;
  }
}

void HostExperts::settle() {
  std::exception_ptr failure;
  try {
    queue_.finish();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  gives_up_ = true;  // whatever has not asked by now never will
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return requests_.empty(); });
  gives_up_ = false;
  expected_ = 0;
  cpu_.host().experts.host_seconds += std::exchange(seconds_, 0);
  for (auto& [layer, mail] : mail_) {
    const IndexView routes = std::exchange(mail.routes, {});
    const bool has_marks = std::exchange(mail.is_expected, false);
    if (failure || routes.empty()) continue;
    if (has_marks) count_misses(routes);
    cache_.add_routes(*layer, routes);
  }
  if (const std::exception_ptr own = std::exchange(failure_, nullptr); !failure) failure = own;
  if (failure) std::rethrow_exception(failure);
}

// The pool's threads spin with this one, unless the GPU has long work before it asks.
bool HostExperts::is_asked(const Mailbox& mailbox) {
  using namespace std::chrono_literals;
  const std::atomic_ref state(const_cast<int&>(mailbox.state));
  const auto patient_until = std::chrono::steady_clock::now() + 5ms;
  while (state.load() == waiting && !gives_up_) {
    if (std::chrono::steady_clock::now() > patient_until) {
      std::this_thread::sleep_for(100us);
    } else {
      own_cpu_->pool.keep_awake();
    }
  }
  return state.load() == asked;
}

void HostExperts::answer(const Request& request) {
  Arena& arena = own_cpu_->arena();
  const Arena::Scope scope(arena);
  const IndexView routes =
      arena.matrix<std::int32_t>(request.job.x.rows, request.job.routes.experts.cols);
  std::vector<Size> missed;
  for (Size i = 0; i < routes.rows * routes.cols; ++i) {
    const int marked = request.mailbox->routes[i];
    routes.data[i] = marked < 0 ? ~marked : marked;
    if (marked < 0 && std::ranges::count(missed, ~marked) == 0) missed.push_back(~marked);
  }
  run_on_host(*own_cpu_, request.job, assign_slots(arena, routes, std::ssize(request.job.experts)),
              missed, request.rows);
}

void HostExperts::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stops_ || !requests_.empty(); });
    if (requests_.empty()) return;
    const Request request = requests_.front();
    lock.unlock();
    std::exception_ptr failure;
    double seconds = 0;
    try {
      if (is_asked(*request.mailbox)) seconds = seconds_of([&] { answer(request); });
    } catch (...) {
      failure = std::current_exception();
    }
    std::atomic_ref(request.mailbox->state).store(answered);
    lock.lock();
    if (!failure_) failure_ = failure;
    seconds_ += seconds;
    requests_.pop_front();
    if (requests_.empty()) changed_.notify_all();
  }
}

}  // namespace kogia::cuda
