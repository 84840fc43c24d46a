#include "train/recipe/recipe.h"

#include <algorithm>

#include "models.h"
#include "support/support.h"

namespace kogia::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string file_error(std::string_view text) {
  TemporaryFolder folder;
  return error_of([&] { read_recipe(folder.write("mine.toml", text).string()); });
}

std::string override_error(std::string_view name, const Settings& settings) {
  return error_of([&] { read_recipe(name, settings); });
}

Size count_of(const Recipe& recipe) { return parameter_count(config_of(recipe)); }
Size count_of(std::string_view name) { return count_of(read_recipe(name)); }

TEST(Recipe, BasesComeFirstAndOverridesLast) {
  TemporaryFolder folder;
  folder.write("sub/wide.toml", "base = 'gqa'\nmodel.width = 256\ntraining.steps = 7\n");
  const auto path =
      folder.write("sub/mine.toml", "base = 'wide.toml'\n[training]\nsteps = 9\nbatch = 2");
  const Recipe recipe =
      read_recipe(path.string(), Settings{"training.batch=3", "optimizer.kind=muon"});
  EXPECT_EQ(recipe.name, "mine");
  EXPECT_EQ(recipe.model.kind_of(3), Attention::gqa);
  EXPECT_EQ(recipe.model.width, 256);
  EXPECT_EQ(recipe.training.steps, 9);
  EXPECT_EQ(recipe.training.batch, 3);
  EXPECT_EQ(recipe.optimizer.kind, OptimizerKind::muon);
}

TEST(Recipe, CanonicalTextIgnoresSpellingAndReadsBack) {
  TemporaryFolder folder;
  const auto text_of = [&](std::string_view text) {
    return canonical_text(read_recipe(folder.write("mine.toml", text).string()));
  };
  const std::string text = text_of(
      "\xEF\xBB\xBF"
      "base = 'v4'\r\n[attention]\r\nkind = ['csa', 'hca']\r\nwindow = 1e1\r\n");
  for (const char* kinds : {"csa,hca", "[csa, hca]", R"(["csa", "hca", "csa", "hca"])"}) {
    const Settings settings{"attention.window = 10", std::string("attention.kind=") + kinds};
    EXPECT_EQ(canonical_text(read_recipe("v4", settings)), text);
  }
  EXPECT_NE(canonical_text(read_recipe("v4")), text);
  for (const std::string& name : built_in_recipes()) {
    const std::string canonical = canonical_text(read_recipe(name));
    EXPECT_EQ(text_of(canonical), canonical);
  }
}

TEST(Recipe, MistakesNameThePlaceAndTheNearestWord) {
  EXPECT_THAT(file_error("[optimizer]\n\nlerning_rate = 1"),
              AllOf(HasSubstr("mine.toml:3"), HasSubstr("mean optimizer.learning_rate?")));
  EXPECT_THAT(file_error("steps = 1"), HasSubstr("mean training.steps?"));
  EXPECT_THAT(file_error("[atention]\nheads = 1"), HasSubstr("mean attention.heads?"));
  EXPECT_THAT(file_error("[model]\nbase = 'v3'"), HasSubstr("before its first section"));
  EXPECT_THAT(file_error("model.residual = 'postnorm'"), HasSubstr(R"(mean "post-norm"?)"));
  EXPECT_THAT(file_error("attention.kind = []"), HasSubstr("must be one of mha"));
  EXPECT_THAT(file_error("attention.kind = ['mha', 1]"), HasSubstr("must be one of mha"));
  EXPECT_THAT(file_error("\n[model"), HasSubstr("mine.toml:2: this is not valid TOML"));
  EXPECT_THAT(file_error("format = 2"), HasSubstr("only recipes of format 1"));
  EXPECT_THAT(file_error("base = 'mine.toml'"), HasSubstr("circle"));
  EXPECT_THAT(file_error("base = 'gqa'\nattention.kv_heads = 3"),
              HasSubstr("mine.toml:2: attention.kv_heads = 3 must divide"));
  EXPECT_THAT(override_error("v3.2", {}), HasSubstr(R"(mean "v32"?)"));
  EXPECT_THAT(override_error("mha", {"steps"}), HasSubstr("section.key=value"));
  EXPECT_THAT(override_error("mha", {"training.steps="}), HasSubstr("whole number"));
}

TEST(Recipe, UnusableValuesAreRefusedByKey) {
  for (const std::string setting :
       {"model.width=1e12", "model.layers=0", "model.layers=2.5", "optimizer.learning_rate=nan",
        "training.recompute=1", "attention.rope_width=34", "attention.rope_width=3",
        "attention.query_rank=0", "attention.output_groups=3", "indexer.head_width=8",
        "indexer.warm_up=0.6", "feed_forward.chosen=9", "feed_forward.hash_layers=5"}) {
    EXPECT_THAT(override_error("v4", {setting}),
                HasSubstr(": " + setting.substr(0, setting.find('='))));
  }
}

