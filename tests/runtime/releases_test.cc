// The loader against the listings of DeepSeek's real releases.

#include <map>

#include "io/config/config_file.h"
#include "io/config/config_weights.h"
#include "kogia/summary.h"
#include "runtime/engine.h"
#include "sparse_release.h"

namespace kogia::test {
namespace {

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
