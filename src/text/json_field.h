#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "base/json.h"

namespace kogia {

// A value in a JSON file with its key path, for errors such as "FILE: model.vocab is missing".
// An absent key reads as null.
class JsonField {
 public:
  JsonField(const Json& root, std::string_view file) : value_(&root), file_(file) {}

  [[nodiscard]] const Json& json() const { return *value_; }
  [[nodiscard]] bool is_set() const { return !value_->is_null(); }

  JsonField operator[](const std::string& key) const {
    static const Json absent;
    const auto& members = object();
    const auto member = members.find(key);
    return {member != members.end() ? member->second : absent, file_,
            fmt::format("{}{}{:.100}", path_, path_.empty() ? "" : ".", key)};
  }

  [[nodiscard]] JsonField item(std::size_t index) const {
    return {array().at(index), file_, fmt::format("{}[{}]", path_, index)};
  }

  [[nodiscard]] std::vector<JsonField> items() const {
    std::vector<JsonField> fields;
    for (std::size_t i = 0; i < array().size(); ++i) fields.push_back(item(i));
    return fields;
  }

  [[nodiscard]] const Json::object_t& object() const { return as<Json::object_t>("an object"); }
  [[nodiscard]] const Json::array_t& array() const { return as<Json::array_t>("a list"); }
  [[nodiscard]] const std::string& text() const { return as<std::string>("a string"); }
  [[nodiscard]] bool flag(bool otherwise = false) const {
    return is_set() ? as<bool>("true or false") : otherwise;
  }

  [[noreturn]] void reject(std::string_view complaint) const {
    fail("{}: {} {}", file_, path_.empty() ? "the top level" : path_, complaint);
  }

 private:
  JsonField(const Json& value, std::string_view file, std::string path)
      : value_(&value), file_(file), path_(std::move(path)) {}

  template <class Type>
  [[nodiscard]] const Type& as(std::string_view kind) const {
    const Type* typed = value_->get_ptr<const Type*>();
    if (typed == nullptr) reject(is_set() ? fmt::format("must be {}", kind) : "is missing");
    return *typed;
  }

  const Json* value_;
  std::string_view file_;
  std::string path_;
};

}  // namespace kogia
