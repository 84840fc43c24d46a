// The container, and the files that make up a model.

#include "io/gguf/gguf_file.h"

#include <fmt/format.h>

#include "io/gguf/gguf_parts.h"
#include "io/gguf/gguf_paths.h"
#include "support/gguf_draft.h"

namespace kogia::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string gguf_error(const std::string& file) {
  return error_of([&] { parse_gguf(std::as_bytes(std::span(file)), "x.gguf"); });
}

// With `b` after a tensor `a` of 64 bytes.
std::string tensor_error(const GgufDraft::Tensor& b) {
  return gguf_error(
      GgufDraft{.tensors = {{"a", {0, {16}, std::string(64, 'a')}}, {"b", b}}}.bytes());
}

TEST(GgufFile, ReadsKeysAndTensorsAtTheFilesAlignment) {
  const Json keys = {{"general.alignment", 256}, {"flag", true},        {"text", "a b"},
                     {"ratios", {4, -128}},      {"words", {"", "ab"}}, {"epsilon", 1e-6}};
  const std::string file =
      GgufDraft{keys, {{"a", {8, {2, 32}, std::string(68, 'a')}}, {"b", {30, {1}, "bb"}}}}.bytes();
  const GgufContents contents = parse_gguf(std::as_bytes(std::span(file)), "x.gguf");
  EXPECT_EQ(gguf_settings(contents.metadata), keys);
  ASSERT_EQ(contents.tensors.size(), 2U);
  EXPECT_EQ(contents.tensors[0].format, Format::q8_0);
  EXPECT_THAT(contents.tensors[0].shape, ElementsAre(2, 32));
  EXPECT_EQ(contents.tensors[0].bytes.size(), 68U);
  EXPECT_THAT(contents.tensors[1].bytes, ElementsAre(std::byte{'b'}, std::byte{'b'}));
}

TEST(GgufFile, HasATypeForEveryFormatInBlocks) {
  for (std::size_t i = 0; i < format_facts.size(); ++i) {
    const auto format = static_cast<Format>(i);
    const auto id = gguf_type_id(format);
    EXPECT_TRUE(id ? gguf_format(*id) == format : !in_blocks(format)) << format_name(format);
  }
}

TEST(GgufFile, RefusesOtherTypesByName) {
  EXPECT_THAT(tensor_error({15, {256}}), HasSubstr("x.gguf: tensor b has the type Q8_K"));
  EXPECT_THAT(tensor_error({34, {256}}), HasSubstr("TQ1_0"));
  EXPECT_THAT(tensor_error({40, {256}}), HasSubstr("NVFP4"));
  EXPECT_THAT(tensor_error({339, {256}}), HasSubstr("ik_llama.cpp's own type IQ4_K_R4"));
  EXPECT_THAT(tensor_error({1000, {256}}), HasSubstr("unknown type 1000"));
}

TEST(GgufFile, RefusesImpossibleTensors) {
  const std::string bytes(64, 'b');
  EXPECT_EQ(tensor_error({0, {16}, bytes}), "no error");
  EXPECT_THAT(tensor_error({0, {17}, bytes}), HasSubstr("truncated or damaged: tensor b"));
  EXPECT_THAT(tensor_error({0, {16}, bytes, 32}), HasSubstr("tensors a and b overlap"));
  EXPECT_THAT(tensor_error({0, {8}, bytes, 68}), HasSubstr("not a multiple of 32"));
  EXPECT_THAT(tensor_error({0, {16}, bytes, ~std::uint64_t{31}}), HasSubstr("truncated"));
  EXPECT_THAT(tensor_error({0, {Size{1} << 32, Size{1} << 32}}), HasSubstr("impossible shape"));
  EXPECT_THAT(tensor_error({0, {-1}}), HasSubstr("impossible shape"));
  EXPECT_THAT(tensor_error({0, {1, 1, 1, 1, 1}}), HasSubstr("5 dimensions"));
  EXPECT_THAT(tensor_error({8, {2, 16}, bytes}), HasSubstr("Q8_0 comes in blocks of 32"));
}

