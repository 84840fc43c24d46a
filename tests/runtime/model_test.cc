// The public API, and what it does with bad input.

#include "kogia/model.h"

#include <cmath>
#include <fstream>
#include <numeric>

#include "base/fs/files.h"
#include "cases.h"
#include "io/safetensors/safetensors.h"
#include "kogia/benchmark.h"
#include "kogia/summary.h"
#include "runtime/engine.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;
using Ids = std::vector<TokenId>;

Ids counting(Size count) {
  Ids ids(count);
  for (Size i = 0; i < count; ++i) ids[i] = static_cast<TokenId>(i * 7 % 50);
  return ids;
}

std::vector<float> copy_of(std::span<const float> values) { return {values.begin(), values.end()}; }

TEST(Model, RefusesBadIds) {
  Model model(data_path("models/gqa"));
  const auto last = static_cast<TokenId>(model.vocabulary() - 1);
  const auto error = [&](const Ids& ids) { return error_of([&] { model.score(ids); }); };
  EXPECT_EQ(error({0, last}), "no error");
  EXPECT_THAT(error({}), HasSubstr("empty"));
  EXPECT_THAT(error({1}), HasSubstr("at least two"));
  EXPECT_THAT(error({0, last + 1}), HasSubstr("at position 1 is out of range"));
  EXPECT_THAT(error({-1, 0}), HasSubstr("token id -1"));
  EXPECT_THAT(error(Ids(model.context() + 1)), HasSubstr("more than the model's context"));
}

TEST(Model, RefusesBadOptions) {
  const auto error = [](const ModelOptions& options) {
    return error_of([&] { const Model model(data_path("models/gqa"), options); });
  };
  EXPECT_THAT(error({.threads = -1}), HasSubstr("threads is -1"));
  EXPECT_THAT(error({.chunk = -1}), HasSubstr("chunk is -1"));
  EXPECT_THAT(error({.device = "tpu"}), HasSubstr("no device 'tpu'"));
  EXPECT_THAT(error_of([] { const Model model(data_path("models/gqa/config.json")); }),
              HasSubstr("not a folder"));
}

TEST(Model, ASequencePredictsWhatScoreReports) {
  Model model(data_path("models/v4"));
  const Ids ids = counting(30);
  Sequence sequence(model);
  const auto logits = sequence.append(std::span(ids).first(29));
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  EXPECT_NEAR(logits[ids[29]] - std::log(total), model.score(ids).back(), 1e-5);
}

TEST(Model, AnInterruptedSequenceGoesOnAsIfNothingHappened) {
  const Model model(data_path("models/v4"), {.chunk = 40});
  const Ids ids = counting(150);
  Sequence sequence(model);
  const auto interrupt = [](const Progress& progress) {
    if (progress.done > 90) throw Error("stop");
  };
  EXPECT_EQ(error_of([&] { sequence.append(ids, interrupt); }), "stop");
  ASSERT_EQ(sequence.length(), 80);
  EXPECT_EQ(copy_of(sequence.append(std::span(ids).subspan(80))),
            copy_of(Sequence(model).append(ids)));
}

TEST(Model, GivesTheLogitsOfASequenceForItsLastTokens) {
  for (const char* name : {"models/gqa", "models/v4", "models/v41"}) {
    Model model(data_path(name), {.chunk = 64});
    Ids ids(170);
    for (Size i = 0; i < std::ssize(ids); ++i) ids[i] = static_cast<TokenId>(i * i % 61);
    Sequence sequence(model);
    std::vector<float> expected;
    for (const TokenId& id : ids) {
      const std::span<const float> row = sequence.append({&id, 1});
      expected.insert(expected.end(), row.begin(), row.end());
    }
    EXPECT_EQ(model.logits(ids), expected) << name;
    for (const Size last : {1, 30, 500}) {
      const Size values = std::min<Size>(last * model.vocabulary(), std::ssize(expected));
      EXPECT_EQ(model.logits(ids, last), std::vector(expected.end() - values, expected.end()))
          << name << " " << last;
    }
    EXPECT_THAT(error_of([&] { model.logits(ids, 0); }), HasSubstr("at least one token"));
  }
}

TEST(Model, EmbedsAtEachLayer) {
  Model model(data_path("models/v4"));
  const Ids ids = {5, 9, 5};
  const auto table = model.embed(ids, 0);
  EXPECT_EQ(table[0], table[2]);
  EXPECT_NE(table[0], table[1]);
  for (Size layer = 1; layer <= model.layers(); ++layer) {
    const auto vectors = model.embed(ids, layer);
    EXPECT_EQ(vectors[0].size(), table[0].size());
    EXPECT_NE(vectors[0], vectors[2]);
  }
  EXPECT_THAT(error_of([&] { model.embed(ids, model.layers() + 1); }), HasSubstr("no layer"));
}

// Fills each tensor in turn with ones in every bit, which is NaN in every float format.
TEST(Model, ANotANumberInAnyWeightIsAnError) {
  for (const char* name : {"models/mha", "models/v32", "models/v4"}) {
    const std::string clean = read_file(data_path(name) / "model.safetensors", 1 << 24);
    const auto bytes = std::as_bytes(std::span(clean));
    for (const StoredTensor& tensor : parse_safetensors(bytes, name)) {
      // A routed expert may not be chosen.
      if (tensor.dtype[0] == 'I' || tensor.name.find(".experts.") != std::string::npos) {
        continue;
      }
      TemporaryFolder folder;
      std::filesystem::copy(data_path(name) / "config.json", folder.path());
      std::string damaged = clean;
      std::fill_n(damaged.begin() + (tensor.bytes.data() - bytes.data()), tensor.bytes.size(),
                  '\xFF');
      folder.write("model.safetensors", damaged);
      const Model model(folder.path(), {.threads = 1});
      EXPECT_THAT(error_of([&] { Sequence(model).append(counting(120)); }), HasSubstr("not finite"))
          << name << ' ' << tensor.name;
    }
  }
}

TEST(Model, ANotANumberAmongFp8CodesIsAnError) {
  TemporaryFolder folder;
  std::filesystem::copy(data_path("models/v32-released"), folder.path());
  const std::string shard = "model-00001-of-00002.safetensors";
  std::string text = read_file(folder.path() / shard, 1 << 24);
  const auto bytes = std::as_bytes(std::span(text));
  const auto tensors = parse_safetensors(bytes, shard);
  const StoredTensor& tensor = *std::ranges::find(tensors, "F8_E4M3", &StoredTensor::dtype);
  text[tensor.bytes.data() - bytes.data() + 5] = '\xFF';
  folder.write(shard, text);
  EXPECT_THAT(error_of([&] { const Model model(folder.path()); }),
              HasSubstr(tensor.name + " is not finite"));
}

TEST(Summary, CountsTheSameFromTheConfigAsFromTheFiles) {
  for (const std::string& name : golden_cases()) {
    const ModelSummary files = summarize(data_path("models") / name);
    const ModelSummary config = summarize(data_path("models") / name / "config.json");
    EXPECT_FALSE(files.from_config);
    EXPECT_TRUE(config.from_config);
    EXPECT_EQ(files.parameters, config.parameters) << name;
    EXPECT_EQ(files.active_parameters, config.active_parameters) << name;
  }
}

TEST(Benchmark, RefusesADepthBeyondTheContext) {
  EXPECT_THAT(
      error_of([] { benchmark(data_path("models/v4/config.json"), {}, {.depth = 1 << 30}); }),
      HasSubstr("beyond the model's context"));
}

}  // namespace
}  // namespace kogia::test
