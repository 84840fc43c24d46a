#include "text/jinja/template.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fs/files.h"
#include "text/jinja/interpreter.h"

namespace kogia::jinja {
namespace {

constexpr std::size_t largest_source = 1'000'000;

Value scalar_from_json(const nlohmann::ordered_json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return boolean(json.get<bool>());
  if (json.is_number_float()) return real(json.get<double>());
  Value result = integer(json.get<std::int64_t>());
  if (json.is_number_unsigned() && result.integer < 0) result.kind = Kind::huge;
  return result;
}

// Strings are not copied.
Value from_json(const nlohmann::ordered_json& json, bool trusted) {
  descend();
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), trusted);
  if (json.is_binary()) {
    const auto& bytes = json.get_binary();
    return Text({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, true);
  }
  if (json.is_array()) {
    List items;
    for (const auto& item : json) items.push(from_json(item, trusted));
    return items;
  }
  if (json.is_object()) {
    Dict* dict = keep(Dict());
    for (const auto& [key, item] : json.get_ref<const nlohmann::ordered_json::object_t&>()) {
      dict->set(Text(key, trusted), from_json(item, trusted));
    }
    return {dict, Kind::dict};
  }
  Value result = scalar_from_json(json);
  result.trusted = trusted;
  return result;
}

Value global_named(const std::string& name, const nlohmann::ordered_json& trusted,
                   const nlohmann::ordered_json& untrusted) {
  if (const auto found = trusted.find(name); found != trusted.end()) return from_json(*found, true);
  if (const auto found = untrusted.find(name); found != untrusted.end()) {
    return from_json(*found, false);
  }
  const Builtin* function = find_function(name);
  if (!function) return undefined({name, true});
  Value value;
  value.kind = Kind::function;
  value.function = function;
  return value;
}

std::vector<Piece> pieces_of(const Text& text) {
  std::vector<Piece> pieces;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const bool trusted = text.trusted_at(begin);
    while (end < text.size() && text.trusted_at(end) == trusted) ++end;
    spend(sizeof(Piece));  // a piece for every byte would dwarf the text
    pieces.push_back({std::string(text.part(begin, end).view()), trusted});
  }
  return pieces;
}

}  // namespace

nlohmann::ordered_json trusted_text(std::string_view text) {
  return nlohmann::ordered_json::binary(std::vector<std::uint8_t>(text.begin(), text.end()));
}

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  if (source.size() > largest_source) {
    fail("{}: a template may have {} at most", origin_, readable_bytes(largest_source));
  }
  auto program = std::make_shared<Program>();
  const Workspace workspace({});
  int line = 1;
  try {
    parse_template(source, *program, line);
    resolve_names(*program, line);
  } catch (const Error& error) {
    fail("{}, line {}: {}", origin_, line, error.what());
  }
  program_ = std::move(program);
}

std::vector<Piece> Template::render(const nlohmann::ordered_json& trusted,
                                    const nlohmann::ordered_json& untrusted, Limits limits) const {
  const Workspace workspace(limits);
  int line = 1;
  try {
    std::vector<Value> globals;
    globals.reserve(program_->names.size());
    for (const std::string& name : program_->names) {
      globals.push_back(global_named(name, trusted, untrusted));
    }
    return pieces_of(Interpreter(std::move(globals), line).capture(*program_->root));
  } catch (const Error& error) {
    fail("{}, line {}: {}", origin_, line, error.what());
  }
}

}  // namespace kogia::jinja
