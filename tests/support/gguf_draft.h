#pragma once

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/fs/files.h"
#include "io/gguf/gguf_file.h"
#include "support/support.h"

namespace kogia::test {

// A GGUF file to edit. Nothing is checked, so it can be made wrong in any way.
struct GgufDraft {
  struct Tensor {
    std::uint32_t type = 0;
    std::vector<Size> shape;  // row length last
    std::string bytes{};
    std::optional<std::uint64_t> offset{};  // in place of the true one
  };

  Json keys = Json::object();
  std::map<std::string, Tensor> tensors;

  // One of tests/data/gguf, with its parts joined. `start` is that of their names.
  static GgufDraft golden(const std::string& name, std::string_view start = "model") {
    GgufDraft draft;
    for (const auto& entry : std::filesystem::directory_iterator(data_path("gguf") / name)) {
      if (!entry.path().filename().string().starts_with(start)) continue;
      const std::string file = read_file(entry.path(), 10'000'000);
      const GgufContents contents = parse_gguf(std::as_bytes(std::span(file)), name);
      draft.keys.update(gguf_settings(contents.metadata));
      for (const GgufTensor& tensor : contents.tensors) {
        draft.tensors[std::string(tensor.name)] = {
            *gguf_type_id(tensor.format),
            tensor.shape,
            {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()}};
      }
    }
    return draft.with({{"split.no", nullptr}, {"split.count", nullptr}});
  }

  // Null removes a key. A key that starts with a dot is the architecture's.
  [[nodiscard]] GgufDraft with(const Json& changes) const {
    GgufDraft draft = *this;
    for (auto change = changes.begin(); change != changes.end(); ++change) {
      std::string key = change.key();
      if (key[0] == '.') key.insert(0, keys["general.architecture"].get<std::string>());
      draft.keys.merge_patch({{key, *change}});
    }
    return draft;
  }

  void rename(const std::string& from, const std::string& to) {
    tensors[to] = tensors.at(from);
    tensors.erase(from);
  }

  // Of the query, key and value. `end` is "weight" or "bias".
  void fuse_attention(const char* end) {
    for (int layer = 0; tensors.contains(fmt::format("blk.{}.attn_q.{}", layer, end)); ++layer) {
      const auto name = [&](const char* part) {
        return fmt::format("blk.{}.attn_{}.{}", layer, part, end);
      };
      rename(name("q"), name("qkv"));
      for (const char* part : {"k", "v"}) {
        const Tensor more = tensors.extract(name(part)).mapped();
        tensors[name("qkv")].shape[0] += more.shape[0];
        tensors[name("qkv")].bytes += more.bytes;
      }
    }
  }

  [[nodiscard]] std::string bytes() const {
    std::string file = "GGUF";
    put<std::uint32_t>(file, 3);
    put<std::uint64_t>(file, tensors.size());
    put<std::uint64_t>(file, keys.size());
    for (auto key = keys.begin(); key != keys.end(); ++key) {
      put_value(file, key.key());
      put(file, type_of(*key));
      put_value(file, *key);
    }
    const Size alignment = keys.value("general.alignment", 32);
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      put_value(file, name);
      put<std::uint32_t>(file, tensor.shape.size());
      for (Size i = std::ssize(tensor.shape); i-- > 0;) put(file, tensor.shape[i]);
      put(file, tensor.type);
      data.resize(round_up(std::ssize(data), alignment));
      put(file, tensor.offset.value_or(data.size()));
      data += tensor.bytes;
    }
    file.resize(round_up(std::ssize(file), alignment));
    return file + data;
  }

 private:
  template <class Number>
  static void put(std::string& file, Number number) {
    file.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  static bool is_wide(const Json& value) { return value.is_number_integer() && value > INT32_MAX; }

  static std::uint32_t type_of(const Json& value) {
    if (is_wide(value)) return static_cast<std::uint32_t>(GgufType::i64);
    return static_cast<std::uint32_t>(value.is_array()          ? GgufType::list
                                      : value.is_string()       ? GgufType::string
                                      : value.is_boolean()      ? GgufType::boolean
                                      : value.is_number_float() ? GgufType::f32
                                                                : GgufType::i32);
  }

  static void put_value(std::string& file, const Json& value) {
    if (value.is_array()) {
      put(file, type_of(value.empty() ? Json("") : value[0]));
      put<std::uint64_t>(file, value.size());
      for (const Json& item : value) put_value(file, item);
    } else if (value.is_string()) {
      put<std::uint64_t>(file, value.get_ref<const std::string&>().size());
      file += value.get_ref<const std::string&>();
    } else if (value.is_boolean()) {
      put(file, value.get<bool>());
    } else if (value.is_number_float()) {
      put(file, value.get<float>());
    } else if (is_wide(value)) {
      put(file, value.get<std::int64_t>());
    } else {
      put(file, value.get<std::int32_t>());
    }
  }
};

}  // namespace kogia::test
