#pragma once

// Scores a model on a data set. docs/evaluation.md says how each kind of row is scored.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kogia/data.h"
#include "kogia/model.h"

namespace kogia {

struct EvaluateOptions {
  std::vector<std::filesystem::path> data;  // a data set's folder stands for its test split
  Columns columns{};
  // Tokens of a text that are read at once; 0 for the context, up to 8,192.
  std::int64_t window = 0;
  std::int64_t max_tokens = 512;        // of an answer
  std::optional<std::int64_t> limit{};  // the first so many documents or rows
  bool chat = true;                     // otherwise a prompt that is text is continued as it stands
  std::filesystem::path chat_template{};  // as for ChatFormat, or "plain"
  std::function<void(std::string_view)> notice = [](std::string_view /*message*/) {};
};

struct Estimate {
  double value = 0;
  double standard_error = 0;  // NaN if there is too little data to tell
};

struct Evaluation {
  std::int64_t rows = 0;    // or documents
  std::int64_t tokens = 0;  // that were scored, or generated
  // Of texts, of replies, or of the right choices.
  std::optional<Estimate> perplexity, bits_per_byte;
  // Of choices or answers.
  std::optional<Estimate> accuracy;
  std::optional<Estimate> normalized_accuracy;  // with a choice's likelihood divided by its bytes
};

class Evaluator {
 public:
  // Reads and checks all the data, so that a mistake need not wait for the model's weights. `model`
  // needs only its config and its tokenizer.
  Evaluator(const std::filesystem::path& model, EvaluateOptions options,
            const ProgressCallback& progress = ignore_progress);

  // Nothing else may use the model meanwhile.
  [[nodiscard]] Evaluation run(const Model& model,
                               const ProgressCallback& progress = ignore_progress) const;

 private:
  class Questions;
  std::shared_ptr<const Questions> questions_;
};

}  // namespace kogia
