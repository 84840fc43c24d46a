#include "grammar/schema_document.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace kogia::grammar {
namespace {

constexpr int deepest_schema = 128;
constexpr Size most_schema_work = 5'000'000;

bool find_path(const Schema& value, const Schema& wanted, std::string& path) {
  if (&value == &wanted) return true;
  if (!value.is_structured()) return false;
  for (const auto& item : value.items()) {
    if (!find_path(item.value(), wanted, path)) continue;
    path.insert(0, "/" + item.key());
    return true;
  }
  return false;
}

// One step of a JSON pointer within a URI.
std::string unescape_step(std::string_view step) {
  std::string name;
  for (std::size_t at = 0; at < step.size(); ++at) {
    const std::string_view hex = step.substr(at + 1, 2);
    std::uint8_t byte = 0;
    if (step[at] == '~' && (hex.starts_with('0') || hex.starts_with('1'))) {
      name += step[++at] == '0' ? '~' : '/';
    } else if (step[at] == '%' && hex.size() == 2 &&
               std::from_chars(hex.data(), hex.data() + 2, byte, 16).ptr == hex.data() + 2) {
      name += static_cast<char>(byte);
      at += 2;
    } else {
      name += step[at];
    }
  }
  return name;
}

}  // namespace

SchemaDocument::SchemaDocument(const Schema& root, Faults faults, Size& work)
    : root_(root), refuses_(faults == Faults::refused), work_(work) {
  measure(root, 1);
}

void SchemaDocument::measure(const Schema& value, int depth) {
  spend(1);
  if (!value.is_structured()) return;
  if (depth > deepest_schema) {
    fail("a schema is nested more than {} levels deep; flatten it with $ref", deepest_schema);
  }
  for (const Schema& part : value) measure(part, depth + 1);
}

void SchemaDocument::spend(Size steps) {
  if ((work_ += steps) > most_schema_work) {
    fail("the schemas take over {} steps to read; send fewer, or fewer nested unions",
         most_schema_work);
  }
}

void SchemaDocument::cannot_enforce(const Schema& owner, std::string_view keyword,
                                    std::string_view reason) const {
  if (!refuses_) return;
  std::string path;
  find_path(root_, owner, path);
  fail("the schema's `{}` at #{} cannot be enforced: {}; change or remove it", keyword, path,
       reason);
}

const Schema* SchemaDocument::resolve(const Schema& reference) {
  if (!reference.is_string()) return nullptr;
  std::string_view rest = reference.get_ref<const std::string&>();
  spend(std::ssize(rest) / 8);
  if (rest != "#" && !rest.starts_with("#/")) return nullptr;
  const Schema* target = &root_;
  for (rest.remove_prefix(1); target != nullptr && !rest.empty();) {
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(step.size() + 1);
    target = child(*target, unescape_step(step));
  }
  return target;
}

const Schema* SchemaDocument::child(const Schema& parent, const std::string& name) {
  if (parent.is_array()) {
    std::size_t at = parent.size();
    const char* const end = name.data() + name.size();
    const bool whole = std::from_chars(name.data(), end, at).ptr == end;
    return whole && at < parent.size() ? &parent[at] : nullptr;
  }
  if (!parent.is_object()) return nullptr;
  // An ordered object searches linearly, and $defs can be long.
  auto& children = children_[&parent];
  if (children.empty()) {
    for (auto item = parent.begin(); item != parent.end(); ++item) children[item.key()] = &*item;
  }
  const auto found = children.find(name);
  return found == children.end() ? nullptr : found->second;
}

const Schema* keyword_of(const Schema& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  return found == schema.end() ? nullptr : &*found;
}

}  // namespace kogia::grammar
