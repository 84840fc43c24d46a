#include "recipe/parameters.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "io/safetensors_writer.h"
#include "recipe/initial_values.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

using enum Role;

// Most of a large model's values: its two ends, its feed-forward layers and its queries.
Size least_values(const ModelConfig& config) {
  const FeedForwardConfig& feed_forward = config.feed_forward;
  const AttentionConfig& attention = config.attention;
  Size values = (config.tied_head ? 1 : 2) * config.vocabulary * config.width;
  for (Size index = 0; index < std::ssize(config.layers) + std::ssize(config.drafters); ++index) {
    const LayerConfig& layer = config.layer(index);
    const Size hidden =
        layer.feed_forward == FeedForwardKind::dense
            ? feed_forward.dense_width
            : config.router.experts * feed_forward.expert_width + feed_forward.shared_width;
    const bool low_rank = layer.attention != AttentionKind::grouped && attention.query_rank > 0;
    values += 3 * hidden * config.width + attention.heads * attention.head_width *
                                              (low_rank ? attention.query_rank : config.width);
  }
  return values;
}

// These are small, and choices or the residual streams hang on their last bits.
bool stays_f32(const Parameter& parameter) {
  const Role role = parameter.id.role;
  return parameter.vector || role == router || role == head_mix || role == attention_mix ||
         role == feed_forward_mix || role == compressor_position ||
         role == indexer_compressor_position;
}

void write_bf16(SafetensorsWriter& writer, Tensor values) {
  std::vector<std::uint16_t> row(values.cols);
  for (Size i = 0; i < values.rows; ++i) {
    std::transform(values.row(i), values.row(i) + values.cols, row.begin(), encode_bf16);
    writer.write(std::as_bytes(std::span(row)));
  }
}

}  // namespace

Parameters::Parameters(ModelConfig config, std::uint64_t seed, Checkpoint* start)
    : config_(std::move(config)), seed_(seed), start_(start), room_(available_memory()) {
  check_fits(least_values(config_));
}

void Parameters::check_fits(Size values) const {
  constexpr Size bytes_each = 16;  // the weight, its gradient, and AdamW's two moments
  if (values <= room_ / bytes_each) return;
  fail(
      "this model has at least {} parameters, which with their gradients and the optimizer's state "
      "take {}, but only {} of memory is free; choose a smaller model.width, model.layers, "
      "model.vocabulary or feed_forward size",
      values, readable_bytes(values * bytes_each), readable_bytes(room_));
}

Weight Parameters::find(const WeightId& id, Size rows, Size cols) {
  const std::string name = tensor_name(released_layout(config_), id, std::ssize(config_.layers));
  if (const auto found = made_.find(name); found != made_.end()) return found->second;
  values_ += std::max<Size>(rows, 1) * cols;
  check_fits(values_);
  const Weight weight = id.role == router_table ? make_table(id, name, rows, cols)
                                                : make_parameter(id, name, rows, cols);
  made_.emplace(name, weight);
  return weight;
}

bool Parameters::starts_fresh(const WeightId& id) const {
  if (start_ == nullptr) return true;
  const bool of_indexer = id.role >= indexer_query && id.role <= indexer_compressor_norm;
  return (of_indexer || id.layer >= std::ssize(config_.layers)) && !start_->holds(id);
}

Weight Parameters::make_table(const WeightId& id, const std::string& name, Size rows, Size cols) {
  const auto table = memory_.matrix<std::int64_t>(rows, cols);
  if (starts_fresh(id)) {
    initialise_table(table, id, config_.router.experts, seed_);
  } else {
    const Weight stored = start_->find(id, rows, cols);
    for (Size i = 0; i < rows * cols; ++i) table.data[i] = stored.integer(i / cols, i % cols);
  }
  const Weight weight{Format::i64, rows, cols, reinterpret_cast<const std::byte*>(table.data)};
  tables_.push_back({name, weight});
  return weight;
}

Weight Parameters::make_parameter(const WeightId& id, const std::string& name, Size rows,
                                  Size cols) {
  Tensor value = memory_.zeros(std::max<Size>(rows, 1), cols);
  if (id.role != router_bias) value.grad = memory_.zeros(value.rows, cols).data;
  if (starts_fresh(id)) {
    initialise(value, id, config_, seed_);
  } else {
    const Weight stored = start_->find(id, rows, cols);
    for (Size row = 0; row < value.rows; ++row) stored.decode(row, 0, cols, value.row(row));
  }
  list_.push_back({id, name, value, rows == 0});
  return {.rows = value.rows,
          .cols = cols,
          .data = reinterpret_cast<const std::byte*>(value.data),
          .grad = value.grad};
}

void Parameters::write_model(const std::filesystem::path& folder, Format format) const {
  if (format != Format::f32 && format != Format::bf16) {
    fail("a trained model is written as F32 or BF16, not {}", format_name(format));
  }
  const auto is_wide = [&](const Parameter& parameter) {
    return format == Format::f32 || stays_f32(parameter);
  };
  // The widest types come first, so that every tensor is aligned.
  std::vector<Parameter> order = list_;
  std::stable_partition(order.begin(), order.end(), is_wide);
  std::vector<TensorInfo> tensors;
  tensors.reserve(tables_.size() + order.size());
  for (const Table& table : tables_)
    tensors.push_back({table.name, "I64", {table.weight.rows, table.weight.cols}});
  for (const Parameter& parameter : order) {
    std::vector<Size> shape{parameter.value.cols};
    if (!parameter.vector) shape.insert(shape.begin(), parameter.value.rows);
    tensors.push_back({parameter.name, is_wide(parameter) ? "F32" : "BF16", shape});
  }

  SafetensorsWriter writer(folder / "model.safetensors", tensors);
  for (const Table& table : tables_)
    writer.write(std::span(table.weight.data, table.weight.bytes()));
  for (const Parameter& parameter : order) {
    const Tensor value = parameter.value;
    if (is_wide(parameter)) {
      writer.write(std::as_bytes(std::span(value.data, value.rows * value.cols)));
    } else {
      write_bf16(writer, value);
    }
  }
  writer.finish();
}

}  // namespace kogia
