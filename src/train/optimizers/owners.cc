#include "train/optimizers/owners.h"

#include <map>
#include <numeric>

#include "comm/ranks.h"
#include "model/objective.h"
#include "ops/parallel/expert_parallel_group.h"

namespace kogia {
namespace {

constexpr Size slice_values = 1 << 14;
constexpr Size bucket_values = 1 << 18;

// The largest weights go first, each to the rank that has the fewest values so far. Muon's matrices
// cost far more than the others, and are counted apart. With `experts` 0, an expert is like any
// other weight.
std::vector<int> choose_owners(std::span<const Parameter> parameters, Size experts, int ranks,
                               OptimizerKind method) {
  std::vector<Size> order(parameters.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Size i) {
    return std::pair(experts > 0 && parameters[i].id.expert >= 0, parameters[i].count());
  });
  std::vector<int> owners(parameters.size());
  std::map<OptimizerKind, std::vector<Size>> loads;
  for (const Size i : order) {
    const Parameter& parameter = parameters[i];
    std::vector<Size>& load = loads[method_for({parameter.id, parameter.value}, method)];
    load.resize(ranks);
    int& owner = owners[i];
    const bool has_holder = experts > 0 && parameter.id.expert >= 0;
    if (!has_holder) owner = std::ranges::min_element(load) - load.begin();
    while (has_holder && parameter.id.expert >= experts_of(owner, ranks, experts).end) ++owner;
    load[owner] += parameter.count();
  }
  return owners;
}

// The backward pass is done with the weight when it leaves this layer.
Size last_user(const WeightId& id, const ModelConfig& config) {
  if (id.layer >= 0) return id.layer;
  return id.role == Role::embedding ? before_all_layers : std::ssize(config.layers) - 1;
}

}  // namespace

Owners::Owners(Ranks* ranks, CpuBackend& cpu, const ModelConfig& config,
               std::span<const Parameter> parameters, OptimizerKind method, bool shares_experts)
    : ranks_(ranks), cpu_(cpu), shares_experts_(shares_experts), owners_(parameters.size()) {
  if (ranks == nullptr) return;
  owners_ =
      choose_owners(parameters, shares_experts ? config.router.experts : 0, ranks->count(), method);
  std::multimap<std::pair<Size, int>, FloatView, std::greater<>> copied;  // by layer and owner
  for (Size i = 0; const Parameter& parameter : parameters) {
    const int owner = owners_[i++];
    if (!is_copied(parameter) || parameter.value.grad == nullptr) continue;
    copied.emplace(std::pair(last_user(parameter.id, config), owner), parameter.value);
  }
  for (const auto& [key, weight] : copied) add_to_buckets(weight, key.first, key.second);
}

void Owners::add_to_buckets(FloatView weight, Size layer, int owner) {
  const Size values = weight.rows * weight.cols;
  for (Size first = 0; first < values; first += slice_values) {
    if (buckets_.empty() || buckets_.back().layer != layer || buckets_.back().owner != owner ||
        buckets_.back().count >= bucket_values) {
      buckets_.push_back({layer, owner});
    }
    Bucket& bucket = buckets_.back();
    const Size count = std::min(slice_values, values - first);
    bucket.slices.push_back({weight.data + first, weight.grad + first, count, bucket.count});
    bucket.count += count;
  }
}

template <class Work>
void Owners::for_slices(const Bucket& bucket, std::span<float> packed, const Work& work) const {
  cpu_.pool.for_each(std::ssize(bucket.slices), [&](Size index, int /*thread*/) {
    work(bucket.slices[index], &packed[bucket.slices[index].place]);
  });
}

void Owners::send_gradients(Size layer) {
  for (; sent_ < buckets_.size() && buckets_[sent_].layer >= layer; ++sent_) {
    const Bucket& bucket = buckets_[sent_];
    if (bucket.owner == ranks_->rank()) continue;
    RankMessage message;
    for_slices(bucket, message.allocate<float>(bucket.count),
               [](const Slice& slice, float* packed) {
                 std::copy_n(slice.gradients, slice.count, packed);
                 std::fill_n(slice.gradients, slice.count, 0.0F);
               });
    ranks_->send(bucket.owner, Channel::gradients, std::move(message));
  }
}

void Owners::sum_gradients() {
  send_gradients(before_all_layers);
  sent_ = 0;
  for (const Bucket& bucket : buckets_) {
    for (int from = 0; from < ranks_->count() && bucket.owner == ranks_->rank(); ++from) {
      if (from == bucket.owner) continue;
      RankMessage message = ranks_->receive(from, Channel::gradients);
      for_slices(bucket, message.take<float>(bucket.count), [&](const Slice& slice, float* packed) {
        cpu_.kernels.add_scaled(packed, 1, slice.count, slice.gradients);
      });
    }
  }
}

void Owners::share_weights() {
  for (const Bucket& bucket : buckets_) {
    for (int to = 0; to < ranks_->count() && bucket.owner == ranks_->rank(); ++to) {
      if (to == bucket.owner) continue;
      RankMessage message;
      for_slices(bucket, message.allocate<float>(bucket.count),
                 [](const Slice& slice, float* packed) {
                   std::copy_n(slice.values, slice.count, packed);
                 });
      ranks_->send(to, Channel::gradients, std::move(message));
    }
  }
  for (const Bucket& bucket : buckets_) {
    if (bucket.owner == ranks_->rank()) continue;
    RankMessage message = ranks_->receive(bucket.owner, Channel::gradients);
    for_slices(bucket, message.take<float>(bucket.count), [](const Slice& slice, float* packed) {
      std::copy_n(packed, slice.count, slice.values);
    });
  }
}

}  // namespace kogia
