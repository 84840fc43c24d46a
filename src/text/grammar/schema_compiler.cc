#include <mutex>
#include <nlohmann/json.hpp>

#include "base/ordered_json.h"
#include "kogia/schema.h"
#include "text/grammar/grammar.h"

namespace kogia {

struct SchemaCompiler::Parts {
  Parts(Tokenizer words, std::vector<TokenId> ends)
      : tokenizer(std::move(words)), end_ids(std::move(ends)) {}

  // Made for the first constraint, since many users never need one.
  std::shared_ptr<const TokenIndex> shared_index() {
    const std::lock_guard lock(mutex);
    if (!index) index = index_tokens(tokenizer, {}, end_ids);
    return index;
  }

  Tokenizer tokenizer;
  std::vector<TokenId> end_ids;
  std::mutex mutex;
  std::shared_ptr<const TokenIndex> index;
};

SchemaCompiler::SchemaCompiler(const Tokenizer& tokenizer, std::vector<TokenId> end_ids)
    : parts_(std::make_shared<Parts>(tokenizer, std::move(end_ids))) {}

std::shared_ptr<Constraint> SchemaCompiler::constraint(std::string_view schema) const {
  constexpr Size deepest = 128;
  Grammar grammar(parts_->shared_index());
  return grammar.constraint(grammar.json(parse_ordered_json(schema, "the schema", deepest)));
}

}  // namespace kogia
