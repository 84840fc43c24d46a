#include "report/recorder.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "report/shown.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

Json rounded_values(std::span<const float> values, double scale = 1) {
  Json list = Json::array();
  for (const float value : values) list.push_back(to_five_places(scale * value));
  return list;
}

Json rounded_row(FloatView matrix, Size row) {
  return rounded_values(std::span(matrix.row(row), matrix.cols));
}

// Each column's weight in 100,000ths. Running totals are what is rounded, so that many small
// weights still add up.
std::vector<Size> pooled_weights(const float* weights, const std::vector<Size>& edges) {
  std::vector<Size> columns;
  double total = 0;
  for (std::size_t i = 0; i + 1 < edges.size(); ++i) {
    const Size before = std::llround(total * 1e5);
    total = std::accumulate(weights + edges[i], weights + edges[i + 1], total);
    columns.push_back(std::llround(total * 1e5) - before);
  }
  return columns;
}

// Each column's best score, with the papers' factors, which change no choice and so no op applies.
Json index_as_json(const ModelConfig& config, std::span<const float> scores) {
  const std::vector<Size> edges = column_edges(scores, most_index_columns(config));
  std::vector<float> best;
  for (std::size_t i = 0; i + 1 < edges.size(); ++i) {
    best.push_back(*std::max_element(scores.begin() + edges[i], scores.begin() + edges[i + 1]));
  }
  const double scale = 1 / std::sqrt(config.indexer.heads * config.indexer.head_width);
  return {{"edges", edges}, {"scores", rounded_values(best, scale)}};
}

}  // namespace

Recorder::Recorder(const Engine& engine, const Shown& shown, Predictions& predictions)
    : engine_(engine), shown_(shown), predictions_(predictions), layers_(shown.layers.size()) {
  for (Layer& layer : layers_) layer.cells.resize(shown.positions.size());
}

void Recorder::turn_to_layer(const StepPlan& plan, Size layer) {
  watched_.clear();
  const auto found = std::ranges::find(shown_.layers, layer);
  if (found == shown_.layers.end()) return;
  layer_ = &layers_[found - shown_.layers.begin()];
  start_ = plan.tokens().front().index;
  for (Size token = 0; token < std::ssize(plan.tokens()); ++token) {
    if (std::ranges::binary_search(shown_.positions, start_ + token)) watched_.push_back(token);
  }
}

Recorder::Cell& Recorder::cell(Size token) {
  const std::vector<Size>& positions = shown_.positions;
  return layer_->cells[std::ranges::lower_bound(positions, start_ + token) - positions.begin()];
}

Json Recorder::source_as_json(const Attended& source, Size position) const {
  const FloatView weights = source.weights;
  if (!all_finite(weights.data, weights.rows * weights.cols)) {
    refuse_non_finite(engine_, "attention weights", position);
  }
  std::vector<float> strongest(weights.cols);  // in any head
  for (Size head = 0; head < weights.rows; ++head) {
    for (Size i = 0; i < weights.cols; ++i)
      strongest[i] = std::max(strongest[i], weights.row(head)[i]);
  }
  const std::vector<Size> edges = column_edges(strongest, most_attention_columns(engine_.config()));
  Json result = {{"stride", source.stride}, {"first", source.range.begin}, {"edges", edges}};
  for (Size head = 0; head < weights.rows; ++head) {
    result["weights"].push_back(pooled_weights(weights.row(head), edges));
  }
  if (!source.chosen.empty())
    result["chosen"] = std::vector<Size>(source.chosen.begin(), source.chosen.end());
  if (!source.index_scores.empty())
    result["index"] = index_as_json(engine_.config(), source.index_scores);
  return result;
}

void Recorder::attended(Size token, std::span<const Attended> sources,
                        std::span<const float> sinks) {
  Json result = {{"sinks", rounded_values(sinks)}};
  for (const Attended& source : sources) {
    result["sources"].push_back(source_as_json(source, start_ + token));
  }
  cell(token).attention = {result.dump()};
}

void Recorder::routed(FloatView scores, FloatView bias, IndexView experts, FloatView weights) {
  if (!watched_.empty() && !bias.empty()) layer_->bias = {rounded_row(bias, 0).dump()};
  for (const Size token : watched_) {
    const Json routes = {{"scores", rounded_row(scores, token)},
                         {"experts", std::vector<Size>(experts.row(token), experts.row(token + 1))},
                         {"weights", rounded_row(weights, token)}};
    cell(token).routes = {routes.dump()};
  }
}

void Recorder::mixed(FloatView pre, FloatView post, FloatView matrix) {
  for (const Size token : watched_) {
    const Json mix = {{"pre", rounded_row(pre, token)},
                      {"post", rounded_row(post, token)},
                      {"matrix", rounded_row(matrix, token)}};
    cell(token).mixings.push_back({mix.dump()});
  }
}

void Recorder::left_layer(const StepScope& step, const Carry& carry) {
  if (!watched_.empty()) predictions_.take_early(step, carry, watched_, layer_ - layers_.data());
}

std::vector<JsonObject> Recorder::json() const {
  std::vector<JsonObject> layers;
  for (const Layer& layer : layers_) {
    std::vector<RawJson> lines;
    for (const Cell& cell : layer.cells) {
      JsonObject object;
      object.add("attention", cell.attention).add("routes", cell.routes);
      lines.push_back({'\n' + to_json(object.add("mixings", cell.mixings))});
    }
    layers.emplace_back().add("bias", layer.bias).add("cells", lines);
  }
  return layers;
}

}  // namespace kogia
