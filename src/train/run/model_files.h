#pragma once

// The small files that make a run's folder a checkpoint, held until the folder may be written.

#include "kogia/chat.h"
#include "train/request.h"

namespace kogia {

struct ModelFiles {
  Tokenizer tokenizer;
  NamedTexts texts;
  // For fine-tuning.
  std::optional<ChatFormat> chat{};
  std::vector<TokenId> end_ids{};
};

// For a new run. Trains a tokenizer unless the options name one.
ModelFiles make_model_files(const TrainOptions& options, const Request& request,
                            const TrainCallbacks& callbacks);

// For a run that resumes: its own tokenizer, and nothing to write.
ModelFiles find_model_files(const TrainOptions& options, const Request& request,
                            const RunFolder& folder);

}  // namespace kogia
