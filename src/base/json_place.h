#pragma once

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace kogia {

// A value in a JSON document, and the keys that lead to it. Null is the same as absent, and what is
// absent has no members and no items. Reading it as what it is not calls `Self::refuse`, which
// throws, with a complaint that can follow its path, such as "must be text".
template <class Self, class Value>
class JsonPlace {
 public:
  explicit JsonPlace(const Value& value, std::string path = {})
      : value_(&value), path_(std::move(path)) {}

  explicit operator bool() const { return !value_->is_null(); }
  [[nodiscard]] const Value& value() const { return *value_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_text() const { return value_->is_string(); }

  [[nodiscard]] const Self& required() const {
    if (!*this) self().refuse("is required");
    return self();
  }

  [[nodiscard]] const auto& members() const { return as<typename Value::object_t>("an object"); }
  [[nodiscard]] const auto& list() const { return as<typename Value::array_t>("a list"); }
  [[nodiscard]] const std::string& text() const {
    return required().template as<std::string>("text");
  }
  [[nodiscard]] std::string text_or(std::string_view absent) const {
    return *this ? text() : std::string(absent);
  }
  [[nodiscard]] bool flag_or(bool absent) const {
    return *this ? as<bool>("true or false") : absent;
  }

  [[nodiscard]] double number(double least, double most) const {
    if (!is_between(least, most))
      self().refuse(fmt::format("must be a number from {} to {}", least, most));
    return real();
  }
  [[nodiscard]] Size integer(Size least, Size most) const {
    if (real() != std::floor(real()) ||
        !is_between(static_cast<double>(least), static_cast<double>(most))) {
      self().refuse(fmt::format("must be a whole number from {} to {}", least, most));
    }
    return static_cast<Size>(real());
  }
  [[nodiscard]] double number_or(double absent, double least, double most) const {
    return *this ? number(least, most) : absent;
  }
  [[nodiscard]] Size integer_or(Size absent, Size least, Size most) const {
    return *this ? integer(least, most) : absent;
  }

  Self operator[](std::string_view key) const {
    static const Value absent;
    const auto found = members().find(std::string(key));
    return at(found == members().end() ? absent : found->second,
              fmt::format("{}{}{:.100}", path_, path_.empty() ? "" : ".", key));
  }
  [[nodiscard]] Self item(std::size_t index) const {
    return at(list().at(index), fmt::format("{}[{}]", path_, index));
  }
  [[nodiscard]] std::vector<Self> items() const {
    std::vector<Self> all;
    while (all.size() < list().size()) all.push_back(item(all.size()));
    return all;
  }

 private:
  [[nodiscard]] const Self& self() const { return static_cast<const Self&>(*this); }

  [[nodiscard]] Self at(const Value& value, std::string path) const {
    Self place = self();
    static_cast<JsonPlace&>(place) = JsonPlace(value, std::move(path));
    return place;
  }

  template <class Type>
  [[nodiscard]] const Type& as(std::string_view kind) const {
    static const Type empty{};
    const Type* const typed = *this ? value_->template get_ptr<const Type*>() : &empty;
    if (typed == nullptr) self().refuse(fmt::format("must be {}", kind));
    return *typed;
  }

  [[nodiscard]] double real() const {
    return value_->is_number() ? value_->template get<double>() : std::nan("");
  }
  [[nodiscard]] bool is_between(double least, double most) const {
    return real() >= least && real() <= most;
  }

  const Value* value_;
  std::string path_;
};

}  // namespace kogia
