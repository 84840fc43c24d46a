#include "text/grammar/schema/schema_document.h"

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
  const Schema* draft = keyword_of(root, "$schema");
  draft_4_ = draft != nullptr && draft->is_string() &&
             draft->get<std::string>().find("draft-04") != std::string::npos;
  measure(root, 1, &root);
}

void SchemaDocument::measure(const Schema& value, int depth, const Schema* resource) {
  spend(1);
  if (!value.is_structured()) return;
  if (depth > deepest_schema) {
    fail("a schema is nested more than {} levels deep; flatten it with $ref", deepest_schema);
  }
  for (const std::string_view keyword : {"$id", "id", "$anchor"}) {
    const Schema* name = keyword_of(value, keyword.data());
    if (name == nullptr || !name->is_string()) continue;
    const std::string reference = (keyword == "$anchor" ? "#" : "") + name->get<std::string>();
    const bool anchor = reference.starts_with('#');
    named_.try_emplace({anchor ? resource : nullptr, reference}, &value);
    if (!anchor && (keyword == "$id" || draft_4_)) resource = &value;
  }
  if (const Schema* reference = keyword_of(value, "$ref"); reference && resource != &root_)
    resources_[reference] = resource;
  for (const Schema& part : value) measure(part, depth + 1, resource);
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
  find_path(root_, is_derived(owner) ? *origins_.at(&owner) : owner, path);
  fail("the schema's `{}` at #{} cannot be enforced: {}; change or remove it", keyword, path,
       reason);
}

const Schema* SchemaDocument::resolve(const Schema& reference) {
  if (reference.is_binary()) return links_.at(reference.get_binary().subtype());
  if (!reference.is_string()) return nullptr;
  std::string_view rest = reference.get_ref<const std::string&>();
  spend(std::ssize(rest) / 8);
  const auto inner = resources_.find(&reference);
  const Schema* target = inner == resources_.end() ? &root_ : inner->second;
  if (rest != "#" && !rest.starts_with("#/")) {
    const auto named = named_.find({rest.starts_with('#') ? target : nullptr, std::string(rest)});
    return named == named_.end() ? nullptr : named->second;
  }
  for (rest.remove_prefix(1); target != nullptr && !rest.empty();) {
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(step.size() + 1);
    target = child(*target, unescape_step(step));
  }
  return target;
}

bool SchemaDocument::matches(const Schema& owner, std::string_view keyword,
                             std::string_view pattern, std::string_view text) {
  const Size before = pattern_budget_;
  bool found = true;
  try {
    found = patterns_.try_emplace(pattern, pattern, Dialect::schema, pattern_budget_)
                .first->second.matches(text);
  } catch (const Error& error) {
    cannot_enforce(owner, keyword, error.what());
  }
  spend(1 + before - pattern_budget_ + 4 * std::ssize(text) + std::ssize(pattern) / 8);
  return found;
}

const Schema& SchemaDocument::derived(const Schema& origin, std::string_view subject,
                                      const std::function<Schema()>& make) {
  spend(1 + std::ssize(subject) / 8);
  std::pair key(&origin, std::string(subject));
  if (const auto known = derived_.find(key); known != derived_.end()) return known->second;
  const Schema& schema = derived_.emplace(std::move(key), make()).first->second;
  adopt(schema, is_derived(origin) ? *origins_.at(&origin) : origin);
  return schema;
}

void SchemaDocument::adopt(const Schema& value, const Schema& origin) {
  spend(value.is_string() ? 1 + value.get_ref<const std::string&>().size() / 8 : 4);
  if (value.is_object()) origins_[&value] = &origin;
  if (!value.is_structured()) return;
  for (const Schema& part : value) adopt(part, origin);
}

Schema SchemaDocument::link(const Schema& schema) {
  spend(16);
  links_.push_back(&schema);
  return {{"$ref", Schema::binary({}, links_.size() - 1)}};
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
  return found == schema.end() || is_unset(keyword, *found) ? nullptr : &*found;
}

bool is_unset(std::string_view keyword, const Schema& value) {
  return value.is_null() ? keyword != "const"
                         : keyword == "properties" && value.is_array() && value.empty();
}

}  // namespace kogia::grammar
