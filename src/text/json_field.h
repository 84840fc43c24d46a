#pragma once

#include "base/fail.h"
#include "base/json.h"
#include "base/json_place.h"

namespace kogia {

// A place in a JSON file, for errors such as "FILE: model.vocab is required".
class JsonField : public JsonPlace<JsonField, Json> {
 public:
  JsonField(const Json& root, std::string_view file) : JsonPlace(root), file_(file) {
    if (!root.is_object()) refuse("must be an object");
  }

  [[nodiscard]] bool flag_or(bool absent) const {
    const Json flag = as_python_flag(value());
    return flag.is_boolean() ? flag.get<bool>() : JsonPlace::flag_or(absent);
  }

  [[noreturn]] void refuse(std::string_view complaint) const {
    fail("{}: {} {}", file_, path().empty() ? "the top level" : path(), complaint);
  }

 private:
  std::string_view file_;
};

}  // namespace kogia
