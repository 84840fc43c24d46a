// A model gives the same log-probabilities in either kind of file.

#include <map>

#include "../runtime/cases.h"
#include "base/fs/files.h"
#include "convert/rope_settings.h"
#include "convert/source.h"
#include "models.h"
#include "support/gguf_draft.h"

namespace kogia::test {
namespace {

using testing::Contains;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;

class GoldenRoundTrip : public Convert, public testing::WithParamInterface<std::string> {
 protected:
  void expect_golden(const std::filesystem::path& converted) const {
    const std::vector<float> expected = golden["logprobs"];
    EXPECT_THAT(scores(converted, golden["ids"]), Pointwise(FloatNear(1e-3), expected))
        << converted;
    for (const Conversion::Group& group : last.groups) EXPECT_EQ(group.error, 0) << group.name;
  }

  std::filesystem::path model = data_path("models") / GetParam();
  Json golden = read_json(model / "golden.json");
};

TEST_P(GoldenRoundTrip, ThroughShards) {
  expect_golden(to("shards", model, {.quantize = {}, .shard_bytes = 10'000}));
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "shards/model.safetensors.index.json"));
}

TEST_P(GoldenRoundTrip, ThroughGgufOrRefusedByName) {
  const std::map<std::string, std::string> beyond_gguf = {
      {"v32", "mlp_layer_types"}, {"v4", "compress_rates"}, {"v4-long", "compress_rates"}};
  if (const auto reason = beyond_gguf.find(GetParam()); reason != beyond_gguf.end()) {
    EXPECT_THAT(error_of([&] { to("a.gguf", model); }),
                HasSubstr("this model's " + reason->second));
    EXPECT_THAT(listing(), IsEmpty());
    return;
  }
  const auto gguf = to("a.gguf", model);
  expect_golden(gguf);
  std::uintmax_t bytes = 0;
  for (const std::string& name : listing()) bytes += file_size(folder.path() / name);
  EXPECT_EQ(last.bytes, bytes);
  EXPECT_TRUE(read_file(to("b.gguf", gguf), 1 << 24) == read_file(gguf, 1 << 24));
  expect_golden(to("back", gguf));
  EXPECT_THAT(last.notes, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Models, GoldenRoundTrip, testing::ValuesIn(golden_cases()), case_name);

class SharedRoundTrip : public Convert, public testing::WithParamInterface<std::string> {};

TEST_P(SharedRoundTrip, ThroughGguf) {
  KOGIA_NEEDS_SHARED();
  const auto model = shared_case_path(GetParam());
  const std::vector<float> expected = read_json(model / "expected.json")["logprobs"];
  const std::vector<TokenId> ids = read_json(model / "tokens.json");
  const auto gguf = to("a.gguf", model);
  EXPECT_THAT(scores(gguf, ids), Pointwise(FloatNear(1e-3), expected));
  if (GetParam() == "v41") {  // GGUF has no name for its tokenizer, which never splits
    EXPECT_THAT(error_of([&] { to("back", gguf); }), HasSubstr("engram.token_map"));
  } else {
    EXPECT_THAT(scores(to("back", gguf), ids), Pointwise(FloatNear(1e-3), expected));
  }
}

INSTANTIATE_TEST_SUITE_P(Models, SharedRoundTrip,
                         testing::Values("v41", "qwen3", "glm-flash", "glm52", "kimi-k2"),
                         case_name);

TEST_F(Convert, KeepsTheValuesOfInt4AndNvfp4) {
  const std::vector<TokenId> ids = {3, 9, 4, 1, 20, 7, 7, 30, 2, 16};
  for (const auto& [name, experts] :
       {std::pair("int4", Format::q4_0), {"nvfp4-modelopt", Format::f32}}) {
    const auto model = data_path("quantized") / name;
    EXPECT_EQ(scores(to(name, model), ids), scores(model, ids));
    EXPECT_THAT(last.notes, testing::Not(Contains(HasSubstr("hf_quant_config.json"))));
    const auto gguf = to(std::string(name) + ".gguf", model);
    EXPECT_THAT(last.notes, testing::Not(Contains(HasSubstr("never uses"))));
    EXPECT_THAT(scores(gguf, ids), Pointwise(FloatNear(1e-5), scores(model, ids)));
    EXPECT_EQ(open_model(gguf).weights->find({Role::expert_up, 1, 3}, 32, 64).format, experts);
  }
}

TEST_F(Convert, SplitsKeyValueUpAtTheReleasedWidths) {
  const auto model = checkpoint(wide_v3({{"tie_word_embeddings", true}}));
  const auto gguf = to("a.gguf", model);
  EXPECT_TRUE(ConversionSource(gguf).config().attention.split_up);
  EXPECT_THAT(scores(gguf), Pointwise(FloatNear(1e-4), scores(model)));
  EXPECT_EQ(scores(to("back", gguf)), scores(model));
}

// Each of these stops llama.cpp otherwise.
TEST_F(Convert, WritesWhatLlamaCppNeedsOfLatentAttention) {
  const auto keys_of = [](const std::filesystem::path& gguf) {
    return gguf_settings_under(gguf_settings(ConversionSource(gguf).metadata()), "deepseek2.");
  };
  const Json dense = keys_of(
      to("a.gguf", checkpoint(wide_v3({{"first_k_dense_replace", 99}, {"q_lora_rank", 0}}))));
  EXPECT_EQ(dense.at("expert_count"), 0);
  EXPECT_EQ(dense.at("expert_group_count"), 0);
  EXPECT_EQ(dense.at("attention.q_lora_rank"), 0);

  const auto unshared = checkpoint(wide_v3({{"n_shared_experts", 0}}));
  const auto gguf = to("b.gguf", unshared);
  EXPECT_THAT(last.notes, Contains(HasSubstr("shared expert of zeros")));
  EXPECT_EQ(keys_of(gguf).at("expert_shared_count"), 1);
  EXPECT_THAT(scores(gguf), Pointwise(FloatNear(1e-4), scores(unshared)));
}

TEST(RopeSettings, FindTheBetaThatKimiK2sFilesLeaveOut) {
  const RopeSettings silent{50000, "yarn", 32, 4096};
  RopeSettings released = silent;
  released.beta_fast = 1;
  EXPECT_EQ(scaling_for(silent, released.rope(64)).at("beta_fast"), 1);
  EXPECT_EQ(scaling_for(silent, silent.rope(64)).at("beta_fast"), 32);
}

TEST_F(Convert, TakesFusedQueriesKeysAndValues) {
  GgufDraft draft = GgufDraft::golden("qwen2");
  for (const char* end : {"weight", "bias"}) draft.fuse_attention(end);
  const auto fused = folder.write("fused.gguf", draft.bytes());
  EXPECT_EQ(scores(to("copy.gguf", fused)), scores(fused));
  EXPECT_THAT(scores(to("back", fused)), Pointwise(FloatNear(1e-4), scores(fused)));
  EXPECT_THAT(last.notes, testing::Not(Contains(HasSubstr("attn_qkv"))));
}

TEST_F(Convert, NamesTheTensorsThatTextNeverUses) {
  GgufDraft draft = GgufDraft::golden("mqa");
  draft.tensors["mm.0.weight"] = {0, {1}, "four"};
  to("back", folder.write("a.gguf", draft.bytes()));
  EXPECT_THAT(last.notes, Contains(HasSubstr("such as mm.0.weight: text never uses")));
}

TEST_F(Convert, TakesATensorWithoutDimensions) {
  GgufDraft draft = GgufDraft::golden("v4-released");
  draft.tensors.at("output_hc_scale.weight").shape.clear();
  folder.write("scalar.gguf", draft.bytes());
  const auto model = folder.path() / "scalar.gguf";
  EXPECT_EQ(scores(to("copy.gguf", model)), scores(model));
}

TEST_F(Convert, UnpacksBlocksIntoFloatsOfTheSameValues) {
  int count = 0;
  for (const Json& config : {wide_llama(), wide_v3(), wide_v4()}) {
    const auto model = checkpoint(config);
    for (const Quantization type : {Quantization::q4_k, Quantization::mxfp4}) {
      const std::string name = std::to_string(++count);
      const auto gguf = to(name + ".gguf", model, {type});
      EXPECT_THAT(scores(to(name, gguf)), Pointwise(FloatNear(1e-4), scores(gguf))) << name;
    }
  }
}

TEST_F(Convert, CarriesADrafterWhereGgufHoldsOne) {
  const auto model = checkpoint(wide_v3(
      {{"model_type", "deepseek_v32"}, {"index_n_heads", 2}, {"num_nextn_predict_layers", 1}}));
  const auto gguf = to("a.gguf", model);
  EXPECT_THAT(last.notes, IsEmpty());
  const ConversionSource before(model);
  const ConversionSource after(to("back", gguf));
  ASSERT_EQ(after.config().drafters.size(), 1U);
  ASSERT_EQ(after.items().size(), before.items().size());
  for (std::size_t i = 0; i < after.items().size(); ++i) {
    const Weight& a = before.items()[i].weight;
    const Weight& b = after.items()[i].weight;
    for (Size at = 0; at < a.rows * a.cols; at += 7) {
      ASSERT_EQ(decode_value(a.format, a.data, at), decode_value(b.format, b.data, at)) << i;
    }
  }
}

TEST_F(Convert, GivesGlmsDrafterAnIndexerAfterALayerThatSharesOne) {
  const auto model = checkpoint(wide_v3({{"model_type", "glm_moe_dsa"},
                                         {"hidden_size", 32},
                                         {"index_n_heads", 2},
                                         {"num_nextn_predict_layers", 1},
                                         {"indexer_types", {"full", "shared"}}}));
  const ConversionSource before(model);
  ASSERT_FALSE(before.config().drafters.at(0).shares_choice);
  const auto gguf = to("a.gguf", model);
  EXPECT_TRUE(ConversionSource(gguf).config().drafters == before.config().drafters);
  EXPECT_EQ(ConversionSource(to("back", gguf)).items().size(), before.items().size());
}

TEST_F(Convert, KeepsADrafterInAFolderAndSaysWhenGgufCannot) {
  const auto model = checkpoint(wide_v4({{"num_nextn_predict_layers", 1}}));
  EXPECT_EQ(ConversionSource(to("folder", model)).config().drafters.size(), 1U);
  EXPECT_THAT(last.notes, IsEmpty());
  EXPECT_EQ(scores(to("a.gguf", model)), scores(model));
  EXPECT_THAT(last.notes, Contains(HasSubstr("such as mtp.0.")));
}

TEST_F(Convert, TakesItsOwnModelTypeOrNamesTheOptionThatGgufLacks) {
  const Json own = wide_llama(Json::parse(R"({"model_type": "kogia", "kogia_format": 1,
      "positions": "rope", "residual": "pre-norm", "head_dim": 16, "n_group": 1, "hidden_size": 32,
      "layer_types": ["gqa", "gqa"], "mlp_layer_types": ["dense", "dense"]})"));
  const auto model = checkpoint(own);
  EXPECT_THAT(scores(to("a.gguf", model)), Pointwise(FloatNear(1e-4), scores(model)));

  const Json changes = Json::parse(R"([["positions", "sinusoidal"], ["residual", "post-norm"],
      ["residual", "mhc"], ["layer_types", ["gqa", "mqa"]], ["swiglu_limit", 7],
      ["mlp_layer_types", ["dense", "moe"]]])");
  for (const Json& change : changes) {
    Json config = own;
    const std::string option = change[0];
    config[option] = change[1];
    EXPECT_THAT(error_of([&] { to("b.gguf", checkpoint(config)); }),
                HasSubstr("this model's " + option));
  }
}

TEST_F(Convert, SaysWhichOptionsOnlyKogiaReadsInGguf) {
  to("a.gguf", data_path("models/qwen2"));
  EXPECT_THAT(last.notes, Contains(HasSubstr("sliding_window")));
}

}  // namespace
}  // namespace kogia::test
