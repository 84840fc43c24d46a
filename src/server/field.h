#pragma once

#include <initializer_list>
#include <vector>

#include "base/json_place.h"
#include "server/document.h"

namespace kogia::server {

// What has been read of a body, so that no key of it goes unnoticed.
struct Reads {
  std::vector<const Document*> members;  // that were asked for by name
  std::vector<const Document*> objects;  // of which any was; other objects were taken whole
};

// A place in a request's body. Reading it as what it is not throws a Refusal that names the place.
class Field : public JsonPlace<Field, Document> {
 public:
  Field(const Document& body, Reads& reads);

  Field operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Field> items() const;

  // Which of `words` it is.
  [[nodiscard]] std::size_t one_of(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] std::vector<TokenId> ids(Size vocabulary) const;
  // An object as JSON, or nothing if it is absent.
  [[nodiscard]] std::string object_text() const;

  // Counts all of its members as read.
  void accept_members() const;
  // Refuses it unless it is absent or `only`.
  void must_be(const Document& only, std::string_view advice = "leave it out") const;
  // For a word that names what this server does not have.
  [[noreturn]] void refuse_value() const;
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  Reads* reads_;
};

}  // namespace kogia::server
