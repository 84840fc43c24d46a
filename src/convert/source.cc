#include "convert/source.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "convert/quantize/type_mix.h"
#include "io/adapter/adapted_weights.h"
#include "io/chat_files.h"
#include "io/gguf/gguf_drafter.h"
#include "io/gguf/gguf_names.h"
#include "io/gguf/gguf_paths.h"
#include "io/safetensors/safetensors.h"
#include "io/spare_tensors.h"
#include "model/transformer.h"
#include "runtime/loading/drafter_check.h"
#include "text/chat_template.h"

namespace kogia {
namespace {

// Lists what a model asks for, and hands it only the shapes, so that it decodes nothing.
class ItemRecorder : public WeightSource {
 public:
  explicit ItemRecorder(WeightSource& source) : source_(source) {}

  Weight find(const WeightId& id, Size rows, Size cols) override {
    Weight weight = source_.find(id, rows, cols);
    items.push_back({id, weight, rows == 0});
    weight.data = nullptr;
    return weight;
  }

  std::vector<ConversionSource::Item> items;

 private:
  WeightSource& source_;
};

// RoPE's buffers follow from the config, the next three go into their matrix, and these heads and
// embeddings are copies.
bool is_redundant(std::string_view name, const ModelConfig& config) {
  return is_derived_buffer(name) || name == gguf_rope_divisors_name ||
         name.ends_with(".weight_shape") || name.ends_with(".weight_scale_2") ||
         name.ends_with(".weight_global_scale") || name.ends_with("embed_tokens.weight") ||
         name.ends_with("shared_head.head.weight") ||
         (config.tied_head && name.ends_with("head.weight"));
}

}  // namespace

ConversionSource::ConversionSource(const std::filesystem::path& path,
                                   const std::filesystem::path& adapter)
    : is_gguf_(find_gguf(path).has_value()),
      path_(find_gguf(path).value_or(path)),
      model_(open_model(path_)) {
  if (!model_.weights) {
    fail("{} has no weights to convert: give a checkpoint folder or a GGUF file", path_.string());
  }
  list_stored();
  list_items(adapter);
  group_stored();
  if (!adapter.empty() && std::filesystem::exists(adapter / default_template_file))
    chat_template_ = read_template_file(adapter / default_template_file);
}

void ConversionSource::list_items(const std::filesystem::path& adapter) {
  const std::string beside = add_gguf_drafter(path_, model_);
  drafter_notice_ = drop_faulty_drafters(model_);
  if (!beside.empty()) drafter_notice_ = "left out a drafter that does not load: " + beside;
  if (!adapter.empty()) apply_adapter(adapter, model_);
  ItemRecorder recorder(*model_.weights);
  const Transformer model(model_.config, recorder, Precision::exact, true);
  items_ = std::move(recorder.items);
  model_.weights->check_all_used();
}

void ConversionSource::list_stored() {
  for (const auto& file : files()) {
    if (is_gguf_) {
      GgufContents contents = parse_gguf(file->bytes(), path_.string());
      if (metadata_.empty()) metadata_ = std::move(contents.metadata);
      for (const GgufTensor& tensor : contents.tensors) {
        stored_.push_back({.name = std::string(tensor.name),
                           .shape = tensor.shape,
                           .format = tensor.format,
                           .verbatim = tensor.bytes});
      }
      continue;
    }
    for (const StoredTensor& tensor : parse_safetensors(file->bytes(), path_.string())) {
      stored_.push_back({.name = tensor.name,
                         .shape = tensor.shape,
                         .verbatim = tensor.bytes,
                         .dtype = tensor.dtype});
    }
  }
  for (Size i = 0; i < std::ssize(stored_); ++i) {
    if (!stored_[i].verbatim.empty()) by_address_.push_back(i);
  }
  std::sort(by_address_.begin(), by_address_.end(), [&](Size a, Size b) {
    return std::less()(stored_[a].verbatim.data(), stored_[b].verbatim.data());
  });
}

void ConversionSource::group_stored() {
  for (const Item& item : items_) {
    const Weight& weight = item.weight;
    for (const auto& [data, format] : {std::pair(weight.data, weight.format),
                                       std::pair(weight.scales.data, weight.scales.format)}) {
      const Size i = holder_of(data);
      if (i < 0) continue;
      stored_[i].group = group_of(item.id);
      stored_[i].format = format;
    }
  }
  for (PlannedTensor& tensor : stored_) {
    if (tensor.name == gguf_rope_divisors_name) tensor.group = WeightGroup::small;
  }
}

std::vector<PlannedTensor> ConversionSource::stored() const {
  std::vector<PlannedTensor> tensors = stored_;
  std::map<const std::byte*, Weight> in_order;
  std::set<Size> merged;
  for (const Item& item : items_) {
    in_order[item.weight.data] = item.weight;
    if (item.weight.adapter != nullptr) merged.insert(holder_of(item.weight.data));
  }
  std::set<std::string> dropped;
  for (const auto& [data, weight] : in_order) {
    if (!merged.contains(holder_of(data))) continue;
    PlannedTensor& tensor = tensors[holder_of(data)];
    tensor.bands.push_back(Band::whole(weight));
    if (!weight.scaled()) continue;
    dropped.insert(stored_[holder_of(weight.scales.data)].name);
    if (tensor.name.ends_with("_packed")) tensor.name.resize(tensor.name.rfind('_'));
    for (const char* end : {"_shape", "_scale_2", "_global_scale"})
      dropped.insert(tensor.name + end);
    tensor.shape.back() = weight.cols;
  }
  for (const Size i : merged) {
    tensors[i].verbatim = {};
    tensors[i].dtype.clear();
    tensors[i].format = exact_float(tensors[i].bands);
  }
  std::erase_if(tensors,
                [&](const PlannedTensor& tensor) { return dropped.contains(tensor.name); });
  return tensors;
}

Size ConversionSource::holder_of(const std::byte* data) const {
  const auto found = std::partition_point(by_address_.begin(), by_address_.end(), [&](Size i) {
    return std::less()(&stored_[i].verbatim.back(), data);
  });
  if (found == by_address_.end() || std::less()(data, stored_[*found].verbatim.data())) return -1;
  return *found;
}

void ConversionSource::note_left_out(std::span<const PlannedTensor> written,
                                     std::string_view reason,
                                     std::vector<std::string>& notes) const {
  std::vector<bool> taken(stored_.size());
  for (const PlannedTensor& tensor : written) {
    for (const Band& band : tensor.bands) {
      for (const std::byte* data : {band.weight.data, band.weight.scales.data}) {
        if (const Size i = holder_of(data); i >= 0) taken[i] = true;
      }
    }
  }
  struct LeftOut {
    std::string first;
    Size count = 0;
    Size bytes = 0;

    [[nodiscard]] std::string text() const {
      return fmt::format("{} tensors ({}), such as {}", count, readable_bytes(bytes),
                         printable_ascii(first));
    }
  };
  LeftOut drafter;
  LeftOut unused;
  for (const Size i : by_address_) {
    const std::string& name = stored_[i].name;
    // The older MLA files hold kv_b twice, whole and in its two parts.
    const bool twin =
        is_gguf_ && (name.ends_with("attn_kv_b.weight") || name.ends_with("attn_k_b.weight") ||
                     name.ends_with("attn_v_b.weight"));
    if (taken[i] || twin || is_redundant(name, config())) continue;
    const bool drafts =
        !is_of_other_tower(name) && (name.find("mtp.") != std::string::npos ||
                                     layer_in_name(name) >= std::ssize(config().layers));
    LeftOut& kind = drafts ? drafter : unused;
    if (kind.count++ == 0 || name < kind.first) kind.first = name;
    kind.bytes += stored_[i].bytes();
  }
  if (drafter.count > 0)
    notes.push_back(fmt::format("left out a drafter's {}: {}", drafter.text(), reason));
  if (unused.count > 0)
    notes.push_back(fmt::format("left out {}: text never uses them", unused.text()));
}

}  // namespace kogia
