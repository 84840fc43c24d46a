#pragma once

#include <deque>
#include <numeric>

#include "base/excerpt.h"
#include "train/data/examples.h"

namespace kogia {

// Samples as excerpts. At first each token of a reply has weight 1, and the others 0.
class WeightedBatch {
 public:
  // The sample must outlast it.
  void add(const Sample& sample) {
    const std::vector<float>& own =
        weights_.emplace_back(sample.is_reply.begin() + 1, sample.is_reply.end());
    excerpts_.push_back({sample.ids, std::ssize(own), own});
    starts_.push_back(starts_.back() + std::ssize(own));
  }

  [[nodiscard]] Size size() const { return std::ssize(excerpts_); }
  [[nodiscard]] std::span<Excerpt> excerpts() { return excerpts_; }
  [[nodiscard]] std::span<float> weights(Size sample) { return weights_[sample]; }
  // A sample's part of a list that has `each` values for every input of the batch.
  template <class T>
  [[nodiscard]] std::span<const T> part(const std::vector<T>& all, Size sample,
                                        Size each = 1) const {
    return std::span(all).subspan(starts_[sample] * each, excerpts_[sample].inputs * each);
  }

  // Makes the loss a mean over the replies' tokens, and gives their number.
  Size average() {
    double count = 0;
    for (const std::vector<float>& own : weights_)
      count = std::accumulate(own.begin(), own.end(), count);
    for (std::vector<float>& own : weights_) {
      for (float& weight : own) weight = static_cast<float>(weight / count);
    }
    return static_cast<Size>(count);
  }

 private:
  std::deque<std::vector<float>> weights_;
  std::vector<Excerpt> excerpts_;
  std::vector<Size> starts_{0};
};

}  // namespace kogia
