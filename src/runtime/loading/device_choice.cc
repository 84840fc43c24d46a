#include "runtime/loading/device_choice.h"

#include <algorithm>
#include <stdexcept>

#include "base/fail.h"
#include "base/fs/files.h"
#include "cache/cache_size.h"
#include "runtime/chunks.h"
#include "runtime/loading/gpu_check.h"

namespace kogia {
namespace {

// Of a sequence whose length is not known, as in a chat. Only its cache past this may spill.
constexpr Size usual_sequence = 8192;

// Messages name the CPU as a way out, which here is taken already.
std::string without_advice(std::string_view message) {
  for (const std::string_view advice :
       {", or use device 'cpu'", ": use device 'cpu'", " or device 'cpu'"}) {
    if (message.ends_with(advice)) message.remove_suffix(advice.size());
  }
  return std::string(message);
}

// Why the step has failed on the first rank where it has; empty if on none.
std::string first_problem(Ranks* ranks, const std::function<void()>& step) {
  std::string problem;
  try {
    step();
  } catch (const Error& error) {
    problem = without_advice(error.what());
  } catch (const std::logic_error& error) {
    problem = error.what();
  }
  if (ranks == nullptr) return problem;
  for (int rank = 0; RankMessage & other : ranks->all_gather(RankMessage().put_list(problem))) {
    if (const std::string_view text = other.take_text(); !text.empty()) {
      return rank == 0 ? std::string(text) : fmt::format("for {}, {}", ranks->name_of(rank), text);
    }
    ++rank;
  }
  return {};
}

void check_room(const GpuPlan& plan, std::span<const CacheStream> streams, Size longest,
                Size context, Size spill_bytes, std::string_view gpu) {
  if (!plan.fits) {
    fail("the dense weights and chunks of {} tokens need {}, and {} offers {}", plan.long_chunk,
         readable_bytes(plan.dense_bytes + plan.working_bytes), gpu,
         readable_bytes(plan.memory_bytes));
  }
  const Size own = plan.cache_bytes + plan.lent_bytes;
  const auto check_cache = [&](Size tokens, Size room) {
    if (expected_cache_bytes(streams, tokens) <= room) return;
    fail("the cache of {} tokens needs {}, and {} has {} for it", tokens,
         readable_bytes(expected_cache_bytes(streams, tokens)), gpu, readable_bytes(own));
  };
  check_cache(std::min(longest > 0 ? longest : usual_sequence, context), own);
  if (longest == 0) check_cache(context, own + spill_bytes);
}

}  // namespace

void open_own_gpu(const Ranks* ranks) {
  if (ranks != nullptr) {
    const std::vector<int> local = ranks->neighbours();
    cuda::set_local_rank(static_cast<int>(std::ranges::find(local, ranks->rank()) - local.begin()));
  }
  cuda::open_device();
}

Size own_gpu_memory(Ranks* ranks, cuda::CudaDevice& device, Size wanted) {
  const Size free = device.free_bytes();
  Size sharers = 1;
  if (ranks != nullptr) {
    const std::string& uuid = device.facts().uuid;
    std::vector<RankMessage> all = ranks->all_gather(RankMessage().put_list(uuid));
    sharers = std::ranges::count_if(all, [&](RankMessage& of) { return of.take_text() == uuid; });
  }
  return wanted > 0 ? std::min(wanted, free) : free / sharers;
}

GpuShare plan_own_gpu(const Transformer& model, const Placement& placement,
                      const ModelOptions& options, const MemoryRules& memory, Size host_memory) {
  Ranks* const ranks = ranks_of(options.cluster);
  GpuOffer offer{own_gpu_memory(ranks, *cuda::open_device(), options.gpu_memory), options.chunk,
                 host_memory, memory.gpu, memory.lender};
  GpuShare share = share_with_gpu(model, placement, offer);
  if (ranks == nullptr || options.chunk > 0) return share;
  // Short chunks fill a pipeline sooner, but each may have to send experts again.
  bool misses = false;
  offer.chunk = share.plan.chunk;
  for (RankMessage& other :
       ranks->all_gather(RankMessage().put(share.misses).put(share.plan.chunk))) {
    misses |= other.take<bool>();
    offer.chunk = std::min(offer.chunk, other.take<Size>());
  }
  if (!misses) offer.chunk = default_chunk(model.config(), options.parallel, ranks->count());
  return share_with_gpu(model, placement, offer);
}

DeviceChoice choose_device(const Transformer& model, const Placement& placement, CpuBackend& cpu,
                           const ModelOptions& options, const MemoryRules& memory, Size host_memory,
                           const LoadGpu& load) {
  Ranks* const ranks = ranks_of(options.cluster);
  DeviceChoice choice;
  const auto passes = [&](const std::function<void()>& step) {
    const std::string problem = first_problem(ranks, step);
    if (!problem.empty()) choice.reason = "running on the CPU: " + problem;
    return problem.empty();
  };
  std::string name;
  const auto open = [&] {
    try {
      choice.found_gpu = true;
      open_own_gpu(ranks);
    } catch (const cuda::NoGpu& error) {
      choice.found_gpu = false;
      const std::string_view message = error.what();
      fail("{}", message.substr(0, std::min(message.find(':'), message.find(" ("))));
    }
    name = cuda::open_device()->facts().name;
    if (ranks != nullptr && options.parallel != Parallel::pipeline) {
      fail("GPUs cannot share experts among ranks");
    }
  };
  if (!passes(open)) return choice;

  // Only rank 0 has read the input.
  Size longest = options.longest_sequence;
  if (ranks != nullptr) longest = ranks->all_gather(RankMessage().put(longest))[0].take<Size>();
  const GpuShare share = plan_own_gpu(model, placement, options, memory, host_memory);
  const GpuPlan& plan = share.plan;
  // Half of what the weights leave, as on the CPU. Those that are read from a disk leave a fifth.
  const Size available = memory.available();
  const Size spill_bytes = std::max(available - plan.host_bytes, available / 5) / 2;
  const auto check = [&] {
    check_room(plan, placement.held(model.registry().cache_streams), longest,
               model.config().context, spill_bytes, name);
    check_gpu_against_cpu(model, placement, cpu, share.misses);
  };
  choice.uses_gpu = passes(check) && passes([&] {
                      try_loaded_model(model, placement, load(share, spill_bytes), plan.chunk);
                    });
  if (choice.uses_gpu) {
    choice.reason = fmt::format("running on {}: it passed the self-check, and holds {}", name,
                                plan.held_experts == plan.experts
                                    ? "the model"
                                    : fmt::format("the dense weights and {} of {} experts",
                                                  plan.held_experts, plan.experts));
  }
  return choice;
}

}  // namespace kogia
