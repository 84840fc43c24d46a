#include "train/recipe/parameters.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/resources.h"
#include "io/safetensors/safetensors_writer.h"
#include "tensor/numbers.h"
#include "train/recipe/initial_values.h"

namespace kogia {
namespace {

using enum Role;

// Most of a large model's values: its two ends, its feed-forward layers and its queries.
Size least_values(const ModelConfig& config, Interval held) {
  const Size experts = std::min(config.router.experts, held.end) - held.begin;
  const FeedForwardConfig& feed_forward = config.feed_forward;
  const AttentionConfig& attention = config.attention;
  Size values = (config.tied_head ? 1 : 2) * config.vocabulary * config.width;
  for (Size index = 0; index < std::ssize(config.layers) + std::ssize(config.drafters); ++index) {
    const LayerConfig& layer = config.layer(index);
    const Size hidden = layer.feed_forward == FeedForwardKind::dense
                            ? feed_forward.dense_width
                            : experts * feed_forward.expert_width + feed_forward.shared_width;
    const bool low_rank = layer.attention != AttentionKind::grouped && attention.query_rank > 0;
    values += 3 * hidden * config.width + attention.heads * attention.head_width *
                                              (low_rank ? attention.query_rank : config.width);
  }
  return values;
}

// These are small, and choices or the residual streams hang on their last bits.
bool stays_f32(const Parameter& parameter) {
  const Role role = parameter.id.role;
  return parameter.vector || role == router || is_mixer(role) || role == compressor_position ||
         role == indexer_compressor_position;
}

void write_bf16(SafetensorsWriter& writer, View<const float> values) {
  std::vector<std::uint16_t> row(values.cols);
  for (Size i = 0; i < values.rows; ++i) {
    std::transform(values.row(i), values.row(i) + values.cols, row.begin(), encode_bf16);
    writer.write(std::as_bytes(std::span(row)));
  }
}

}  // namespace

Parameters::Parameters(ModelConfig config, std::uint64_t seed, RankShare share)
    : config_(std::move(config)),
      seed_(seed),
      experts_(share.experts),
      room_(available_memory() / share.processes) {}

Parameters::Parameters(ModelConfig config, std::uint64_t seed, Checkpoint* start, RankShare share)
    : Parameters(std::move(config), seed, share) {
  start_ = start;
  check_fits(least_values(config_, experts_));
}

void Parameters::check_fits(Size values) const {
  constexpr Size bytes_each = 16;  // the weight, its gradient, and AdamW's two moments
  if (values <= room_ / bytes_each) return;
  fail(
      "this model has at least {} parameters, which with their gradients and the optimizer's state "
      "take {}, but only {} of memory is free; choose a smaller model.width, model.layers, "
      "model.vocabulary or feed_forward size, or fine-tune it with --lora",
      values, readable_bytes(values * bytes_each), readable_bytes(room_));
}

Weight Parameters::find(const WeightId& id, Size rows, Size cols) {
  const std::string name = tensor_name(released_layout(config_), id, std::ssize(config_.layers));
  if (const auto found = made_.find(name); found != made_.end()) return found->second;
  const bool is_table = id.role == router_table;
  const Weight weight =
      is_table ? make_table(id, name, rows, cols) : add_parameter(id, name, rows, cols);
  if (!is_table && holds(id)) write_first_values(list_.back(), list_.back().value.data);
  made_.emplace(name, weight);
  return weight;
}

bool Parameters::holds(const WeightId& id) const {
  return id.expert < 0 || (id.expert >= experts_.begin && id.expert < experts_.end);
}

bool Parameters::starts_fresh(const WeightId& id) const {
  if (start_ == nullptr) return true;
  return (is_of_indexer(id.role) || id.layer >= std::ssize(config_.layers)) && !start_->holds(id);
}

Weight Parameters::make_table(const WeightId& id, const std::string& name, Size rows, Size cols) {
  const auto table = memory_.matrix<std::int64_t>(rows, cols);
  if (starts_fresh(id)) {
    initialise_table(table, id, config_.router.experts, seed_);
  } else {
    const Weight stored = start_->find(id, rows, cols);
    for (Size i = 0; i < rows * cols; ++i) table.data[i] = stored.integer(i / cols, i % cols);
  }
  tables_.push_back({name, table});
  return {Format::i64, rows, cols, tables_.back().bytes().data()};
}

void Parameters::write_first_values(const Parameter& parameter, float* out) const {
  const FloatView value{out, parameter.value.rows, parameter.value.cols, parameter.value.cols};
  if (starts_fresh(parameter.id)) return initialise(value, parameter.id, config_, seed_);
  const Weight stored = start_->find(parameter.id, parameter.vector ? 0 : value.rows, value.cols);
  for (Size row = 0; row < value.rows; ++row) stored.decode(row, 0, value.cols, value.row(row));
}

Weight Parameters::add_parameter(const WeightId& id, const std::string& name, Size rows,
                                 Size cols) {
  FloatView value{nullptr, std::max<Size>(rows, 1), cols, cols};
  if (holds(id)) {
    check_fits(values_ += value.rows * cols);
    value.data = memory_.zeros(value.rows, cols).data;
    if (id.role != router_bias) value.grad = memory_.zeros(value.rows, cols).data;
  }
  list_.push_back({id, name, value, rows == 0});
  return {.rows = value.rows,
          .cols = cols,
          .data = reinterpret_cast<const std::byte*>(value.data),
          .grad = value.grad};
}

void Parameters::write_model(const std::filesystem::path& folder, Format format,
                             const std::function<const float*(Size)>& fetch) const {
  if (format != Format::f32 && format != Format::bf16) {
    fail("a trained model is written as F32 or BF16, not {}", format_name(format));
  }
  const auto is_wide = [&](const Parameter& parameter) {
    return format == Format::f32 || stays_f32(parameter);
  };
  // The widest types come first, so that every tensor is aligned.
  std::vector<Size> order(list_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](Size i) { return is_wide(list_[i]); });
  std::vector<TensorInfo> tensors;
  tensors.reserve(tables_.size() + order.size());
  for (const Table& table : tables_)
    tensors.push_back({table.name, "I64", {table.experts.rows, table.experts.cols}});
  for (const Size i : order) {
    const Parameter& parameter = list_[i];
    std::vector<Size> shape{parameter.value.cols};
    if (!parameter.vector) shape.insert(shape.begin(), parameter.value.rows);
    tensors.push_back({parameter.name, is_wide(parameter) ? "F32" : "BF16", shape});
  }

  SafetensorsWriter writer(folder / "model.safetensors", tensors);
  for (const Table& table : tables_) writer.write(table.bytes());
  for (const Size i : order) {
    const FloatView here = list_[i].value;
    const View<const float> value{here.empty() ? fetch(i) : here.data, here.rows, here.cols,
                                  here.cols};
    if (is_wide(list_[i])) {
      writer.write(std::as_bytes(std::span(value.data, value.rows * value.cols)));
    } else {
      write_bf16(writer, value);
    }
  }
  writer.finish();
}

}  // namespace kogia
