// Runs a model under a Recorder, and joins what that kept with the page's files in inspection/.

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/fs/output.h"
#include "base/json_writer.h"
#include "kogia/summary.h"
#include "report/page.h"
#include "report/predictions.h"
#include "report/recorder.h"
#include "report/shown.h"
#include "runtime/loading/identity.h"
#include "runtime/loading/model_shapes.h"
#include "runtime/prefill.h"

namespace kogia {
namespace {

constexpr Page::Application inspection_files = {
#include "inspection_files.inc"
};

Json model_as_json(const ModelConfig& config, const ModelSummary& summary) {
  Json layers = Json::array();
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const LayerConfig& layer = config.layers[i];
    layers.push_back({{"attention", summary.layers[i].attention},
                      {"feed_forward", summary.layers[i].feed_forward},
                      {"window", layer.window},
                      {"indexed", layer.indexed && !layer.shares_choice},
                      {"hashed", layer.feed_forward == FeedForwardKind::hashed_experts}});
  }
  return {{"family", summary.family},
          {"layers", layers},
          {"top_k", config.indexer.top_k},
          {"grouped_experts", config.router.chosen_groups < config.router.groups},
          {"shared_expert", config.feed_forward.shared_width > 0},
          {"dspark", config.dspark.block > 0},
          {"constrained", config.hyper.constrained},
          {"single_pass", config.hyper.single_pass}};
}

// Adds the ids that they name to `named`.
Json predictions_as_json(const std::vector<Prediction>& predictions, std::set<TokenId>& named) {
  const auto pair = [&](const TokenLogprob& guess) {
    named.insert(guess.id);
    return Json::array({guess.id, to_five_places(guess.logprob)});
  };
  Json list = Json::array();
  for (const auto& [likeliest, actual] : predictions) {
    Json& item = list.emplace_back();
    for (const TokenLogprob& guess : likeliest) item["likeliest"].push_back(pair(guess));
    if (actual) item["actual"] = pair(*actual);
  }
  return list;
}

// As numbers, since a token's bytes need not be whole characters.
Json pieces_as_json(const Tokenizer& tokenizer, const std::set<TokenId>& ids) {
  Json pieces = Json::object();
  for (const TokenId id : ids) {
    Json& bytes = pieces[std::to_string(id)] = Json::array();
    for (const char byte : tokenizer.bytes(id)) bytes.push_back(static_cast<unsigned char>(byte));
  }
  return pieces;
}

}  // namespace

Shown write_inspection_page(const std::filesystem::path& path, std::span<const std::int32_t> ids,
                            const InspectOptions& options, const std::filesystem::path& out,
                            const ProgressCallback& progress) {
  if (options.engine.device != "cpu" && options.engine.device != "auto") {
    fail("the page cannot be made on the device '{}': use 'cpu'", options.engine.device);
  }
  const ModelSummary summary = summarize(path);
  if (summary.from_config) fail("{} has no weights to run", path.string());
  Shown shown = choose_shown(ModelShapes(path, options.engine.precision).model().config(),
                             std::ssize(ids), options.shown);
  const NamedOutput output(out, html_file);

  ModelOptions alone = options.engine;
  alone.cluster = nullptr;
  alone.device = "cpu";
  alone.gpu_memory = 0;
  Engine engine(path, alone, default_kernels(), progress);
  engine.check_ids(ids, 0);
  Predictions predictions(engine, ids, shown);
  Recorder recorder(engine, shown, predictions);
  History history(engine);
  prefill_observed(history, ids.first(shown.positions.back() + 1), recorder, progress,
                   [&](Step& step, Size first) { predictions.take(step, first); });

  std::set<TokenId> named(ids.begin(), ids.end());
  std::vector<RawJson> lens;
  lens.reserve(predictions.lens.size());
  for (const std::vector<Prediction>& layer : predictions.lens)
    lens.push_back({predictions_as_json(layer, named).dump()});
  JsonObject data;
  data.add("after_next", predictions_as_json(predictions.after_next, named))
      .add("ids", std::vector(ids.begin(), ids.end()))
      .add("layers", shown.layers)
      .add("lens", lens)
      .add("model", model_as_json(engine.config(), summary))
      .add("next", predictions_as_json(predictions.next, named));
  data.add("pieces", options.tokenizer ? pieces_as_json(*options.tokenizer, named) : Json::object())
      .add("positions", shown.positions)
      .add("precision", precision_name(options.engine.precision))
      .add("recorded", recorder.json());

  Page page("Inside " + options.name);
  page.application(inspection_files, to_json(data));
  output.write(page.html());
  return shown;
}

}  // namespace kogia
