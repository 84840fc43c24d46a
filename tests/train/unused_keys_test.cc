#include "train/unused_keys.h"

#include "support/support.h"
#include "train/recipe/keys.h"

namespace kogia {
namespace {

using Overrides = std::vector<std::string>;

std::string refusal_of(std::string_view name, const Overrides& overrides) {
  return test::error_of([&] { refuse_unused_settings(draft_recipe(name, overrides)); });
}

TEST(UnusedKeys, EveryKeyHasAnEffectSomewhere) {
  Recipe recipe =
      read_recipe("v4", Overrides{"attention.kind=gqa,mla,csa,hca", "model.positions=yarn",
                                  "feed_forward.dense_layers=1"});
  const Overrides tuned = {"finetune.method=grpo", "lora.rank=2", "grpo.updates=2"};
  const std::array others = {read_recipe("v41"), read_recipe("mha", tuned),
                             read_recipe("mha", Overrides{"finetune.method=dpo"})};
  for (const RecipeKey& key : keys_of(recipe)) {
    const auto uses_it = [&](const Recipe& one) { return has_effect(one, key.name); };
    EXPECT_TRUE(key.applies ? uses_it(recipe) : std::ranges::any_of(others, uses_it)) << key.name;
  }
}

TEST(UnusedKeys, ASettingThatTheSwitchesPassByIsRefused) {
  for (const auto& [name, overrides] : std::vector<std::pair<std::string, Overrides>>{
           {"mha", {"feed_forward.experts=64"}},
           {"mha", {"attention.kv_heads=1"}},
           {"mha", {"attention.window=8"}},
           {"mha", {"model.yarn_factor=8"}},
           {"mha", {"indexer.dense=0"}},
           {"mha", {"training.drafter_weight=1"}},
           {"mha", {"training.balance_weight=0"}},
           {"mha", {"optimizer.momentum=0.5"}},
           {"mha", {"optimizer.kind=sgd", "optimizer.beta2=0.5"}},
           {"mha", {"optimizer.decay=0", "optimizer.final_rate=0"}},
           {"mha", {"model.positions=none", "model.rope_theta=100"}},
           {"v3", {"feed_forward.router=softmax", "training.bias_step=0.1"}},
           {"v32", {"indexer.warm_up=0", "indexer.learning_rate=0.1"}},
           {"v4", {"engram.layer=1"}},
           {"v41", {"engram.layer=0", "engram.rows=5"}},
           {"v41", {"model.drafters=0", "dspark.block=2"}},
           {"v4", {"feed_forward.width=64"}},
           {"v4", {"attention.kind=csa", "attention.hca_ratio=8"}},
           {"v4", {"model.residual=hc", "model.sinkhorn_rounds=3"}}}) {
    const std::string key = overrides.back().substr(0, overrides.back().find('='));
    EXPECT_THAT(refusal_of(name, overrides), testing::HasSubstr(": " + key + " has no effect"));
  }
}

TEST(UnusedKeys, RestatedInheritedAndStoredValuesPass) {
  EXPECT_EQ(refusal_of("mha", {"model.width=128", "training.steps=1", "optimizer.final_rate=0"}),
            "no error");
  EXPECT_EQ(refusal_of("v4", {"indexer.dense=1", "indexer.warm_up=0"}), "no error");
  EXPECT_EQ(refusal_of("v4", {"attention.kind=mha"}), "no error");
  test::TemporaryFolder folder;
  EXPECT_EQ(refusal_of(folder.write("a.toml", canonical_text(Recipe{})).string(), {}), "no error");
}

}  // namespace
}  // namespace kogia
