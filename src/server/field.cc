#include "server/field.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "server/refusal.h"

namespace kogia::server {
namespace {

constexpr std::size_t most_items = 200'000;

}  // namespace

Field::Field(const Document& body, std::set<std::string>& asked) : value_(&body), asked_(&asked) {
  if (!body.is_object()) refuse("must be a JSON object");
}

Field::Field(const Document& value, std::string path) : value_(&value), path_(std::move(path)) {}

Field::operator bool() const { return !value_->is_null(); }
bool Field::is_text() const { return value_->is_string(); }

const Field& Field::required() const {
  if (!*this) refuse("is required");
  return *this;
}

Field Field::operator[](std::string_view key) const {
  static const Document absent;
  if (*this && !value_->is_object()) refuse("must be an object");
  if (asked_ != nullptr) asked_->emplace(key);
  const auto found = value_->find(std::string(key));
  return {found == value_->end() ? absent : *found,
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<Field> Field::items() const {
  if (*this && !value_->is_array()) refuse("must be a list");
  if (value_->size() > most_items) refuse(fmt::format("has more than {} items", most_items));
  std::vector<Field> items;
  for (const Document& item : *value_) {
    items.push_back({item, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

std::string Field::text() const {
  if (!required().is_text()) refuse("must be text");
  return value_->get<std::string>();
}

std::string Field::text_or(std::string_view absent) const {
  return *this ? text() : std::string(absent);
}

std::size_t Field::one_of(std::initializer_list<std::string_view> words) const {
  const auto* found = std::ranges::find(words, text());
  if (found != words.end()) return found - words.begin();
  std::string complaint = "must be one of:";
  for (const std::string_view word : words) complaint += fmt::format(" '{}'", word);
  refuse(complaint);
}

bool Field::flag_or(bool absent) const {
  if (!*this) return absent;
  if (!value_->is_boolean()) refuse("must be true or false");
  return value_->get<bool>();
}

double Field::number_or(double absent, double least, double most) const {
  if (!*this) return absent;
  if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most) {
    refuse(fmt::format("must be a number from {} to {}", least, most));
  }
  return value_->get<double>();
}

Size Field::integer_or(Size absent, Size least, Size most) const {
  if (!*this) return absent;
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    refuse(fmt::format("must be a whole number from {} to {}", least, most));
  }
  return static_cast<Size>(number);
}

std::vector<TokenId> Field::ids(Size vocabulary) const {
  if (*this && !value_->is_array()) refuse("must be a list of token ids");
  std::vector<TokenId> ids;
  for (const Document& item : *value_) {
    if (!item.is_number_unsigned() ||
        std::cmp_greater_equal(item.get<std::uint64_t>(), vocabulary)) {
      refuse(fmt::format("must hold ids from 0 to {}, unlike item {}", vocabulary - 1, ids.size()));
    }
    ids.push_back(item.get<TokenId>());
  }
  return ids;
}

std::string Field::object_text() const {
  if (!*this) return "";
  if (!value_->is_object()) refuse("must be an object");
  return to_text(*value_);
}

void Field::refuse(std::string_view complaint) const {
  throw Refusal(400, fmt::format("{} {}", path_.empty() ? "the body" : path_, complaint), "",
                path_);
}

}  // namespace kogia::server
