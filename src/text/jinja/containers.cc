#include <algorithm>
#include <functional>
#include <memory>

#include "text/jinja/value.h"

namespace kogia::jinja {
namespace {

constexpr std::size_t most_unhashed_keys = 12;

// Equal keys have equal hashes. Fails for what Python cannot hash.
std::size_t hash_key(const Value& key) {
  descend();
  if (key.is_text()) {
    spend_on_bytes(key.text.size());
    return std::hash<std::string_view>()(key.text.view());
  }
  if (key.is_number()) return std::hash<double>()(static_cast<double>(key.number()));
  std::size_t hash = 0;
  if (key.kind == Kind::tuple) {
    for (const Value& item : key.list) hash = hash * 31 + hash_key(item);
  } else if (key.kind != Kind::none && key.kind != Kind::undefined) {
    cannot("make a key of", key);
  }
  return hash;
}

}  // namespace

List List::of(std::initializer_list<Value> items) {
  List result;
  result.extend({items.begin(), items.size()});
  return result;
}

List List::reversed() const {
  List result;
  for (std::size_t index = size_; index-- > 0;) result.push(items_[index]);
  return result;
}

void List::extend(List tail) {
  spend(1);
  if (tail.empty()) return;
  if (!spare_ || spare_->next != end() || spare_->count < tail.size_) {
    const std::size_t room = size_ + tail.size_;
    auto* items = static_cast<Value*>(allocate(size_ + room, sizeof(Value)));
    spare_ = keep(Spare{std::uninitialized_copy(begin(), end(), items), room});
    items_ = items;
  }
  spare_->next = std::uninitialized_copy(tail.begin(), tail.end(), spare_->next);
  spare_->count -= tail.size_;
  size_ += tail.size_;
}

std::size_t& Dict::slot_of(const Value& key) const {
  std::size_t at = hash_key(key) % slot_count_;
  while (slots_[at] != 0 && !equal(keys_[slots_[at] - 1], key)) at = (at + 1) % slot_count_;
  return slots_[at];
}

const Value* Dict::find(const Value& key) const {
  if (slots_) {
    const std::size_t slot = slot_of(key);
    return slot == 0 ? nullptr : &values_[slot - 1];
  }
  if (!key.is_text()) hash_key(key);
  for (std::size_t index = 0; index < keys_.size(); ++index) {
    const Value& other = keys_[index];
    if (key.is_text() && other.is_text() && key.text.size() != other.text.size()) continue;
    if (equal(other, key)) return &values_[index];
  }
  return nullptr;
}

void Dict::set(const Value& key, const Value& value) {
  // Only a namespace changes after it is made, and it hands out no view of its values.
  if (const Value* old = find(key)) {
    *const_cast<Value*>(old) = value;
    return;
  }
  keys_.push(key);
  values_.push(value);
  if (keys_.size() <= most_unhashed_keys) return;
  std::size_t first_new = keys_.size() - 1;
  if (2 * keys_.size() > slot_count_) {
    slot_count_ = 4 * keys_.size();
    slots_ = static_cast<std::size_t*>(allocate(slot_count_, sizeof(std::size_t)));
    std::fill_n(slots_, slot_count_, 0);
    first_new = 0;
  }
  for (std::size_t at = first_new; at < keys_.size(); ++at) slot_of(keys_[at]) = at + 1;
}

List Dict::pairs() const {
  List result;
  for (std::size_t index = 0; index < keys_.size(); ++index) {
    result.push({List::of({keys_[index], values_[index]}), Kind::tuple});
  }
  return result;
}

}  // namespace kogia::jinja
