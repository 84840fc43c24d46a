#pragma once

// Each weight is updated by one rank, its owner, which alone has the optimizer's moments for it. If
// the ranks share out the experts, each lives on its owner only. Of any other weight every rank has
// a copy: its gradients travel to the owner, and its new values travel back.

#include <span>
#include <vector>

#include "train/optimizers/optimizer.h"
#include "train/recipe/parameters.h"

namespace kogia {

class Ranks;

class Owners {
 public:
  // Without `ranks`, this process owns everything and nothing travels.
  Owners(Ranks* ranks, CpuBackend& cpu, const ModelConfig& config,
         std::span<const Parameter> parameters, OptimizerKind method, bool shares_experts);

  [[nodiscard]] int owner(Size parameter) const { return owners_[parameter]; }
  [[nodiscard]] bool is_copied(const Parameter& parameter) const {
    return !shares_experts_ || parameter.id.expert < 0;
  }

  // Sends off, and zeroes, the gradients that are complete once the backward pass has left `layer`.
  void send_gradients(Size layer);
  // Sends the rest, and adds the other ranks' gradients to the owned ones, in the ranks' order.
  void sum_gradients();
  void share_weights();

 private:
  struct Slice {
    float* values;
    float* gradients;
    Size count;
    Size place;  // in its bucket
  };

  // One message's worth of one owner's weights.
  struct Bucket {
    Size layer;
    int owner;
    Size count = 0;
    std::vector<Slice> slices{};
  };

  void add_to_buckets(FloatView weight, Size layer, int owner);
  // Calls work(slice, its place in `packed`) in parallel.
  template <class Work>
  void for_slices(const Bucket& bucket, std::span<float> packed, const Work& work) const;

  Ranks* ranks_;
  CpuBackend& cpu_;
  bool shares_experts_;
  std::vector<int> owners_;
  std::vector<Bucket> buckets_;  // in the order of the backward pass
  std::size_t sent_ = 0;         // buckets, in this step
};

}  // namespace kogia