TEST(Recipe, BuiltInsHaveTheirSizes) {
  EXPECT_EQ(count_of("bench-mha"), 7'212'288);
  EXPECT_EQ(count_of("bench-v4"), 14'977'497);
  EXPECT_EQ(count_of("gpu-dense"), 135'285'504);
  EXPECT_EQ(count_of("mha-17m") / 500'000, 33);
  for (const std::string size : {"", "-17m"}) {
    const auto [least, most] = std::minmax({count_of("mha" + size), count_of("gqa" + size),
                                            count_of("mqa" + size), count_of("mla" + size)});
    EXPECT_LT(most - least, least / 100);
  }
  for (const std::string name : {"v32", "v4"}) {
    const Recipe recipe = read_recipe(name);
    const Size ratio = name == "v4" ? recipe.model.attention.csa_ratio : 1;
    EXPECT_GE(recipe.model.indexer.heads, 16);
    EXPECT_LE(4 * recipe.model.indexer.top_k, recipe.training.sequence_length / ratio);
  }
}

TEST(Recipe, MatchesAParameterCount) {
  const auto count = [](const Recipe& recipe) { return count_of(recipe); };
  for (const char* name : {"mqa", "v3", "v4"}) {
    EXPECT_NEAR(count(match_parameters(read_recipe(name), 2'000'000, count)), 2e6, 2e4) << name;
  }
  EXPECT_EQ(match_parameters(read_recipe("mqa"), count_of("mha"), count).model.feed_forward.width,
            448);
}

TEST(RecipeConfig, IsOfTransformersFamilyWhereOneFits) {
  const auto family = [](std::string_view name, const Settings& settings = {}) {
    return config_of(read_recipe(name, settings)).family;
  };
  for (const std::string& name : built_in_recipes()) EXPECT_NE(family(name), "kogia") << name;
  EXPECT_EQ(family("gqa", {"model.drafters=1", "model.positions=yarn"}), "llama");
  EXPECT_EQ(family("v3", {"feed_forward.router=softmax"}), "deepseek_v2");
  EXPECT_EQ(family("mla", {"attention.kind=dsa"}), "deepseek_v32");
  for (const char* setting :
       {"model.positions=none", "model.residual=post-norm", "model.residual=hc",
        "feed_forward.shared=0", "attention.kind=mla,csa", "attention.kind=mha"}) {
    EXPECT_EQ(family("v3", {setting}), "kogia") << setting;
    EXPECT_EQ(family("v4", {setting}), "kogia") << setting;
  }
}

TEST(RecipeConfig, CarriesEverySwitch) {
  const ModelConfig config = config_of(read_recipe(
      "v4",
      Settings{"model.layers=8", "attention.kind=mha,gqa,mqa,mla,dsa,window,hca,csa",
               "model.positions=binary", "model.residual=hc", "feed_forward.dense_layers=2"}));
  EXPECT_EQ(config.positions, AddedPositions::binary);
  EXPECT_EQ(config.hyper.streams, 4);
  EXPECT_FALSE(config.hyper.constrained);
  const Size kv_heads[] = {4, 2, 1, 1, 1, 1, 1, 1, 1};
  const Size ratios[] = {0, 0, 0, 0, 0, 0, 32, 4, 0};
  for (Size i = 0; i < 9; ++i) {
    const LayerConfig& layer = config.layer(i);
    EXPECT_EQ(layer.attention, i < 3   ? AttentionKind::grouped
                               : i < 5 ? AttentionKind::latent
                                       : AttentionKind::compressed);
    EXPECT_EQ(layer.feed_forward, i < 2    ? FeedForwardKind::dense
                                  : i == 2 ? FeedForwardKind::hashed_experts
                                           : FeedForwardKind::experts);
    EXPECT_EQ(layer.kv_heads, kv_heads[i]);
    EXPECT_EQ(layer.compress_ratio, ratios[i]);
    EXPECT_EQ(layer.indexed, i == 4 || i == 7);
    EXPECT_EQ(layer.rope.width(), 0);
  }
}

TEST(RecipeConfig, ContinuingKeepsTheModelAndMayAddToIt) {
  const auto continued = [](std::string_view name, const Settings& settings,
                            std::string_view next) {
    return continued_config(read_recipe(next), config_json(read_recipe(name, settings), 300, 0, 1));
  };
  const ModelConfig sparse = continued("mla", {"model.width=64"}, "v32");
  EXPECT_EQ(sparse.family, "deepseek_v32");
  EXPECT_EQ(sparse.width, 64);
  EXPECT_EQ(sparse.indexer.top_k, 64);
  EXPECT_EQ(sparse.layers[3].feed_forward, FeedForwardKind::dense);
  EXPECT_EQ(sparse.drafters.size(), 1);
  EXPECT_TRUE(continued("mla", {"model.residual=mhc"}, "v32").layers[0].indexed);
  EXPECT_EQ(continued("v4", {}, "mha").drafters.size(), 1);
  EXPECT_THAT(error_of([&] { continued("mha", {}, "v32"); }), HasSubstr("only to V3's MLA"));
  EXPECT_THAT(error_of([&] { continued("mla", {"attention.query_rank=0"}, "v32"); }),
              HasSubstr("query rank"));
}

}  // namespace
}  // namespace kogia::test
