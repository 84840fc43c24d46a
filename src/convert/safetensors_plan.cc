#include "convert/safetensors_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "convert/quantize/type_mix.h"
#include "convert/rope_rows.h"
#include "convert/settings_files.h"
#include "io/chat_files.h"
#include "io/safetensors/safetensors_writer.h"

namespace kogia {
namespace {

// kv_b from its two parts: each head's key rows, transposed back, and then its value rows.
std::vector<Band> joined_up(const Weight& keys, const Weight& values, Size heads) {
  std::vector<Band> bands;
  for (Size head = 0; head < heads; ++head) {
    bands.push_back({keys, head * (keys.rows / heads), keys.rows / heads, Band::Order::transposed});
    bands.push_back({values, head * (values.rows / heads), values.rows / heads});
  }
  return bands;
}

std::vector<PlannedTensor> unpacked_tensors(const ConversionSource& source) {
  const ModelConfig& config = source.config();
  const bool interleaved =
      config.layers[0].attention != AttentionKind::grouped && !config.attention.was_half_split;
  std::vector<PlannedTensor> tensors;
  Weight key_up;
  for (const ConversionSource::Item& item : source.items()) {
    WeightId id = item.id;
    if (id.role == Role::key_up) {
      key_up = item.weight;
      continue;
    }
    PlannedTensor tensor{
        {}, item.shape(), group_of(id), bands_with_pairing(item, config, interleaved)};
    if (id.role == Role::value_up) {
      id.role = Role::key_value_up;
      tensor.shape[0] += config.attention.heads * key_up.cols;
      tensor.bands = joined_up(key_up, item.weight, config.attention.heads);
    }
    tensor.name = tensor_name(released_layout(config), id, std::ssize(config.layers));
    tensor.format = id.role == Role::router_table ? Format::i64 : exact_float(tensor.bands);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

// What config.json's `dtype` must be for transformers to round no matrix when it loads them.
Format widest_matrix(std::span<const PlannedTensor> tensors) {
  std::vector<Band> bands;
  for (const PlannedTensor& tensor : tensors) {
    if (tensor.group < WeightGroup::routers) bands.push_back(Band::whole({tensor.format}));
  }
  return exact_float(bands);
}

PlannedFile shard_file(std::string name, std::vector<PlannedTensor> tensors) {
  // The format allows no gaps, so the widest types go first, which leaves every tensor aligned.
  const auto width = [](const PlannedTensor& tensor) {
    return tensor_bytes({tensor.name, tensor.type(), {8}}, tensor.name);
  };
  std::stable_sort(tensors.begin(), tensors.end(),
                   [&](const auto& a, const auto& b) { return width(a) > width(b); });
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const PlannedTensor& tensor : tensors)
    infos.push_back({tensor.name, tensor.type(), tensor.shape});
  std::string header = safetensors_header(infos, name);
  PlannedFile file{std::move(name), std::move(header), std::move(tensors)};
  for (PlannedTensor& tensor : file.tensors) {
    tensor.offset = file.size;
    file.size += tensor.bytes();
  }
  return file;
}

void add_shards(std::vector<PlannedTensor> tensors, Size shard_bytes, ConversionPlan& plan) {
  std::vector<std::vector<PlannedTensor>> shards;
  Size filled = 0;
  Size total = 0;
  for (PlannedTensor& tensor : tensors) {
    const Size bytes = tensor.bytes();
    if (shards.empty() || filled + bytes > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    filled += bytes;
    total += bytes;
    shards.back().push_back(std::move(tensor));
  }
  if (shards.size() == 1) {
    plan.files.push_back(shard_file(single_weights_file, std::move(shards[0])));
    return;
  }
  Json index = {{"metadata", {{"total_size", total}}}};
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const std::string name = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    for (const PlannedTensor& tensor : shards[i]) index["weight_map"][tensor.name] = name;
    plan.files.push_back(shard_file(name, std::move(shards[i])));
  }
  plan.files.push_back({shard_index_file, index.dump(2) + '\n'});
}

}  // namespace

ConversionPlan plan_safetensors(const ConversionSource& source, Size shard_bytes) {
  ConversionPlan plan;
  std::vector<PlannedTensor> tensors =
      source.is_gguf() ? unpacked_tensors(source) : source.stored();
  if (source.is_gguf()) {
    source.note_left_out(tensors, "the file lacks some of a whole drafter's", plan.notes);
    make_settings_files(source, widest_matrix(tensors), plan);
  } else {
    copy_settings_files(source.path(), plan);
  }
  if (source.chat_template()) {
    std::erase_if(plan.files, [](const PlannedFile& file) {
      return file.name == default_template_file || is_template_or_encoder(file.name);
    });
    plan.files.push_back({default_template_file, *source.chat_template()});
  }
  add_shards(std::move(tensors), shard_bytes, plan);
  return plan;
}

}  // namespace kogia
