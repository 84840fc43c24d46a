#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "kogia/constraint.h"
#include "kogia/tokenizer.h"

namespace kogia {

// A vocabulary as tries. It is immutable: build one for each tokenizer, and share it among threads.
class TokenIndex;

// Special, control and end-of-text tokens are not ordinary: no rule of bytes admits them.
std::shared_ptr<const TokenIndex> index_tokens(const Tokenizer& tokenizer,
                                               std::span<const TokenId> control_ids,
                                               std::span<const TokenId> end_ids);

// A set of texts, in the Grammar that made it. It may be used any number of times.
enum class Rule : std::int32_t {};

struct JsonTypes {
  bool string = false;
  bool null = false;
  bool boolean = false;
  bool number = false;
  bool array = false;
  bool object = false;
};

// The types that a property, listed or not, may have in an object that fits `schema`; none if it is
// forbidden. It never throws: what cannot be enforced rules nothing out. It takes time in
// proportion to the schema, so ask when a call names the property.
JsonTypes property_types(const nlohmann::ordered_json& schema, std::string_view name);

// How a string's characters are written: as they are, or as between JSON's quotes.
enum class Spelling : std::uint8_t { raw, json };

// For formats that write each argument on its own, and names and strings without quotes.
struct ArgumentSyntax {
  std::string_view not_in_names;  // characters, none of them special in a pattern's class
  Rule separator{};
  // One argument, from its name, the raw strings that it may be, and its other values as JSON.
  std::function<Rule(Rule name, Rule string, Rule other)> argument;
};

// Describes one reply. Rules may overlap: every reading is followed until the text decides.
// A rule that admits nothing, such as an empty choice, drops out of the choices that hold it.
class Grammar {
 public:
  static constexpr int unbounded = std::numeric_limits<int>::max();

  // `lax_strings` lets a free JSON string have raw line breaks and tabs, and a backslash before any
  // character, for a reader that mends these. A model that means the regular expression \d writes
  // nonsense if the d is masked.
  explicit Grammar(std::shared_ptr<const TokenIndex> index, bool lax_strings = false);
  ~Grammar();

  // These bytes, in any ordinary tokens. A token may span several rules.
  Rule literal(std::string_view bytes);
  // A control or special token.
  Rule token(TokenId id);
  Rule sequence(const std::vector<Rule>& parts);
  Rule choice(const std::vector<Rule>& alternatives);
  Rule optional(Rule rule);
  Rule repeat(Rule rule, int least = 0, int most = unbounded);

  // Any UTF-8 in ordinary tokens, or nothing. So sequence({text(), literal("</"), token(id)}) ends
  // at that token, even if "</" is the tail of a longer one.
  Rule text();
  // Any one character but those of `excluded`.
  Rule character_except(std::string_view excluded);
  // The texts of `rule` that hold none of `markers`, each of which has one '<', at its start.
  Rule without(Rule rule, const std::vector<std::string_view>& markers);

  // The texts that a regular expression matches whole, and those of a Lark grammar. What is
  // malformed or not supported is an Error that names it.
  Rule regex(std::string_view pattern, Spelling spelling);
  Rule lark(std::string_view definition, Spelling spelling);

  // JSON has no white space before or after it.
  Rule json_value();
  Rule json_object();
  // An object of one string, whose `text` is spelled as JSON.
  Rule json_object(std::string_view name, Rule text);
  // In these, a keyword that cannot be enforced is an Error, which names it and its place.
  Rule json(const nlohmann::ordered_json& schema);
  Rule json_object(const nlohmann::ordered_json& schema);
  Rule arguments(const nlohmann::ordered_json& schema, const ArgumentSyntax& syntax);

  // The reply is `whole` and then an end-of-text id. An Error if no reply can be so. The result
  // does not need this Grammar; its functions throw an Error if one token takes too much work.
  [[nodiscard]] std::unique_ptr<Constraint> constraint(Rule whole) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kogia
