// The loader against the listings of DeepSeek's real releases.

#include <fmt/format.h>

#include <fstream>
#include <map>
#include <sstream>

#include "engine/engine.h"
#include "io/config_file.h"
#include "io/config_weights.h"
#include "io/safetensors_writer.h"
#include "kogia/summary.h"
#include "support/support.h"

namespace kogia::test {
namespace {

std::filesystem::path release_config(const std::string& release) {
  return shared_path("deepseek/configs/DeepSeek-" + release + ".config.json");
}

// Rows are name, dtype, shape and count; {E} in a name stands for each expert.
std::vector<StoredTensor> read_listing(const std::string& release) {
  std::ifstream file(shared_path("deepseek/tensors/DeepSeek-" + release + ".tsv"));
  std::vector<StoredTensor> tensors;
  std::string name;
  std::getline(file, name);
  StoredTensor tensor;
  std::string shape;
  for (Size count = 0; file >> name >> tensor.dtype >> shape >> count;) {
    tensor.shape.clear();
    std::istringstream sizes(shape);
    for (Size size = 0; sizes >> size; sizes.ignore()) tensor.shape.push_back(size);
    for (Size expert = 0; expert < count; ++expert) {
      tensor.name = name;
      if (count > 1) tensor.name.replace(name.find("{E}"), 3, std::to_string(expert));
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

// The whole release at its real size, in files that are holes but for their headers.
void write_sparse_release(const std::string& release, TemporaryFolder& folder) {
  constexpr std::size_t shard_tensors = 1500;
  std::filesystem::copy(release_config(release), folder.path() / "config.json");
  const std::vector<StoredTensor> tensors = read_listing(release);
  std::string index;
  for (std::size_t first = 0; first < tensors.size(); first += shard_tensors) {
    const std::string shard = fmt::format("model-{:05}.safetensors", first / shard_tensors);
    const auto part =
        std::span(tensors).subspan(first, std::min(shard_tensors, tensors.size() - first));
    write_safetensors(folder.path() / shard, part);
    for (const StoredTensor& tensor : part)
      index += fmt::format(R"("{}":"{}",)", tensor.name, shard);
  }
  index.pop_back();
  folder.write("model.safetensors.index.json", R"({"weight_map":{)" + index + "}}");
}

struct Release {
  std::string name;
  double billions;  // of parameters, and of active ones, as DeepSeek publishes them
  double active_billions;
};

class Releases : public testing::TestWithParam<Release> {};

// Opening finds every weight by name and shape, and refuses any tensor that is left over.
TEST_P(Releases, OpenWithTheFormatsThatTheirConfigNames) {
  KOGIA_NEEDS_SHARED();
  TemporaryFolder folder;
  write_sparse_release(GetParam().name, folder);
  const ModelSummary files = summarize(folder.path());
  EXPECT_NEAR(static_cast<double>(files.parameters) / 1e9, GetParam().billions, 1);
  EXPECT_NEAR(static_cast<double>(files.active_parameters) / 1e9, GetParam().active_billions, 1.5);
  const auto bytes = [](const ModelSummary& summary) {
    std::map<std::string, Size> result;
    for (const auto& storage : summary.formats) result[storage.format] = storage.bytes;
    return result;
  };
  EXPECT_EQ(bytes(files), bytes(summarize(release_config(GetParam().name))));
}

INSTANTIATE_TEST_SUITE_P(DeepSeek, Releases,
                         testing::Values(Release{"R1", 671, 37}, Release{"V3.2", 671, 37},
                                         Release{"V4-Flash", 284, 13},
                                         Release{"V4-Flash-0731", 284, 13}));

// Reads 11 GB of holes. All weights are zero, so all logits are.
TEST(FullSize, V4FlashDecodesAToken) {
  KOGIA_NEEDS_SHARED();
  ASSERT_EQ(read_listing("V4-Flash").size(), 69'187U);
  TemporaryFolder folder;
  write_sparse_release("V4-Flash", folder);
  const Model model(folder.path());
  Sequence sequence(model);
  const std::vector<TokenId> ids = {128803};
  const auto logits = sequence.append(ids);
  EXPECT_EQ(std::ranges::count(logits, 0.0F), 129'280);
}

}  // namespace
}  // namespace kogia::test
