#include "cli/json_text.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"
#include "cli/terminal.h"

namespace kogia::cli {
namespace {

// 7.0 counts: arrays that have been through floating point are written so.
bool is_token_id(const Json& item) {
  if (!item.is_number()) return false;
  const auto value = item.get<double>();
  return value >= 0 && value <= std::numeric_limits<TokenId>::max() && value == std::floor(value);
}

}  // namespace

std::string to_json(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(float number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

std::string to_json(double number) { return Json(number).dump(); }

std::string to_json(const JsonObject& object) { return '{' + object.members_ + '}'; }

void print_json(const JsonObject& object) { print(to_json(object) + '\n'); }

std::vector<TokenId> parse_ids(std::string_view json, std::string_view origin) {
  const Json list = parse_json(json, origin);
  if (!list.is_array()) fail("{} must hold a JSON array of token ids, such as [5, 17, 2]", origin);
  std::vector<TokenId> ids;
  ids.reserve(list.size());
  for (const Json& item : list) {
    if (!is_token_id(item)) {
      fail("{} has {:.40} at position {}, but a token id is a whole number from 0 to {}", origin,
           item.dump(-1, ' ', true), ids.size(), std::numeric_limits<TokenId>::max());
    }
    ids.push_back(static_cast<TokenId>(item.get<double>()));
  }
  return ids;
}

}  // namespace kogia::cli