TEST(GgufFile, SaysWhatIsWrongWithAHeader) {
  const std::string file = GgufDraft{{{"k", {1, 2}}, {"l", 1}}, {}}.bytes();
  const auto error_with = [&](std::size_t offset, std::string_view bytes) {
    return gguf_error(std::string(file).replace(offset, bytes.size(), bytes));
  };
  EXPECT_EQ(error_with(4, "\2"), "no error");
  EXPECT_THAT(error_with(4, "\4"), HasSubstr("version 4"));
  EXPECT_THAT(error_with(4, {"\0\0\0\3", 4}), HasSubstr("big-endian"));
  EXPECT_THAT(error_with(0, "ggjt"), HasSubstr("not a GGUF file"));
  EXPECT_THAT(error_with(15, "\x7f"), HasSubstr("tensors, and the limit"));
  EXPECT_THAT(error_with(23, "\xff"), HasSubstr("keys, and the limit"));
  EXPECT_THAT(error_with(31, "\xff"), HasSubstr("truncated"));
  EXPECT_THAT(error_with(32, "l"), HasSubstr("the key l occurs twice"));
  EXPECT_THAT(error_with(33, "\x0d"), HasSubstr("the key k has the unknown type 13"));
  EXPECT_THAT(error_with(37, "\x09"), HasSubstr("list of lists"));
  EXPECT_THAT(error_with(48, "\x40"), HasSubstr("items in k"));
  EXPECT_THAT(gguf_error(GgufDraft{{{"general.alignment", 48}}, {}}.bytes()),
              HasSubstr("general.alignment"));
  EXPECT_THAT(gguf_error("version https://git-lfs.github.com/spec/v1"), HasSubstr("git lfs pull"));
  EXPECT_THAT(gguf_error("<!DOCTYPE html>"), HasSubstr("web page"));
}

TEST(GgufFile, EveryTruncationIsAnError) {
  const std::string file =
      GgufDraft{{{"words", {"a", "b"}}}, {{"a", {0, {2, 2}, std::string(16, 'a')}}}}.bytes();
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(gguf_error(file.substr(0, size)), HasSubstr("x.gguf is truncated")) << size;
  }
}

class SplitGguf : public testing::Test {
 protected:
  SplitGguf() { std::filesystem::copy(data_path("gguf/v3"), folder.path()); }

  [[nodiscard]] std::filesystem::path part(int number) const {
    return folder.path() / fmt::format("model-0000{}-of-00003.gguf", number);
  }
  static std::string error_at(const std::filesystem::path& path) {
    return error_of([&] { const GgufParts parts(find_gguf(path).value()); });
  }

  TemporaryFolder folder;
};

TEST_F(SplitGguf, IsFoundFromAnyPartOrItsFolder) {
  folder.write("mmproj-F16.gguf", "");
  folder.write("dspark-Model-Q8_0.gguf", "");
  folder.write("._model.gguf", "");
  EXPECT_EQ(find_gguf(part(3)), part(1));
  EXPECT_EQ(find_gguf(folder.path()), part(1));
  EXPECT_EQ(GgufParts(part(1)).files.size(), 3U);

  const auto blob = folder.write("sha256-0123", "GGUF");
  EXPECT_EQ(find_gguf(blob), blob);
  EXPECT_EQ(find_gguf(folder.write("config.json", "{}")), std::nullopt);
  folder.write("other.GGUF", "");
  EXPECT_THAT(error_at(folder.path()), HasSubstr("model-00001-of-00003.gguf, other.GGUF"));
  folder.write("model.safetensors", "");
  EXPECT_EQ(find_gguf(folder.path()), std::nullopt);
}

TEST_F(SplitGguf, NamesAMissingOrMisplacedPart) {
  std::filesystem::rename(part(2), folder.path() / "renamed");
  EXPECT_THAT(error_at(part(3)), HasSubstr(part(2).string() + " is missing"));
  EXPECT_THAT(error_at(folder.path() / "renamed"), HasSubstr("is part 2 of 3"));
  std::filesystem::copy(part(3), part(2));
  EXPECT_THAT(error_at(part(1)), HasSubstr("named as part 2 of 3, but holds part 3 of 3"));
}

TEST_F(SplitGguf, RefusesAPartOfAnotherUpload) {
  GgufDraft other{{{"split.no", 2}, {"split.count", 3}}, {}};
  const std::string repeated = "output.weight";  // which is in the second part
  folder.write(part(3).filename().string(), other.bytes());
  EXPECT_THAT(error_at(part(1)), HasSubstr("split.tensors.count"));
  other.tensors[repeated] = {0, {1}, "abcd"};
  folder.write(part(3).filename().string(), other.bytes());
  EXPECT_THAT(error_at(part(1)), AllOf(HasSubstr(repeated), HasSubstr("occurs twice")));
}

}  // namespace
}  // namespace kogia::test
