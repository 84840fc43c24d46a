#include "io/gguf_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"

namespace kogia {
namespace {

static_assert(std::endian::native == std::endian::little);

// Far above any real file, and low enough that a damaged one of 100 GB fails at once.
constexpr Size largest_gguf_header = 256'000'000;
constexpr Size most_gguf_keys = 1 << 16;
constexpr Size most_gguf_tensors = 1 << 20;
constexpr Size most_gguf_values = Size{1} << 56;
constexpr Size most_gguf_alignment = 1 << 30;
constexpr Size most_gguf_rank = 4;
constexpr Size longest_listed = 4096;

constexpr std::pair<std::uint32_t, Format> gguf_formats[] = {
    {0, Format::f32},      {1, Format::f16},     {2, Format::q4_0},     {3, Format::q4_1},
    {6, Format::q5_0},     {7, Format::q5_1},    {8, Format::q8_0},     {10, Format::q2_k},
    {11, Format::q3_k},    {12, Format::q4_k},   {13, Format::q5_k},    {14, Format::q6_k},
    {16, Format::iq2_xxs}, {17, Format::iq2_xs}, {18, Format::iq3_xxs}, {19, Format::iq1_s},
    {20, Format::iq4_nl},  {21, Format::iq3_s},  {22, Format::iq2_s},   {23, Format::iq4_xs},
    {26, Format::i32},     {27, Format::i64},    {29, Format::iq1_m},   {30, Format::bf16},
    {39, Format::mxfp4}};

constexpr std::uint32_t first_ik_type = 97;

// Only to name them when they are refused.
constexpr std::pair<std::uint32_t, std::string_view> foreign_gguf_types[] = {
    {4, "Q4_2"},         {5, "Q4_3"},        {9, "Q8_1"},         {15, "Q8_K"},
    {24, "I8"},          {25, "I16"},        {28, "F64"},         {31, "Q4_0_4_4"},
    {32, "Q4_0_4_8"},    {33, "Q4_0_8_8"},   {34, "TQ1_0"},       {35, "TQ2_0"},
    {36, "I2_S"},        {40, "NVFP4"},      {41, "Q1_0"},        {97, "Q8_0_X4"},
    {98, "Q8_1_X4"},     {99, "Q8_2_X4"},    {133, "Q6_0"},       {134, "IQ1_BN"},
    {135, "IQ2_BN"},     {136, "Q8_K64"},    {137, "IQ2_K"},      {138, "IQ3_K"},
    {139, "IQ4_K"},      {140, "IQ5_K"},     {141, "IQ6_K"},      {144, "IQ4_KS"},
    {145, "IQ2_KS"},     {146, "IQ4_KSS"},   {147, "Q8_K16"},     {148, "Q8_K32"},
    {149, "Q8_KR8"},     {150, "Q8_K128"},   {151, "Q8_KV"},      {152, "IQ5_KS"},
    {153, "IQ2_KT"},     {154, "IQ3_KT"},    {155, "IQ4_KT"},     {156, "IQ3_KS"},
    {157, "IQ2_KL"},     {158, "IQ1_KT"},    {202, "Q4_0_R8"},    {206, "Q5_0_R4"},
    {208, "Q8_0_R8"},    {210, "Q2_K_R4"},   {211, "Q3_K_R4"},    {212, "Q4_K_R4"},
    {213, "Q5_K_R4"},    {214, "Q6_K_R4"},   {216, "IQ2_XXS_R4"}, {217, "IQ2_XS_R4"},
    {218, "IQ3_XXS_R4"}, {219, "IQ1_S_R4"},  {220, "IQ4_NL_R4"},  {221, "IQ3_S_R4"},
    {222, "IQ2_S_R4"},   {223, "IQ4_XS_R8"}, {229, "IQ1_M_R4"},   {230, "BF16_R16"},
    {233, "Q6_0_R4"},    {335, "IQ2_BN_R4"}, {337, "IQ2_K_R4"},   {338, "IQ3_K_R4"},
    {339, "IQ4_K_R4"},   {340, "IQ5_K_R4"},  {344, "IQ4_KS_R4"},  {352, "IQ5_KS_R4"},
    {353, "MXFP4_R8"},   {397, "Q8_K_R16"},  {398, "Q8_KV_R8"},   {399, "Q8_K_R8"}};

// For a string, the least: that of its length.
Size item_bytes(GgufType type) {
  constexpr Size bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
  return bytes[static_cast<int>(type)];
}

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

class GgufParser {
 public:
  GgufParser(std::span<const std::byte> file, std::string_view origin)
      : file_(file),
        text_(reinterpret_cast<const char*>(file.data()), file.size()),
        origin_(origin) {}

