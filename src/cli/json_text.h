#pragma once

// JSON in and out for the commands, which so need not compile the JSON library's header.

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace kogia::cli {

// Valid UTF-8 whatever `text` holds.
std::string to_json(std::string_view text);
// The shortest digits that give the number back, or null if it is not finite.
std::string to_json(float number);
std::string to_json(double number);

template <std::integral Number>
std::string to_json(Number number) {
  if constexpr (std::same_as<Number, bool>) return number ? "true" : "false";
  return std::to_string(number);
}

template <class Item>
std::string to_json(const std::vector<Item>& items) {
  std::string list = "[";
  for (const Item& item : items) {
    if (list.size() > 1) list += ',';
    list += to_json(item);
  }
  list += ']';
  return list;
}

// Keeps its keys in the order in which they were added.
class JsonObject {
 public:
  template <class Value>
  JsonObject& add(std::string_view key, const Value& value) {
    if (!members_.empty()) members_ += ',';
    members_ += to_json(key) + ':';
    members_ += to_json(value);
    return *this;
  }

  friend std::string to_json(const JsonObject& object);

 private:
  std::string members_;
};

void print_json(const JsonObject& object);

// The ids of a JSON array. Errors name `origin` and the item at fault.
std::vector<TokenId> parse_ids(std::string_view json, std::string_view origin);

}  // namespace kogia::cli
