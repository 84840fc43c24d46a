#pragma once

#include "eval/generate_all.h"
#include "train/data/row_tokens.h"

namespace kogia {

// One unit of an evaluation.
struct Question {
  enum class Kind : std::uint8_t { text, replies, choices, answer };

  Kind kind{};
  // Of each, the tokens that are marked as the reply are scored. An answer has only its prompt.
  std::vector<Transcript> texts{};
  Size right = 0;                  // among the choices
  std::vector<Size> bytes{};       // of each choice
  std::vector<TokenId> end_ids{};  // of an answer
  std::string row{};               // as JSON, to check the answer with
};

Question::Kind kind_of_question(const Row& row);
// For any kind but text.
Question read_question(const Row& row, const RowTokenizer& tokenizer);

}  // namespace kogia