  GgufMetadata read_metadata() {
    check_magic();
    check_version(next<std::uint32_t>());
    tensors_ = next_count("tensors", most_gguf_tensors);
    GgufMetadata metadata;
    for (Size keys = next_count("keys", most_gguf_keys); keys > 0; --keys) {
      const std::string_view key = next_string();
      if (!metadata.emplace(key, next_value(key)).second) {
        damaged(fmt::format("the key {} occurs twice", printable_name(key)));
      }
    }
    return metadata;
  }

  // Goes on where read_metadata stopped.
  std::vector<GgufTensor> read_tensors(const GgufMetadata& metadata) {
    std::vector<Placed> places;
    places.reserve(tensors_);
    for (Size i = 0; i < tensors_; ++i) places.push_back(next_tensor());
    std::stable_sort(places.begin(), places.end(),
                     [](const Placed& a, const Placed& b) { return a.offset < b.offset; });
    const Size alignment = alignment_in(metadata);
    const auto data = file_.subspan(std::min(round_up(position_, alignment), std::ssize(file_)));
    std::vector<GgufTensor> tensors;
    std::string_view last;
    std::uint64_t end = 0;
    for (auto& [tensor, offset, size] : places) {
      if (offset % alignment != 0) {
        damaged(fmt::format("the offset of tensor {} is not a multiple of {}",
                            printable_name(tensor.name), alignment));
      }
      if (offset > data.size() || size > data.size() - offset) {
        fail(
            "{} is truncated or damaged: tensor {} takes {} bytes from offset {}, but the "
            "file has only {} bytes of data; download it again",
            origin_, printable_name(tensor.name), size, offset, data.size());
      }
      if (size > 0) {
        if (offset < end) {
          damaged(fmt::format("the offsets of tensors {} and {} overlap", printable_name(last),
                              printable_name(tensor.name)));
        }
        last = tensor.name;
        end = offset + size;
      }
      tensor.bytes = data.subspan(offset, size);
      tensors.push_back(std::move(tensor));
    }
    return tensors;
  }

 private:
  struct Placed {
    GgufTensor tensor;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  [[noreturn]] void damaged(std::string_view problem) const {
    fail("{} is damaged: {}; download it again", origin_, problem);
  }

  std::string_view take(std::uint64_t bytes) {
    if (bytes > text_.size() - position_) {
      fail(
          "{} is truncated or damaged: its header needs {} bytes at offset {}, but the file has "
          "only {}; download it again",
          origin_, bytes, position_, text_.size());
    }
    const std::string_view taken = text_.substr(position_, bytes);
    position_ += std::ssize(taken);
    if (position_ > largest_gguf_header) {
      damaged(
          fmt::format("its header passes the limit of {}", readable_bytes(largest_gguf_header)));
    }
    return taken;
  }

  template <class T>
  T next() {
    return item_at<T>(take(sizeof(T)), 0);
  }

  std::string_view next_string() { return take(next<std::uint64_t>()); }

  Size next_count(std::string_view things, Size most) {
    const auto count = next<std::uint64_t>();
    if (count > static_cast<std::uint64_t>(most)) {
      damaged(fmt::format("it claims {} {}, and the limit is {}", count, things, most));
    }
    return static_cast<Size>(count);
  }

  void check_magic() {
    if (text_.starts_with("version https://git-lfs")) {
      fail("{} is a Git LFS pointer, not the weights; run `git lfs pull`, or use `kogia pull`",
           origin_);
    }
    if (text_.starts_with('<')) {
      fail("{} is a web page, not the weights; download the file itself, or use `kogia pull`",
           origin_);
    }
    if (take(gguf_magic.size()) != gguf_magic) {
      fail("{} is damaged or not a GGUF file: it does not start with \"GGUF\"; download it again",
           origin_);
    }
  }

  void check_version(std::uint32_t version) const {
    if (version != 0 && version % (1 << 24) == 0) {
      fail("{} is a big-endian GGUF file; use the model's little-endian one", origin_);
    }
    if (version != 2 && version != gguf_version) {
      fail("{} has GGUF version {}, but kogia reads only versions 2 and 3", origin_, version);
    }
  }

  GgufType next_type(std::string_view key) {
    const auto type = next<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(GgufType::f64)) {
      damaged(fmt::format("the key {} has the unknown type {}", printable_name(key), type));
    }
    return static_cast<GgufType>(type);
  }

