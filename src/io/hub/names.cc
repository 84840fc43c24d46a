#include "io/hub/names.h"

#include <algorithm>

#include "base/ascii.h"
#include "io/inner_path.h"

namespace kogia::hub {
namespace {

constexpr auto absent = std::string_view::npos;

// "--" is refused because it separates the owner from the name in the cache.
bool is_name_part(std::string_view part) {
  const auto allowed = [](char c) { return is_ascii_word_character(c) || c == '-' || c == '.'; };
  return !part.empty() && part.size() <= 96 && std::all_of(part.begin(), part.end(), allowed) &&
         is_ascii_word_character(part.front()) && is_ascii_word_character(part.back()) &&
         part.find("--") == absent && part.find("..") == absent;
}

}  // namespace

std::string ModelName::text() const {
  return repository + (quant.empty() ? "" : ':' + quant) +
         (revision == "main" ? "" : '@' + revision);
}

std::optional<ModelName> parse_name(std::string_view text) {
  const std::string_view repository = text.substr(0, text.find_first_of(":@"));
  // What follows `mark`, up to the `other` one.
  const auto after = [&](char mark, char other) -> std::optional<std::string_view> {
    const std::size_t at = text.find(mark);
    if (at == absent) return std::nullopt;
    const std::string_view rest = text.substr(at + 1);
    return rest.substr(0, rest.find(other));
  };
  const std::string_view revision = after('@', ':').value_or("main");
  const std::optional<std::string_view> quant = after(':', '@');
  if (quant && !stays_inside(*quant)) return std::nullopt;
  const std::size_t slash = repository.find('/');
  if (slash == absent || !is_name_part(repository.substr(0, slash)) ||
      !is_name_part(repository.substr(slash + 1)) || !stays_inside(revision)) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), std::string(revision), std::string(quant.value_or(""))};
}

bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == absent;
}

}  // namespace kogia::hub
