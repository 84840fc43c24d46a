#pragma once

#include "train/run/model_files.h"

namespace kogia {

// Gives a fine-tuning run the chat format that it trains with, and the ids that end a reply. A new
// run keeps a template that is not the model's own among its files.
void settle_chat_format(const TrainOptions& options, const Request& request,
                        const RunFolder& folder, const TrainCallbacks& callbacks,
                        ModelFiles& files);

}  // namespace kogia