  GgufValue next_value(std::string_view key) {
    GgufValue value;
    value.type = next_type(key);
    if (value.type == GgufType::list) {
      value.is_list = true;
      value.type = next_type(key);
      if (value.type == GgufType::list) {
        fail("{}: {} is a list of lists, which kogia does not read", origin_, printable_name(key));
      }
      value.count = next_count(fmt::format("items in {}", printable_name(key)),
                               largest_gguf_header / item_bytes(value.type));
    }
    const Size start = position_;
    if (value.type == GgufType::string) {
      for (Size i = 0; i < value.count; ++i) next_string();
    } else {
      take(value.count * item_bytes(value.type));
    }
    value.bytes = text_.substr(start, position_ - start);
    return value;
  }

  Format next_format(std::string_view tensor) {
    const auto id = next<std::uint32_t>();
    if (const std::optional<Format> format = gguf_format(id)) return *format;
    std::string type = fmt::format("the unknown type {}", id);
    for (const auto& [known, name] : foreign_gguf_types) {
      if (known != id) continue;
      type = fmt::format("{} type {}", id < first_ik_type ? "the" : "ik_llama.cpp's own", name);
    }
    fail(
        "{}: tensor {} has {}, which kogia does not read; use another quantization of the "
        "model, such as Q4_K_M or Q8_0",
        origin_, printable_name(tensor), type);
  }

  Placed next_tensor() {
    GgufTensor tensor;
    tensor.name = next_string();
    const auto rank = next<std::uint32_t>();
    if (rank > most_gguf_rank) {
      damaged(fmt::format("tensor {} claims {} dimensions", printable_name(tensor.name), rank));
    }
    tensor.shape.resize(rank);
    for (Size i = rank; i-- > 0;) tensor.shape[i] = next<std::int64_t>();
    tensor.format = next_format(tensor.name);
    Size values = 1;
    for (const Size extent : tensor.shape) {
      if (extent < 0 || (extent > 0 && values > most_gguf_values / extent)) {
        damaged(fmt::format("tensor {} has the impossible shape [{}]", printable_name(tensor.name),
                            fmt::join(tensor.shape, ", ")));
      }
      values *= extent;
    }
    const Size row = rank == 0 ? 1 : tensor.shape.back();
    if (const FormatFacts& format = facts(tensor.format); row % format.block_values != 0) {
      damaged(fmt::format("tensor {} has rows of {} values, but {} comes in blocks of {}",
                          printable_name(tensor.name), row, format.name, format.block_values));
    }
    const auto size = static_cast<std::uint64_t>(bytes_of(tensor.format, values));
    return {std::move(tensor), next<std::uint64_t>(), size};
  }

  [[nodiscard]] Size alignment_in(const GgufMetadata& metadata) const {
    const auto found = metadata.find("general.alignment");
    if (found == metadata.end()) return gguf_alignment;
    const Size alignment = found->second.is_list ? 0 : integer_at(found->second, 0).value_or(0);
    if (alignment < 1 || alignment > most_gguf_alignment ||
        !std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
      damaged("general.alignment is not a power of two up to 2^30");
    }
    return alignment;
  }

  std::span<const std::byte> file_;
  std::string_view text_;  // the same bytes
  std::string_view origin_;
  Size position_ = 0;
  Size tensors_ = 0;
};

}  // namespace

std::optional<std::uint32_t> gguf_type_id(Format format) {
  for (const auto& [id, known] : gguf_formats) {
    if (known == format) return id;
  }
  return std::nullopt;
}

std::optional<Format> gguf_format(std::uint32_t type_id) {
  for (const auto& [id, format] : gguf_formats) {
    if (id == type_id) return format;
  }
  return std::nullopt;
}

std::string printable_name(std::string_view name) {
  std::string text(name.substr(0, 200));
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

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

Json gguf_settings(const GgufMetadata& metadata) {
  Json settings = Json::object();
  for (const auto& [key, value] : metadata) {
    Json& setting = settings[printable_name(key)];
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

GgufContents parse_gguf(std::span<const std::byte> file, std::string_view origin) {
  GgufParser parser(file, origin);
  GgufContents contents{parser.read_metadata(), {}};
  contents.tensors = parser.read_tensors(contents.metadata);
  return contents;
}

GgufMetadata parse_gguf_metadata(std::span<const std::byte> file, std::string_view origin) {
  return GgufParser(file, origin).read_metadata();
}

}  // namespace kogia
