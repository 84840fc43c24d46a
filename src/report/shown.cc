#include "report/shown.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/fail.h"
#include "base/fs/files.h"

namespace kogia {
namespace {

constexpr Size usual_page_bytes = 16'000'000;
constexpr Size most_page_bytes = 200'000'000;  // a browser's strings end at about 500 MB
constexpr Size fewest_shown_tokens = 16;
constexpr Size most_shown_tokens = 512;

// About the most that the page holds for one layer and token.
Size recorded_bytes(const ModelConfig& config, const LayerConfig& layer, Size position) {
  Size bytes = 500 + 8 * config.attention.heads;
  const auto add_source = [&](Size entries, bool indexed) {
    if (indexed) {
      bytes += 16 * std::min(entries, most_index_columns(config));
      entries = std::min(entries, config.indexer.top_k);
      bytes += 7 * entries;
    }
    bytes += (4 * config.attention.heads + 7) * std::min(entries, most_attention_columns(config));
  };
  const Size tokens = position + 1;
  const bool has_blocks = layer.compress_ratio > 0;
  add_source(layer.window > 0 ? std::min(layer.window, tokens) : tokens,
             layer.indexed && !has_blocks);
  if (has_blocks) add_source(tokens / layer.compress_ratio, layer.indexed);
  if (layer.feed_forward != FeedForwardKind::dense) bytes += 8 * config.router.experts;
  return bytes + 16 * config.hyper.streams * (config.hyper.streams + 2);
}

Size recorded_bytes(const ModelConfig& config, const Shown& shown) {
  Size bytes = 400 * std::ssize(shown.positions);  // for the predictions
  for (const Size layer : shown.layers) {
    for (const Size position : shown.positions)
      bytes += recorded_bytes(config, config.layers[layer], position);
  }
  return bytes;
}

// The first of each kind, and then always the one farthest from those before.
std::vector<Size> layers_by_interest(const ModelConfig& config) {
  const auto kind = [&](Size index) {
    const LayerConfig& layer = config.layers[index];
    return std::tuple(layer.compress_ratio, layer.indexed, layer.shares_choice, layer.candidates,
                      layer.window, layer.feed_forward);
  };
  const Size count = std::ssize(config.layers);
  std::vector<Size> order;
  std::vector<Size> distances(count, count);
  const auto take = [&](Size layer) {
    order.push_back(layer);
    for (Size i = 0; i < count; ++i) distances[i] = std::min(distances[i], std::abs(i - layer));
  };
  for (Size layer = 0; layer < count; ++layer) {
    if (std::ranges::find(order, kind(layer), kind) == order.end()) take(layer);
  }
  while (std::ssize(order) < count) take(std::ranges::max_element(distances) - distances.begin());
  return order;
}

void check_shown(const std::vector<Size>& numbers, Size count, std::string_view what) {
  if (numbers.empty()) return;
  if (numbers.front() < 0 || numbers.back() >= count ||
      std::ranges::adjacent_find(numbers, std::greater_equal{}) != numbers.end()) {
    fail("the {} to show must rise, and lie between 0 and {}", what, count - 1);
  }
}

}  // namespace

Shown choose_shown(const ModelConfig& config, Size tokens, Shown wanted) {
  check_shown(wanted.layers, std::ssize(config.layers), "layers");
  check_shown(wanted.positions, tokens, "positions");
  const auto fits = [&] { return recorded_bytes(config, wanted) <= usual_page_bytes; };
  const auto show_last = [&](Size count) {
    wanted.positions.resize(std::min(count, tokens));
    std::iota(wanted.positions.begin(), wanted.positions.end(), tokens - std::min(count, tokens));
  };
  const bool chooses_tokens = wanted.positions.empty();
  if (chooses_tokens) show_last(fewest_shown_tokens);
  if (wanted.layers.empty()) {
    for (const Size layer : layers_by_interest(config)) {
      wanted.layers.push_back(layer);
      if (wanted.layers.size() == 1 || fits()) continue;
      wanted.layers.pop_back();
      break;
    }
    std::ranges::sort(wanted.layers);
  }
  for (Size count = most_shown_tokens; chooses_tokens && count >= fewest_shown_tokens; --count) {
    show_last(count);
    if (fits()) break;
  }
  if (const Size bytes = recorded_bytes(config, wanted); bytes > most_page_bytes) {
    fail("the page would take about {}, and the limit is {}: show fewer layers or positions",
         readable_bytes(bytes), readable_bytes(most_page_bytes));
  }
  return wanted;
}

Size most_attention_columns(const ModelConfig& config) {
  return std::max<Size>(256, 8192 / config.attention.heads);
}

Size most_index_columns(const ModelConfig& config) {
  return std::max<Size>(1024, 2 * config.indexer.top_k + 1);
}

std::vector<Size> column_edges(std::span<const float> strengths, Size most) {
  const Size count = std::ssize(strengths);
  std::vector<Size> order(count + 1);
  std::iota(order.begin(), order.end(), 0);
  if (count <= most) return order;
  const auto strongest_end = order.begin() + (most - 1) / 2;
  std::nth_element(order.begin(), strongest_end, order.end() - 1, [&](Size a, Size b) {
    return strengths[a] > strengths[b] || (strengths[a] == strengths[b] && a < b);
  });
  std::vector<Size> edges = {0, count};
  for (const Size entry : std::span(order.begin(), strongest_end)) {
    edges.insert(edges.end(), {entry, entry + 1});
  }
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

}  // namespace kogia
