#pragma once

// Rows of a data set as tokens, for fine-tuning.

#include <cstdint>
#include <set>

#include "train/data/row_tokens.h"
#include "train/data/scratch_file.h"
#include "train/data/split.h"

namespace kogia {

// A Transcript that lies elsewhere.
struct Sample {
  std::span<const TokenId> ids;
  std::span<const std::uint8_t> is_reply;
};

struct Example {
  std::vector<Sample> samples;   // a row's replies, its chosen ones, or its prompt
  std::vector<Sample> rejected;  // for DPO
  std::string_view row;          // with a prompt, the row as JSON
};

struct ExampleRequest {
  enum class Kind : std::uint8_t { replies, pairs, prompts };

  Kind kind{};
  Size longest = 0;  // rows with a sample of more tokens are left out
  std::function<void(const Row&)> check = [](const Row& /*row*/) {};
  bool thinks = false;  // as for RowTokenizer::prompt
};

// The tokens are in mapped files with no name, so they may be larger than memory.
class Examples {
 public:
  // Validation rows are those of data.valid, or else a data set's validation split, or else some of
  // the data's. No copy of one is trained on.
  Examples(const SplitRequest& data, const ExampleRequest& request, const RowTokenizer& tokenizer,
           const std::filesystem::path& scratch_folder);

  [[nodiscard]] Size size() const { return std::ssize(training_); }
  // In tokens: the longest sample, and the row whose samples are longest together.
  [[nodiscard]] Size longest_sample() const;
  [[nodiscard]] Size longest_row() const;
  // Batch `step`, from 0. Each epoch takes all training rows, in a seeded order of its own.
  [[nodiscard]] std::vector<Example> batch(std::uint64_t seed, Size step, Size rows) const;
  [[nodiscard]] std::vector<Example> validation() const;
  // Of the prompts.
  [[nodiscard]] const std::set<TokenId>& end_ids() const { return end_ids_; }

  [[nodiscard]] std::uint64_t training_fingerprint() const { return fingerprint(training_); }
  [[nodiscard]] std::uint64_t validation_fingerprint() const { return fingerprint(validation_); }

 private:
  struct Entry {
    Interval samples;   // in `ends_`
    Size rejected = 0;  // how many of them, from the last
    Interval row;
    std::uint64_t key = 0;   // of its tokens, which equal rows share
    std::uint64_t hash = 0;  // of all of it
  };

  std::vector<Entry> read(const DataFiles& files, const SplitRequest& data,
                          const ExampleRequest& request, const RowTokenizer& tokenizer);
  Entry add(std::span<const Transcript> transcripts, std::string_view row);
  void hold_out(bool has_own, const SplitRequest& data);
  [[nodiscard]] Example example(const Entry& entry) const;
  static std::uint64_t fingerprint(std::span<const Entry> entries);

  ScratchFile id_file_, reply_file_, row_file_;
  std::span<const TokenId> ids_;
  std::span<const std::uint8_t> is_reply_;
  std::span<const char> rows_;
  std::vector<Size> ends_{0};  // of each sample, after the start of the first
  Size row_bytes_ = 0;
  std::vector<Entry> training_, validation_;
  std::set<TokenId> end_ids_;
};

}  // namespace kogia
