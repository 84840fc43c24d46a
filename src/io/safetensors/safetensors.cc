#include "io/safetensors/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/json.h"
#include "io/inner_path.h"
#include "io/lfs_pointer.h"

namespace kogia {
namespace {

constexpr Size length_bytes = 8;
constexpr Size largest_header = 100'000'000;  // the format's own limit
constexpr Size most_values = Size{1} << 56;   // so that a count of bits fits in a Size
constexpr std::size_t most_dimensions = 8;

int bits_of(std::string_view dtype) {
  constexpr std::pair<std::string_view, int> types[] = {
      {"I8", 8},      {"F8_E8M0", 8}, {"F8_E4M3", 8}, {"F32", 32},        {"BF16", 16},
      {"F16", 16},    {"I64", 64},    {"I32", 32},    {"U8", 8},          {"F4", 4},
      {"F64", 64},    {"U64", 64},    {"C64", 64},    {"U32", 32},        {"I16", 16},
      {"U16", 16},    {"BOOL", 8},    {"F8_E5M2", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
      {"F6_E2M3", 6}, {"F6_E3M2", 6}};
  for (const auto& [name, bits] : types) {
    if (name == dtype) return bits;
  }
  return 0;
}

// Takes the header as a stream of events. A tree of it would be slower, could be many times the
// header's size, and would hide a name that occurs twice.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  HeaderReader(const FileStart& file, Size data_start, std::string_view origin)
      : file_(file), data_start_(data_start), origin_(origin) {}

  std::vector<StoredTensor> take() { return std::move(tensors_); }

  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(std::int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return other_value();
  }
  bool binary(binary_t& /*value*/) override { return other_value(); }

  bool number_unsigned(std::uint64_t value) override {
    if (depth_ != in_list || skipping()) return other_value();
    std::vector<Size>& list = field_ == "shape" ? tensor_.shape : offsets_;
    if (value > most_values || list.size() == most_dimensions) malformed();
    list.push_back(static_cast<Size>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ != in_tensor || field_ != "dtype") return other_value();
    tensor_.dtype = value;
    return true;
  }

  bool key(std::string& name) override {
    if (depth_ == in_header) {
      tensor_ = {};
      tensor_.name = name;
      offsets_.clear();
      field_.clear();
      has_shape_ = false;
    } else if (depth_ == in_tensor) {
      field_ = name;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    if (depth_ >= in_tensor) other_value();
    return descend();
  }

  bool end_object() override {
    if (--depth_ == in_header && !in_metadata()) finish_tensor();
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ != in_tensor || field_ == "dtype") other_value();
    has_shape_ = has_shape_ || field_ == "shape";
    return descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail("{} is damaged: its header is not valid JSON at byte {}; download it again", origin_,
         position + length_bytes);
  }

 private:
  static constexpr int in_header = 1;
  static constexpr int in_tensor = 2;
  static constexpr int in_list = 3;

  [[nodiscard]] bool in_metadata() const { return tensor_.name == "__metadata__"; }

  [[nodiscard]] bool skipping() const {
    return in_metadata() || (depth_ >= in_tensor && field_ != "dtype" && field_ != "shape" &&
                             field_ != "data_offsets");
  }

  bool other_value() {
    if (!skipping()) malformed();
    return true;
  }

  bool descend() {
    if (++depth_ > 32) malformed();
    return true;
  }

  [[noreturn]] void malformed() const {
    if (depth_ == 0) fail("{} is damaged: its header is not a JSON object", origin_);
    fail("{} is damaged: tensor {:.200} has no valid {:.40}; download the file again", origin_,
         tensor_.name, field_.empty() ? "entry" : field_);
  }

  void finish_tensor() {
    const bool has_range = offsets_.size() == 2 && offsets_[0] <= offsets_[1];
    field_ = tensor_.dtype.empty() ? "dtype" : !has_shape_ ? "shape" : "data_offsets";
    if (tensor_.dtype.empty() || !has_shape_ || !has_range) malformed();
    const Size size = offsets_[1] - offsets_[0];
    if (const Size expected = tensor_bytes(tensor_, origin_); size != expected) {
      fail(
          "{} is damaged: tensor {:.200} is {} of shape [{}], which takes {} bytes, but its "
          "offsets span {}",
          origin_, tensor_.name, tensor_.dtype, fmt::join(tensor_.shape, ", "), expected, size);
    }
    if (offsets_[1] > file_.size - data_start_) {
      fail(
          "{} is truncated or damaged: tensor {:.200} ends at offset {}, but the file has only {} "
          "bytes of data; download it again",
          origin_, tensor_.name, offsets_[1], file_.size - data_start_);
    }
    tensor_.bytes = file_.values(data_start_ + offsets_[0], size);
    tensors_.push_back(std::move(tensor_));
  }

  FileStart file_;
  Size data_start_;
  std::string_view origin_;
  std::vector<StoredTensor> tensors_;
  int depth_ = 0;
  StoredTensor tensor_;
  std::string field_;
  std::vector<Size> offsets_;
  bool has_shape_ = false;
};

std::string_view header_of(const FileStart& file, std::string_view origin) {
  const std::string_view text = file.text;
  refuse_lfs_pointer(text, origin);
  if (std::ssize(text) < length_bytes) {
    fail("{} is truncated: it has only {} bytes; download it again", origin, text.size());
  }
  std::uint64_t length = 0;
  std::memcpy(&length, text.data(), length_bytes);
  if (length > largest_header) {
    if (text.starts_with("GGUF")) fail("{} is a GGUF file; give its path as the model", origin);
    fail(
        "{} is damaged or not a safetensors file: it claims a header of {} bytes, and the limit "
        "is {}; download it again",
        origin, length, readable_bytes(largest_header));
  }
  const Size end = length_bytes + static_cast<Size>(length);
  if (end > file.size) {
    fail("{} is truncated: its header takes {} bytes, but the file has only {}; download it again",
         origin, length, file.size);
  }
  if (end > std::ssize(text)) throw ShortHeader(origin, end);
  return text.substr(length_bytes, length);
}

}  // namespace

std::optional<Format> float_format(std::string_view dtype) {
  if (dtype == "F32") return Format::f32;
  if (dtype == "F16") return Format::f16;
  if (dtype == "BF16") return Format::bf16;
  return std::nullopt;
}

Size tensor_bytes(const TensorInfo& tensor, std::string_view origin) {
  const int bits = bits_of(tensor.dtype);
  if (bits == 0) {
    fail("{}: tensor {:.200} has the unknown dtype {:.40}", origin, tensor.name, tensor.dtype);
  }
  Size values = 1;
  for (const Size extent : tensor.shape) {
    if (extent < 0 || (extent > 0 && values > most_values / extent)) {
      fail("{} is damaged: tensor {:.200} has the impossible shape [{}]", origin, tensor.name,
           fmt::join(tensor.shape, ", "));
    }
    values *= extent;
  }
  return divide_up(values * bits, 8);
}

std::vector<StoredTensor> parse_safetensors(std::span<const std::byte> file,
                                            std::string_view origin, Need need) {
  const FileStart start(file, origin, need);
  const std::string_view header = header_of(start, origin);
  HeaderReader reader(start, length_bytes + std::ssize(header), origin);
  Json::sax_parse(header, &reader);
  std::vector<StoredTensor> tensors = reader.take();
  std::sort(tensors.begin(), tensors.end(), [](const StoredTensor& a, const StoredTensor& b) {
    return a.bytes.data() < b.bytes.data();
  });
  const StoredTensor* last = nullptr;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes.empty()) continue;
    if (last != nullptr && last->bytes.data() + last->bytes.size() > tensor.bytes.data()) {
      fail("{} is damaged: the offsets of tensors {:.200} and {:.200} overlap; download it again",
           origin, last->name, tensor.name);
    }
    last = &tensor;
  }
  return tensors;
}

std::set<std::string> read_shard_index(const std::filesystem::path& index,
                                       std::string_view origin) {
  const Json json = parse_json(read_file(index, largest_header), origin);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object() || map->empty()) {
    fail("{} has no weight_map from tensors to files; download it again", origin);
  }
  std::set<std::string> names;
  for (auto item = map->begin(); item != map->end(); ++item) {
    if (!item->is_string()) {
      fail("{}: weight_map gives no file name for {}", origin, printable_ascii(item.key()));
    }
    const auto& name = item->get_ref<const std::string&>();
    if (!stays_inside(name)) {
      fail("{} names '{}', which is not inside the checkpoint", origin, printable_ascii(name));
    }
    names.insert(name);
  }
  return names;
}

}  // namespace kogia
