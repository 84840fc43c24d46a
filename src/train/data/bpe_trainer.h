#pragma once

#include <string>

#include "base/integers.h"
#include "train/data/documents.h"

namespace kogia {

struct TrainedTokenizer {
  static constexpr TokenId begin_of_text = 0;
  static constexpr TokenId end_of_text = 1;
  static constexpr Size smallest_size = 2 + 256;  // those two and the bytes

  std::string tokenizer_json;
  std::string tokenizer_config_json;
  Size size = 0;  // less than was asked for if no pair is left that occurs twice
};

// Learns a byte-level BPE from the documents, or from about `sample_bytes` of them,
// evenly spread, if there is more. The same input gives the same files.
TrainedTokenizer train_tokenizer(const Documents& data, Size vocabulary_size,
                                 const ProgressCallback& progress = ignore_progress,
                                 Size sample_bytes = 64'000'000);

}  // namespace kogia
