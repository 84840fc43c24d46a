// The values in an inspection page. tests/pages has what a browser makes of them.

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/fs/files.h"
#include "kogia/inspect.h"
#include "report/page.h"
#include "report/recorder.h"
#include "report/shown.h"
#include "runtime/cases.h"
#include "runtime/module_copy.h"

namespace kogia::test {
namespace {

using Sizes = std::vector<Size>;
using Doubles = std::vector<double>;

constexpr double inspection_tolerance = 1e-4;
const ModelOptions exact_options{.threads = 1, .precision = Precision::exact};

Json data_in(const std::string& html) {
  const std::size_t start = html.find('>', html.find("<script id='data'")) + 1;
  return Json::parse(html.substr(start, html.find("</script>", start) - start));
}

Json inspected(const std::filesystem::path& model, const std::vector<TokenId>& ids,
               const Shown& shown, const ModelOptions& options = exact_options) {
  const TemporaryFolder folder;
  write_inspection_page(model, ids, {options, "model", shown}, folder.path() / "page.html");
  return data_in(read_file(folder.path() / "page.html", 1 << 30));
}

void expect_values(const Json& values, const Json& reference, double unit = 1) {
  Doubles scaled = values;
  for (double& value : scaled) value *= unit;
  EXPECT_THAT(scaled, testing::Pointwise(testing::DoubleNear(inspection_tolerance),
                                         reference.get<Doubles>()));
}

void expect_whole_softmaxes(const Json& attention) {
  for (std::size_t head = 0; head < attention["sources"][0]["weights"].size(); ++head) {
    double total = attention["sinks"].empty() ? 0 : attention["sinks"][head].get<double>();
    for (const Json& source : attention["sources"]) {
      for (const double weight : source["weights"][head].get<Doubles>()) total += weight * 1e-5;
    }
    EXPECT_NEAR(total, 1, 3e-5) << "head " << head;
  }
}

void expect_cell(const Json& cell, const Json& reference) {
  const Json& sources = cell["attention"]["sources"];
  ASSERT_EQ(sources.size(), reference["sources"].size());
  for (std::size_t s = 0; s < sources.size(); ++s) {
    Sizes rows(sources[s]["edges"].back().get<Size>());
    std::iota(rows.begin(), rows.end(), sources[s]["first"].get<Size>());
    EXPECT_EQ(sources[s].value("chosen", rows), reference["sources"][s]["rows"].get<Sizes>());
    for (std::size_t head = 0; const Json& weights : reference["sources"][s]["weights"]) {
      expect_values(sources[s]["weights"].at(head++), weights, 1e-5);
    }
  }
  expect_whole_softmaxes(cell["attention"]);
  expect_values(sources.back().value("/index/scores"_json_pointer, Json::array()),
                reference.value("index", Json::array()));
  ASSERT_EQ(cell["routes"].is_object(), reference.contains("experts"));
  if (reference.contains("experts")) {
    EXPECT_EQ(cell["routes"]["experts"], reference["experts"]);
    expect_values(cell["routes"]["weights"], reference["expert_weights"]);
  }
  ASSERT_EQ(cell["mixings"].size(), reference["mixings"].size());
  for (std::size_t i = 0; i < cell["mixings"].size(); ++i) {
    for (const char* part : {"pre", "post", "matrix"}) {
      expect_values(cell["mixings"][i][part], reference["mixings"][i][part]);
    }
  }
}

void expect_lens(const Json& likeliest, const Json& reference) {
  for (std::size_t i = 0; i < reference.at("ids").size(); ++i) {
    EXPECT_EQ(likeliest.at(i)[0], reference["ids"][i]);
    EXPECT_NEAR(likeliest[i][1].get<double>(), reference["logprobs"][i].get<double>(),
                inspection_tolerance);
  }
}

// tools/make_inspection_goldens.py made the references.
TEST(Inspection, HoldsWhatTransformersWorksOut) {
  for (const std::filesystem::path file : golden_cases("inspection")) {
    const Json golden = read_json(data_path("inspection") / file);
    const Json data =
        inspected(data_path("models") / file.stem(), golden["ids"], {{}, golden["positions"]});
    ASSERT_EQ(data["recorded"].size(), golden["cells"].size());
    for (std::size_t layer = 0; layer < golden["cells"].size(); ++layer) {
      for (std::size_t i = 0; i < golden["positions"].size(); ++i) {
        SCOPED_TRACE(testing::Message() << file << ", layer " << layer << ", cell " << i);
        expect_cell(data["recorded"][layer]["cells"].at(i), golden["cells"][layer][i]);
        expect_lens(data["lens"].at(layer).at(i)["likeliest"], golden["cells"][layer][i]["lens"]);
      }
    }
  }
}

TEST(Inspection, ChangesNoResultAndDependsOnNoChunk) {
  const Shown shown{{1}, {0, 6, 7, 60, 99}};
  for (const char* name : {"gqa", "v32-released", "v4-released"}) {
    SCOPED_TRACE(name);
    const auto path = data_path("models") / name;
    std::vector<TokenId> ids = read_json(path / "golden.json")["ids"];
    ids.resize(100);
    const Json data = inspected(path, ids, shown, {.threads = 1});
    EXPECT_TRUE(inspected(path, ids, shown, {.threads = 2, .chunk = 7}) == data);
    Model model(path);
    const std::vector<float> logprobs = model.score(ids);
    Sequence sequence(model);
    for (std::size_t i = 0; const Size position : shown.positions) {
      expect_whole_softmaxes(data["recorded"][0]["cells"][i]["attention"]);
      const Json& next = data["next"][i++];
      const auto logits =
          sequence.append(std::span(ids).first(position + 1).subspan(sequence.length()));
      EXPECT_EQ(next["likeliest"][0][0], std::ranges::max_element(logits) - logits.begin());
      EXPECT_EQ(
          next.value("actual", Json()),
          position == 99 ? Json() : Json({ids[position + 1], to_five_places(logprobs[position])}));
    }
  }
}

// V4.1 reads its streams with shares from the sublayer before, and its last layers skip tokens.
TEST(Inspection, TheLastLayersLensIsTheModelsPrediction) {
  const auto path = data_path("models/v41");
  std::vector<TokenId> ids = read_json(path / "golden.json")["ids"];
  ids.resize(110);  // more than the head takes at once
  const Json data = inspected(path, ids, {});
  EXPECT_TRUE(data["lens"].back() == data["next"]);
  EXPECT_TRUE(data["lens"].front() != data["next"]);
  const std::vector<float> logprobs = Model(path, exact_options).score(ids);
  for (std::size_t i = 0; i < logprobs.size(); ++i)
    EXPECT_EQ(data["next"].at(i)["actual"][1], to_five_places(logprobs[i])) << i;
}

TEST(Inspection, ShowsTheDraftsThatPyTorchMakes) {
  for (const std::string& name : golden_cases("drafters")) {
    SCOPED_TRACE(name);
    TemporaryFolder folder;
    const auto path = copy_with_module(name, folder);
    const Json golden = read_json(data_path("drafters") / name / "golden.json");
    ModelOptions options = exact_options;
    options.chunk = 50;
    const Json drafts =
        inspected(path, golden["ids"], {{0}, golden["slots"]}, options)["after_next"];
    ASSERT_EQ(drafts.size(), golden["slots"].size());
    for (std::size_t i = 0; i < drafts.size(); ++i) {
      const Doubles logits = golden["logits"][i];
      double total = 0;
      for (const double logit : logits) total += std::exp(logit);
      EXPECT_EQ(drafts[i]["likeliest"][0][0], std::ranges::max_element(logits) - logits.begin());
      for (const Json& guess : drafts[i]["likeliest"]) {
        EXPECT_NEAR(guess[1].get<double>(), logits[guess[0].get<Size>()] - std::log(total), 1e-3);
      }
    }
  }
}

TEST(Inspection, SharedColumnsLoseNoWeight) {
  const auto path = data_path("models/llama-long");
  const Json data = inspected(path, read_json(path / "golden.json")["ids"], {{0}, {2200}});
  const Json& attention = data["recorded"][0]["cells"][0]["attention"];
  EXPECT_EQ(attention["sources"][0]["edges"].back(), 2201);
  EXPECT_LE(attention["sources"][0]["weights"][0].size(), 2048);
  expect_whole_softmaxes(attention);
}

TEST(Inspection, TheStrongestEntriesHaveColumnsOfTheirOwn) {
  const std::vector<float> strengths = {1, 1, 9, 1, 1, 1, 5, 5, 1};
  EXPECT_EQ(column_edges(strengths, 9), Sizes({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_EQ(column_edges(strengths, 7), Sizes({0, 2, 3, 6, 7, 8, 9}));
  EXPECT_EQ(column_edges(strengths, 5), Sizes({0, 2, 3, 6, 7, 9}));  // a tie goes to the lower
  EXPECT_EQ(column_edges({}, 5), Sizes({0}));
}

// V4-Flash's heads and layers: two with only a window, and then CSA and HCA in turn.
TEST(Inspection, ALargeModelShowsEachKindOfLayerAndTheLastTokens) {
  ModelConfig config;
  config.attention.heads = 64;
  config.indexer.top_k = 512;
  config.router.experts = 256;
  config.hyper.streams = 4;
  for (Size i = 0; i < 43; ++i) {
    LayerConfig& layer = config.layers.emplace_back();
    layer.feed_forward = i < 3 ? FeedForwardKind::hashed_experts : FeedForwardKind::experts;
    layer.window = 128;
    layer.indexed = i >= 2 && i % 2 == 0;
    if (i >= 2) layer.compress_ratio = layer.indexed ? 4 : 128;
  }
  const Shown sentence = choose_shown(config, 30, {});
  EXPECT_EQ(sentence.layers.size(), 43);
  EXPECT_EQ(sentence.positions.size(), 30);

  const Shown book = choose_shown(config, 100'000, {});
  EXPECT_THAT(book.layers, testing::IsSupersetOf({0, 2, 3, 4, 42}));
  EXPECT_LT(book.layers.size(), 12);
  EXPECT_GE(book.positions.size(), 16);
  EXPECT_EQ(book.positions.back(), 99'999);
  EXPECT_GT(choose_shown(config, 100'000, {{4}, {}}).positions.size(), 100);
  EXPECT_EQ(choose_shown(config, 100'000, {{}, {50'000}}).layers.size(), 43);

  Sizes all(100'000);
  std::iota(all.begin(), all.end(), 0);
  const auto refusal = [&](const Shown& shown) {
    return error_of([&] { choose_shown(config, 100'000, shown); });
  };
  EXPECT_THAT(refusal({{}, all}), testing::HasSubstr("show fewer layers or positions"));
  EXPECT_THAT(refusal({{43}, {}}), testing::HasSubstr("layers to show must rise"));
  EXPECT_THAT(refusal({{}, {5, 5}}), testing::HasSubstr("positions to show must rise"));
}

TEST(Inspection, DataCannotEndItsElement) {
  const Json hostile = "</script><!--<script>";
  Page page("");
  page.application({"", "", "// nothing"}, hostile.dump());
  EXPECT_EQ(data_in(page.html()), hostile);
  EXPECT_THAT(page.html(), testing::Not(testing::HasSubstr("<!--")));
}

}  // namespace
}  // namespace kogia::test
