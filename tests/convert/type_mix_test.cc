#include "convert/quantize/type_mix.h"

#include <map>

#include "base/fs/files.h"
#include "io/config/config_file.h"
#include "io/gguf/gguf_file.h"
#include "kogia/divergence.h"
#include "models.h"

namespace kogia::test {
namespace {

using Types = std::map<std::string, std::string>;

// For each group, its types joined by spaces.
Types types_of(const Conversion& conversion) {
  Types types;
  for (const Conversion::Group& group : conversion.groups) {
    std::string& list = types[group.name];
    list += (list.empty() ? "" : " ") + group.type;
  }
  return types;
}

// By each tensor's name.
Types types_in(const std::filesystem::path& gguf) {
  const std::string file = read_file(gguf, 1 << 26);
  const GgufContents contents = parse_gguf(std::as_bytes(std::span(file)), "");
  Types types = {{"label", gguf_settings(contents.metadata)["general.file_type"].dump()}};
  for (const GgufTensor& tensor : contents.tensors)
    types[std::string(tensor.name)] = format_name(tensor.format);
  return types;
}

Json released_fp8(const char* scales) { return {{"quant_method", "fp8"}, {"scale_fmt", scales}}; }

TEST_F(Convert, GivesExpertsTheTypeAndTheRestMore) {
  to("a.gguf", checkpoint(wide_v4()), {Quantization::q4_k});
  EXPECT_EQ(types_of(last), (Types{{"embedding", "Q6_K"},
                                   {"head", "Q6_K"},
                                   {"attention", "Q6_K"},
                                   {"shared experts", "Q6_K"},
                                   {"routed experts", "Q4_K"},
                                   {"routers", "F32 I32"},
                                   {"mHC", "F32"},
                                   {"norms and tables", "F32"}}));
  for (const Conversion::Group& group : last.groups) {
    const double most = group.type == "Q4_K" ? 0.0713 : group.type == "Q6_K" ? 0.0176 : 0;
    EXPECT_LE(group.error, most) << group.name;
    EXPECT_GE(group.error, most / 2) << group.name;
    if (group.type == "Q4_K") {
      EXPECT_EQ(group.tensors, 6);
      EXPECT_EQ(group.bytes, 6 * 2 * 256 * 144);
    }
  }
}

TEST_F(Convert, GivesFeedForwardLayersTheTypeOnlyWithoutExperts) {
  to("a.gguf", checkpoint(wide_llama()), {Quantization::mxfp4});
  EXPECT_EQ(types_of(last)["feed-forward"], "MXFP4");
  EXPECT_EQ(types_of(last)["attention"], "Q8_0");
  to("b.gguf", checkpoint(wide_v3()), {Quantization::mxfp4});
  EXPECT_EQ(types_of(last)["feed-forward"], "Q8_0");
}

TEST_F(Convert, MakesTheMixesOfLlamaCpp) {
  const auto dense = checkpoint(wide_llama({{"num_hidden_layers", 10}}));
  Types types = types_in(to("a.gguf", dense, {Quantization::q4_k_m}));
  const std::string_view wider = "6446446466";
  for (int layer = 0; layer < 10; ++layer) {
    const auto of = [&](const char* name) {
      return types[fmt::format("blk.{}.{}.weight", layer, name)];
    };
    for (const char* name : {"attn_v", "ffn_down"})
      EXPECT_EQ(of(name), fmt::format("Q{}_K", wider[layer])) << layer;
    for (const char* name : {"attn_q", "attn_k", "attn_output", "ffn_gate", "ffn_up"})
      EXPECT_EQ(of(name), "Q4_K") << name;
  }
  EXPECT_EQ(types["token_embd.weight"], "Q4_K");
  EXPECT_EQ(types["output.weight"], "Q6_K");
  EXPECT_EQ(types["label"], "15");

  types = types_in(to("b.gguf", checkpoint(wide_v4()), {Quantization::q5_k_m}));
  for (const char* name : {"ffn_down_exps", "ffn_down_shexp"}) {
    EXPECT_EQ(types[fmt::format("blk.0.{}.weight", name)], "Q5_K");
    EXPECT_EQ(types[fmt::format("blk.1.{}.weight", name)], "Q6_K");
  }
  EXPECT_EQ(types["blk.1.ffn_up_exps.weight"], "Q5_K");
  EXPECT_EQ(types["label"], "17");

  const auto narrow = checkpoint(wide_llama({{"hidden_size", 96}, {"tie_word_embeddings", true}}));
  EXPECT_EQ(types_in(to("c.gguf", narrow, {Quantization::q4_k_m}))["blk.0.ffn_up.weight"], "Q5_0");
  types = types_in(to("d.gguf", narrow, {Quantization::q5_k_m}));
  EXPECT_EQ(types["blk.0.ffn_up.weight"], "Q5_1");
  EXPECT_EQ(types["token_embd.weight"], "Q8_0");
}

TEST_F(Convert, MixesBareNamesAndFusedAttentionAsLlamaCppDoes) {
  const ModelConfig config = read_config(data_path("models/gqa/config.json"));
  std::vector<PlannedTensor> tensors = {{"token_embd", {8, 256}, WeightGroup::embedding},
                                        {"output", {8, 256}, WeightGroup::head},
                                        {"blk.0.attn_qkv.weight", {8, 256}, WeightGroup::attention},
                                        {"blk.1.attn_qkv", {8, 256}, WeightGroup::attention}};
  std::vector<std::string> notes;
  apply_type_mix(Quantization::q4_k_m, config, tensors, notes);
  std::string types;
  for (const PlannedTensor& tensor : tensors) types += tensor.type() + ' ';
  EXPECT_EQ(types, "Q4_K Q6_K Q4_K Q6_K ");
}

TEST_F(Convert, WidensRowsThatAreNoWholeBlocks) {
  to("a.gguf", checkpoint(wide_llama({{"hidden_size", 96}})), {Quantization::q4_k});
  EXPECT_EQ(types_of(last)["feed-forward"], "Q4_K Q8_0");
  EXPECT_THAT(last.notes, testing::Contains(testing::HasSubstr("feed-forward: rows of 96")));
  to("b.gguf", data_path("models/mqa"), {Quantization::q4_k});
  EXPECT_EQ(types_of(last)["feed-forward"], "BF16");
  to("c.gguf", checkpoint(wide_v3({{"kv_lora_rank", 32}, {"qk_nope_head_dim", 16}})),
     {Quantization::q8_0});
  EXPECT_EQ(types_of(last)["attention"], "BF16 Q8_0");  // a head's part of kv_b, transposed
}

TEST_F(Convert, KeepsReleasedFormatsInTheNarrowestExactType) {
  const auto v4 = checkpoint(
      wide_v4({{"expert_dtype", "fp4"}, {"quantization_config", released_fp8("ue8m0")}}));
  to("a.gguf", v4);
  EXPECT_EQ(types_of(last)["routed experts"], "MXFP4");
  EXPECT_EQ(types_of(last)["attention"], "BF16");
  to("b.gguf", v4, {Quantization::mxfp4});
  for (const Conversion::Group& group : last.groups) {
    EXPECT_EQ(group.error > 0, group.type == "Q8_0") << group.name;
  }
  to("c.gguf", data_path("models/v32-released"));  // its scales are not powers of two
  EXPECT_EQ(types_of(last)["attention"], "F32");
}

TEST_F(Convert, NeverWidensTheBlocksThatWereNotAskedFor) {
  const auto small = to("a.gguf", checkpoint(wide_llama()), {Quantization::q4_k});
  to("b.gguf", small, {Quantization::q8_0});
  EXPECT_EQ(types_of(last)["attention"], "Q6_K");
  EXPECT_EQ(types_of(last)["feed-forward"], "Q8_0");
  EXPECT_THAT(last.notes, testing::Contains(testing::HasSubstr("Q8_0 is no smaller")));
}

TEST_F(Convert, WritesTheSameBytesFromEitherSourceOnAnyThreads) {
  const auto model = checkpoint(wide_v3());
  const std::string direct = read_file(to("a.gguf", model, {Quantization::q4_k, 1}), 1 << 24);
  const auto stepwise = to("c.gguf", to("b.gguf", model), {Quantization::q4_k, 3});
  EXPECT_TRUE(read_file(stepwise, 1 << 24) == direct);
}

TEST_F(Convert, DivergesLessWithMoreBits) {
  const auto path = checkpoint(wide_llama());
  Model original(path, {1, Precision::exact});
  const std::vector<TokenId> ids = {5, 1, 8, 30, 2, 2, 19, 11, 4, 27, 6, 13, 9, 0, 21, 17};
  double wider = 0;
  for (const auto type :
       {Quantization::q8_0, Quantization::q6_k, Quantization::q4_k, Quantization::mxfp4}) {
    Model model(to(std::to_string(static_cast<int>(type)) + ".gguf", path, {type}),
                {1, Precision::exact});
    const double kl = measure_divergence(model, original, ids).mean_kl;
    EXPECT_GT(kl, wider);
    wider = kl;
  }
  EXPECT_LT(wider, 0.05);
}

}  // namespace
}  // namespace kogia::test
