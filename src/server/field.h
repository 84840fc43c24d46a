#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "server/document.h"

namespace kogia::server {

// A place in a request's body. Null is the same as absent. Reading it as what it is not throws a
// Refusal that names the place.
class Field {
 public:
  // The names of the body's members that are asked for are added to `asked`.
  Field(const Document& body, std::set<std::string>& asked);

  explicit operator bool() const;
  [[nodiscard]] const Document& value() const { return *value_; }
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] const Field& required() const;

  // What is absent has no members and no items.
  Field operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Field> items() const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string text_or(std::string_view absent) const;
  // Which of `words` it is.
  [[nodiscard]] std::size_t one_of(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] bool flag_or(bool absent) const;
  [[nodiscard]] double number_or(double absent, double least, double most) const;
  [[nodiscard]] Size integer_or(Size absent, Size least, Size most) const;
  [[nodiscard]] std::vector<TokenId> ids(Size vocabulary) const;
  // An object as JSON, or nothing if it is absent.
  [[nodiscard]] std::string object_text() const;

  // `complaint` follows its name, as in "must be text".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  Field(const Document& value, std::string path);

  const Document* value_;
  std::string path_;
  std::set<std::string>* asked_ = nullptr;
};

}  // namespace kogia::server
