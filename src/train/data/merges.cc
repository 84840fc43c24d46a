#include "train/data/merges.h"

#include <cstdint>
#include <queue>

namespace kogia {
namespace {

using PairKey = std::uint64_t;  // left × 2³² + right

PairKey key_of(TokenId left, TokenId right) {
  return static_cast<PairKey>(left) << 32 | static_cast<PairKey>(right);
}

class MergeLearner {
 public:
  explicit MergeLearner(const WordCounts& counts) {
    words_.reserve(counts.size());
    for (const auto& [text, count] : counts) {
      const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
      const auto word = static_cast<std::uint32_t>(words_.size());
      words_.push_back({{bytes, bytes + text.size()}, count});
      for (std::size_t i = 1; i < text.size(); ++i) add_pair(bytes[i - 1], bytes[i], word);
    }
    queue_new_pairs();
  }

  // Returns false if no pair occurs twice.
  bool merge_best(std::vector<Merge>& merges) {
    while (!queue_.empty()) {
      const auto [count, key] = queue_.top();
      queue_.pop();
      Pair& pair = pairs_.at(key);
      if (pair.count != count) {
        queue(key);
        continue;
      }
      const auto symbol = static_cast<TokenId>(256 + merges.size());
      merges.emplace_back(static_cast<TokenId>(key >> 32), static_cast<TokenId>(key));
      for (const std::uint32_t word : pair.words) merge_in(word, merges.back(), symbol);
      pairs_.erase(key);
      queue_new_pairs();
      return true;
    }
    return false;
  }

 private:
  struct Word {
    std::vector<TokenId> symbols;
    Size count;
  };

  struct Pair {
    Size count = 0;
    std::vector<std::uint32_t> words;  // that hold it, or once did
  };

  struct Candidate {
    Size count;
    PairKey key;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : key > other.key;
    }
  };

  void add_pair(TokenId left, TokenId right, std::uint32_t word) {
    const PairKey key = key_of(left, right);
    Pair& pair = pairs_[key];
    pair.count += words_[word].count;
    if (pair.words.empty()) new_pairs_.push_back(key);
    if (pair.words.empty() || pair.words.back() != word) pair.words.push_back(word);
  }

  void remove_pair(TokenId left, TokenId right, std::uint32_t word) {
    const auto pair = pairs_.find(key_of(left, right));
    if (pair != pairs_.end()) pair->second.count -= words_[word].count;
  }

  void merge_in(std::uint32_t word, Merge merge, TokenId symbol) {
    const auto [left, right] = merge;
    std::vector<TokenId>& symbols = words_[word].symbols;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < symbols.size(); ++i) {
      if (symbols[i] != left || i + 1 == symbols.size() || symbols[i + 1] != right) {
        symbols[kept++] = symbols[i];
        continue;
      }
      if (kept > 0) {
        remove_pair(symbols[kept - 1], left, word);
        add_pair(symbols[kept - 1], symbol, word);
      }
      if (i + 2 < symbols.size()) {
        remove_pair(right, symbols[i + 2], word);
        add_pair(symbol, symbols[i + 2], word);
      }
      symbols[kept++] = symbol;
      ++i;
    }
    symbols.resize(kept);
  }

  // A pair's count only falls after the merge that made it, so a rare one can be forgotten.
  void queue(PairKey key) {
    const Size count = pairs_.at(key).count;
    if (count >= 2) {
      queue_.push({count, key});
    } else {
      pairs_.erase(key);
    }
  }

  void queue_new_pairs() {
    for (const PairKey key : new_pairs_) queue(key);
    new_pairs_.clear();
  }

  std::vector<Word> words_;
  std::unordered_map<PairKey, Pair> pairs_;
  std::vector<PairKey> new_pairs_;
  std::priority_queue<Candidate> queue_;  // each pair once, with a count that may be too high
};

}  // namespace

std::vector<Merge> learn_merges(const WordCounts& words, Size most_merges,
                                const ProgressCallback& progress) {
  const auto report = [&](Size done) {
    progress({"learning merges", Progress::Unit::tokens, done, most_merges});
  };
  MergeLearner learner(words);
  std::vector<Merge> merges;
  while (std::ssize(merges) < most_merges) {
    report(std::ssize(merges));
    if (!learner.merge_best(merges)) break;
  }
  report(most_merges);
  return merges;
}

}  // namespace kogia
