#include "train/recipe/continuation.h"

#include <nlohmann/json.hpp>

#include "io/config/config_file.h"
#include "models.h"
#include "support/support.h"
#include "train/recipe/description.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class Continuing : public testing::Test {
 protected:
  static std::string config_named(std::string_view name, const Settings& settings = {}) {
    return config_json(read_recipe(name, settings), 2048, 0, 1);
  }
  static std::string stored(const std::string& name) {
    return config_text_of(data_path("models/" + name));
  }
  static ContinuedRecipe go_on(const std::string& config, std::string_view recipe = {},
                               const Settings& settings = {}) {
    return continue_from(draft_recipe(recipe, settings), config, "config.json");
  }
  static ModelConfig model_in(const std::string& config) {
    ModelConfig model = translate_config(Json::parse(config), "config.json");
    model.family.clear();
    return model;
  }
  std::string file(std::string_view text) { return folder_.write("mine.toml", text); }

 private:
  TemporaryFolder folder_;
};

TEST_F(Continuing, TheRecipeDescribesTheModel) {
  std::vector<std::string> configs = {
      config_named("v4", {"model.layers=8", "attention.kind=mha,gqa,mqa,mla,dsa,window,hca,csa",
                          "model.positions=binary", "model.residual=hc",
                          "feed_forward.dense_layers=2", "feed_forward.routed_scale=1.8"}),
      config_named("v3", {"model.positions=yarn", "model.yarn_factor=8", "model.tied_head=true",
                          "feed_forward.router=softmax", "feed_forward.shared=2"}),
      config_named("v41"),
      config_named("v41", {"model.drafters=0", "engram.layer=0", "indexer.candidate_blocks=0"}),
      config_named("v4", {"feed_forward.limit=0", "model.rope_theta=50"}),
      config_named("gqa", {"model.residual=post-norm"})};
  for (const std::string& name : built_in_recipes()) configs.push_back(config_named(name));
  for (const std::string& config : configs) {
    const ContinuedRecipe next = go_on(config);
    EXPECT_TRUE(model_in(next.config) == model_in(config)) << config;
    EXPECT_TRUE(has_model(next.draft.checked(), model_in(config))) << config;
  }
}

TEST_F(Continuing, APublishedModelStaysItselfAndItsRecipeLoads) {
  for (const auto& folder : std::filesystem::directory_iterator(data_path("models"))) {
    const std::string config = config_text_of(folder);
    const ContinuedRecipe next = go_on(config, {}, {"training.sequence_length=8"});
    EXPECT_THAT(next.config, testing::Not(HasSubstr("fp8")));
    ModelConfig model = model_in(next.config);
    model.storage = model_in(config).storage;
    EXPECT_TRUE(model == model_in(config)) << folder;
    const Recipe recipe = read_recipe(file(canonical_text(next.draft.recipe)));
    EXPECT_EQ(recipe.model.width, model.width);
  }
}

TEST_F(Continuing, TakesSettingsForTrainedWeightsUnlessTheUserGivesThem) {
  const std::string config = config_named("v4", {"model.width=576"});
  for (const std::string name : {"", "mha", "v4"}) {
    const Recipe recipe = go_on(config, name).draft.recipe;
    EXPECT_EQ(recipe.optimizer.learning_rate, 2.2e-5);
    EXPECT_EQ(recipe.training.bias_step, 0);
    EXPECT_EQ(recipe.training.indexer_dense + recipe.training.indexer_warm_up, 0);
  }
  const auto rate = [&](const std::string& name, const Settings& settings = {}) {
    return go_on(config, name, settings).draft.recipe.optimizer.learning_rate;
  };
  EXPECT_EQ(rate("mha", {"optimizer.learning_rate=3e-3"}), 3e-3);
  EXPECT_EQ(rate(file("base = 'v4'\noptimizer.learning_rate = 6e-3")), 6e-3);
  EXPECT_EQ(rate(file("base = 'v4'\ntraining.batch = 2")), 2.2e-5);
  const TrainingRecipe indexing = go_on(config_named("v3"), "v32").draft.recipe.training;
  EXPECT_EQ(indexing.indexer_dense, 0);
  EXPECT_EQ(indexing.indexer_warm_up, 0.1);
}

