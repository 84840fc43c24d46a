#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "kogia/constraint.h"
#include "kogia/tokenizer.h"

namespace kogia {

// Holds plain text to JSON schemas; a ChatFormat does so for chats. Copies share one index of the
// vocabulary, and any number of threads may use it at once.
class SchemaCompiler {
 public:
  // One of `end_ids` follows the value, so they belong in GenerateOptions::eos_ids too.
  SchemaCompiler(const Tokenizer& tokenizer, std::vector<std::int32_t> end_ids);

  // For one reply. A keyword that cannot be enforced is an Error, which names it.
  [[nodiscard]] std::shared_ptr<Constraint> constraint(std::string_view schema) const;

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

}  // namespace kogia
