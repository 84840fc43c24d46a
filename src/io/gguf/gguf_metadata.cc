#include "io/gguf/gguf_metadata.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/ascii.h"

namespace kogia {
namespace {

constexpr Size longest_listed = 4096;

template <class T>
T item_at(std::string_view bytes, Size index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

std::optional<Size> integer_at(const GgufValue& value, Size index) {
  switch (value.type) {
    case GgufType::u8:
      return item_at<std::uint8_t>(value.bytes, index);
    case GgufType::i8:
      return item_at<std::int8_t>(value.bytes, index);
    case GgufType::u16:
      return item_at<std::uint16_t>(value.bytes, index);
    case GgufType::i16:
      return item_at<std::int16_t>(value.bytes, index);
    case GgufType::u32:
      return item_at<std::uint32_t>(value.bytes, index);
    case GgufType::i32:
      return item_at<std::int32_t>(value.bytes, index);
    case GgufType::u64:
      return std::min<std::uint64_t>(item_at<std::uint64_t>(value.bytes, index),
                                     std::numeric_limits<Size>::max());
    case GgufType::i64:
      return item_at<std::int64_t>(value.bytes, index);
    default:
      return std::nullopt;
  }
}

Json number_at(const GgufValue& value, Size index) {
  if (const std::optional<Size> integer = integer_at(value, index)) return *integer;
  if (value.type == GgufType::boolean) return value.bytes[index] != 0;
  if (value.type == GgufType::f64) return item_at<double>(value.bytes, index);
  // The shortest decimal that gives this float is the number that the converter was given.
  const auto single = item_at<float>(value.bytes, index);
  const std::string decimal = fmt::format("{}", single);
  return std::isfinite(single) ? Json::parse(decimal) : Json(decimal);
}

}  // namespace

std::vector<std::string_view> GgufValue::strings() const {
  std::vector<std::string_view> items;
  if (type != GgufType::string) return items;
  items.reserve(count);
  for (std::string_view rest = bytes; !rest.empty();) {
    items.push_back(rest.substr(sizeof(std::uint64_t), item_at<std::uint64_t>(rest, 0)));
    rest.remove_prefix(sizeof(std::uint64_t) + items.back().size());
  }
  return items;
}

std::vector<Size> GgufValue::integers() const {
  std::vector<Size> items;
  for (Size i = 0; i < count; ++i) {
    const std::optional<Size> item = integer_at(*this, i);
    if (!item) break;
    items.push_back(*item);
  }
  return items;
}

std::optional<Size> GgufValue::integer() const {
  return is_list ? std::nullopt : integer_at(*this, 0);
}

Json gguf_settings(const GgufMetadata& metadata) {
  Json settings = Json::object();
  for (const auto& [key, value] : metadata) {
    Json& setting = settings[printable_ascii(key)];
    if (value.count > longest_listed) {
      setting = fmt::format("a list of {} items", value.count);
      continue;
    }
    Json items = Json::array();
    if (value.type == GgufType::string) {
      for (const std::string_view text : value.strings()) items.emplace_back(std::string(text));
    } else {
      for (Size i = 0; i < value.count; ++i) items.push_back(number_at(value, i));
    }
    setting = std::move(value.is_list ? items : items[0]);
  }
  return settings;
}

Json gguf_settings_under(const Json& settings, std::string_view prefix) {
  Json part = Json::object();
  for (auto item = settings.begin(); item != settings.end(); ++item) {
    if (item.key().starts_with(prefix)) part[item.key().substr(prefix.size())] = *item;
  }
  return part;
}

}  // namespace kogia
