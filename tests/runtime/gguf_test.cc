// GGUF models through the public API. parity_test.cc checks their log-probabilities.

#include <rapidcheck.h>

#include "kogia/generate.h"
#include "kogia/model.h"
#include "kogia/summary.h"
#include "support/gguf_draft.h"

namespace kogia::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GgufModel : public testing::Test {
 protected:
  std::filesystem::path write(const GgufDraft& draft) {
    return folder.write("x.gguf", draft.bytes());
  }
  static std::vector<float> score(const std::filesystem::path& path) {
    return Model(path, {.threads = 1}).score(std::vector<TokenId>{1, 2, 3, 4, 5, 6, 7, 8, 9});
  }
  std::string load_error(const GgufDraft& draft) {
    return error_of([&] { score(write(draft)); });
  }

  TemporaryFolder folder;
};

TEST_F(GgufModel, IsSummarizedLikeItsSource) {
  const ModelSummary source = summarize(data_path("models/v4-released"));
  const ModelSummary summary = summarize(data_path("gguf/v4-released"));
  EXPECT_EQ(summary.family, source.family);
  EXPECT_EQ(summary.parameters, source.parameters);
  EXPECT_EQ(summary.active_parameters, source.active_parameters);
  EXPECT_EQ(summary.formats.back().format, "MXFP4");
  EXPECT_FALSE(summary.from_config);
}

TEST_F(GgufModel, ReadsTheNamesOfEarlyForks) {
  const GgufDraft usual = GgufDraft::golden("v4-released");
  GgufDraft early = usual;
  int renamed = 0;
  for (const auto& entry : usual.tensors) {
    for (const auto& [now, then] :
         {std::pair<std::string_view, std::string_view>{"attn_compressor", "attn_compress"},
          {"indexer_compressor", "indexer.compress"},
          {"attn_kv.", "attn_kv_latent."},
          {"output_hc", "hc_head"},
          {"exp_probs_b.bias", "exp_probs_b.weight"}}) {
      const std::size_t at = entry.first.find(now);
      if (at == std::string::npos) continue;
      early.rename(entry.first, std::string(entry.first).replace(at, now.size(), then));
      ++renamed;
    }
  }
  EXPECT_EQ(renamed, 18);
  EXPECT_EQ(score(write(early)), score(data_path("gguf/v4-released")));
}

TEST_F(GgufModel, RunsWithBareNamesNoRatiosAndATowerForImages) {
  const GgufDraft usual = GgufDraft::golden("v4-released");
  GgufDraft bare = usual.with({{".attention.compress_ratios", nullptr}});
  for (const auto& entry : usual.tensors) {
    bare.rename(entry.first, entry.first.substr(0, entry.first.rfind('.')));
  }
  for (const char* name :
       {"v.blk.0.attn_q.weight", "blk.0.exp_probs_b.bias", "blk.1.exp_probs_b_vl"}) {
    bare.tensors[name] = {0, {1}, "four"};
  }
  EXPECT_EQ(score(write(bare)), score(data_path("gguf/v4-released")));
}

TEST_F(GgufModel, ReadsFusedQueriesKeysAndValues) {
  for (const char* name : {"gqa", "qwen2", "qwen3"}) {
    GgufDraft draft = GgufDraft::golden(name);
    for (const char* end : {"weight", "bias"}) {
      draft.fuse_attention(end);
      EXPECT_EQ(score(write(draft)), score(data_path("gguf") / name)) << name << end;
    }
    --draft.tensors.at("blk.1.attn_qkv.weight").shape[0];
    EXPECT_THAT(load_error(draft), HasSubstr("blk.1.attn_qkv.weight is "));
  }
}

TEST_F(GgufModel, PassesOverIndexersInLayersThatShareAChoice) {
  GgufDraft draft = GgufDraft::golden("glm52");
  draft.tensors["blk.1.indexer.proj.weight"] = draft.tensors.at("blk.0.indexer.proj.weight");
  EXPECT_EQ(score(write(draft)), score(data_path("gguf/glm52")));
}

