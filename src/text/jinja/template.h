#pragma once

#include <cstddef>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace kogia::jinja {

// A run of rendered text. It is trusted if the template or a trusted variable wrote it.
struct Piece {
  std::string text;
  bool trusted = false;
};

// A string to put among the untrusted variables that is trusted all the same, such as a role that
// has been checked. It is a binary value, so no JSON text can parse to one.
nlohmann::ordered_json trusted_text(std::string_view text);

// What one render may use. A step is a node evaluated, an item visited or 16 bytes read.
struct Limits {
  std::size_t steps = 500'000'000;
  std::size_t bytes = 1'000'000'000;
};

struct Program;

// A Jinja chat template, which gives the same text as in transformers' apply_chat_template.
class Template {
 public:
  // Throws if the source is malformed or uses what is not supported. Errors start with `origin`.
  Template(std::string_view source, std::string origin);

  // Both arguments are objects of variables. Pieces are never empty, and neighbours differ in
  // trust. Throws if the template raises an exception or passes a limit. Safe to call from many
  // threads.
  std::vector<Piece> render(const nlohmann::ordered_json& trusted,
                            const nlohmann::ordered_json& untrusted, Limits limits = {}) const;

 private:
  std::string origin_;
  std::shared_ptr<const Program> program_;
};

}  // namespace kogia::jinja