TEST_F(Continuing, ARecipeStoredForFreshWeightsLendsNoRateThatWouldUndoThem) {
  const std::string config = config_named("v4");
  const auto text = [](const Settings& settings) {
    return canonical_text(read_recipe("v4", settings));
  };
  const auto taken = [&](const std::string& recipe) {
    return go_on(config, file(recipe)).draft.recipe;
  };
  const Recipe suited = taken(text({"training.batch=3"}));
  EXPECT_EQ(suited.optimizer.learning_rate, 1e-4);
  EXPECT_EQ(suited.training.bias_step, 0);
  EXPECT_EQ(suited.training.batch, 3);
  EXPECT_EQ(taken(text({"optimizer.learning_rate=2e-4"})).optimizer.learning_rate, 2e-4);
  EXPECT_EQ(taken(std::string(continued_recipe_comment) + text({})).optimizer.learning_rate, 6e-3);
}

TEST_F(Continuing, AppliesWhatLeavesTheWeightsValid) {
  const Settings longer = {"model.context=4096",     "model.rope_theta=5e5", "model.positions=yarn",
                           "model.yarn_context=512", "model.yarn_factor=3",  "model.drafters=0"};
  for (const std::string name : {"gqa", "v32", "v4"}) {
    const std::string changed = go_on(config_named(name), {}, longer).config;
    EXPECT_TRUE(model_in(changed) == model_of(read_recipe(name, longer))) << name;
    EXPECT_TRUE(model_in(go_on(changed, {}, {"model.positions=rope"}).config).layers ==
                model_of(read_recipe(name, Settings{"model.rope_theta=5e5"})).layers);
  }
  EXPECT_EQ(
      go_on(config_named("gqa"), {}, {"model.positions=yarn"}).draft.recipe.model.yarn_context,
      32768);
  EXPECT_EQ(model_in(go_on(stored("v32"), file("indexer.top_k = 99")).config).indexer.top_k, 99);
  const auto slowest = [](const std::string& config) {
    return model_in(config).layers[0].rope.frequencies.back();
  };
  for (const char* name : {"gqa", "llama-long", "v3"}) {
    EXPECT_LT(slowest(go_on(stored(name), {}, {"model.rope_theta=1e9"}).config),
              slowest(stored(name)) / 2);
  }
}

TEST_F(Continuing, RefusesAnyOtherChangeByItsKey) {
  const std::string config = config_named("gqa");
  for (const std::string setting :
       {"model.width=64", "model.layers=2", "model.vocabulary=300", "model.tied_head=true",
        "model.positions=none", "model.residual=mhc", "attention.kind=mha", "attention.kv_heads=1",
        "feed_forward.kind=experts"}) {
    EXPECT_THAT(error_of([&] { go_on(config, "gqa", {setting}); }),
                HasSubstr("has " + setting.substr(0, setting.find('='))));
  }
  EXPECT_THAT(error_of([&] { go_on(stored("llama-long"), {}, {"model.positions=yarn"}); }),
              HasSubstr("has model.positions"));
  EXPECT_THAT(error_of([&] { go_on(config, file("\nmodel.layers = 8")); }),
              HasSubstr("mine.toml:2: the starting model has model.layers = 4"));
  EXPECT_EQ(go_on(config, "mha", {"model.width=128", "attention.kind=gqa"}).config, config);
}

TEST_F(Continuing, ARecipeStoredForAnotherModelLendsOnlyItsTraining) {
  const std::string config = config_named("gqa");
  const Recipe other = read_recipe("mha", Settings{"model.rope_theta=50", "training.batch=3"});
  const ContinuedRecipe next = go_on(config, file(canonical_text(other)));
  EXPECT_EQ(next.config, config);
  EXPECT_EQ(next.draft.recipe.training.batch, 3);
  EXPECT_THAT(next.notices, testing::Contains(HasSubstr("is that of another model")));
}

}  // namespace
}  // namespace kogia::test