TEST_F(GgufModel, NamesATensorThatDoesNotFit) {
  const GgufDraft whole = GgufDraft::golden("v4-released");
  GgufDraft draft = whole;
  draft.tensors.erase("blk.1.ffn_up_exps.weight");
  EXPECT_THAT(load_error(draft), HasSubstr("has no tensor blk.1.ffn_up_exps.weight"));
  draft = whole;
  draft.tensors["blk.0.attn_q_norm.weight"] = whole.tensors.at("output_norm.weight");
  EXPECT_THAT(load_error(draft), HasSubstr("blk.0.attn_q_norm.weight has no place"));
  draft = whole;
  draft.tensors["output.weight"].shape = {160, 67};
  EXPECT_THAT(load_error(draft), HasSubstr("[160, 67], but the metadata calls for [67, 160]"));
  draft = whole;
  draft.tensors["output_norm.weight"].type = *gguf_type_id(Format::i32);
  EXPECT_THAT(load_error(draft), HasSubstr("has type I32, but kogia needs floats"));
  draft = whole;
  draft.tensors["blk.0.ffn_gate_tid2eid.weight"].bytes[8] = 4;
  EXPECT_THAT(load_error(draft), HasSubstr("sends token 1 to expert 4, but there are only 4"));
  EXPECT_THAT(load_error(whole.with({{".expert_count", 5}})), HasSubstr("the metadata calls for"));

  draft = GgufDraft::golden("v41");
  draft.tensors["per_layer_token_embd.weight"].shape[0] = 339;
  EXPECT_THAT(load_error(draft), HasSubstr("[339, 32], but the metadata calls for [340, 32]"));

  draft = GgufDraft::golden("gqa");
  draft.tensors["rope_freqs.weight"].bytes.replace(0, 4, 4, '\0');
  EXPECT_THAT(load_error(draft), HasSubstr("rope_freqs.weight holds 0"));
  draft.tensors.clear();
  EXPECT_THAT(load_error(draft), HasSubstr("not a whole model"));
}

TEST_F(GgufModel, GivesItsGenerationDefaults) {
  const GgufDraft plain = GgufDraft::golden("mqa");
  const auto defaults = [&](const Json& keys) {
    return generation_defaults(write(plain.with(keys)), nullptr);
  };
  EXPECT_EQ(defaults(Json::object()).sampling.temperature, 0);
  const GenerateOptions options = defaults({{"general.sampling.temp", 0.6},
                                            {"general.sampling.top_p", 0.95},
                                            {"general.sampling.top_k", 20},
                                            {"general.sampling.min_p", 0.05},
                                            {"general.sampling.penalty_repeat", 1.1},
                                            {"tokenizer.ggml.tokens", {"a", "<|eot_id|>"}},
                                            {"tokenizer.ggml.eos_token_id", 7},
                                            {"tokenizer.ggml.eot_token_id", 9}});
  const SamplingOptions& sampling = options.sampling;
  EXPECT_EQ(std::tie(sampling.temperature, sampling.top_p, sampling.top_k, sampling.min_p,
                     sampling.repetition_penalty),
            std::tuple(0.6, 0.95, 20, 0.05, 1.1));
  EXPECT_THAT(options.eos_ids, ElementsAre(1, 7, 9));
  EXPECT_THAT(options.notices, testing::IsEmpty());
  EXPECT_EQ(sampling.repetition_window, std::nullopt);
  EXPECT_EQ(defaults({{"general.sampling.penalty_last_n", 64}}).sampling.repetition_window, 64);
  for (const char* key :
       {"general.sampling.mirostat", "general.sampling.top_p", "general.sampling.sequence"}) {
    EXPECT_THAT(defaults({{key, 2}, {"general.sampling.mirostat_tau", 5}}).notices,
                ElementsAre(HasSubstr(key)));
  }
}

TEST_F(GgufModel, ADamagedHeaderGivesAnErrorOrAModelThatRuns) {
  for (const char* name : {"gqa", "v3", "v4-released"}) {
    const std::string whole = GgufDraft::golden(name).bytes();
    const auto bytes = std::as_bytes(std::span(whole));
    const Size header = parse_gguf(bytes, name).tensors[0].bytes.data() - bytes.data();
    int refused = 0;
    // Anything but an Error, such as another exception or a crash, fails the check.
    EXPECT_TRUE(rc::check([&] {
      std::string file = whole;
      const auto below = [](Size end) {
        return *rc::gen::resize(100, rc::gen::inRange<Size>(0, end));
      };
      for (Size changes = 1 + below(3); changes > 0; --changes) {
        char& byte = file[below(header)];
        byte = static_cast<char>(below(2) == 0 ? byte ^ 1 << below(8) : below(256));
      }
      const std::string error = error_of([&] { score(folder.write("x.gguf", file)); });
      refused += error.find("x.gguf") != std::string::npos ? 1 : 0;
    }));
    EXPECT_GT(refused, 50) << name;
  }
}

}  // namespace
}  // namespace kogia::test
