#include "convert/gguf/gguf_plan.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "convert/destination.h"
#include "convert/gguf/gguf_description.h"
#include "convert/gguf/gguf_tokenizer_keys.h"
#include "convert/quantize/type_mix.h"
#include "convert/release_pages.h"
#include "convert/rope_rows.h"
#include "io/gguf/gguf_engram.h"
#include "io/gguf/gguf_names.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"
#include "text/tokenizer/token_map.h"

namespace kogia {
namespace {

// For a small weight.
std::vector<float> decoded(const Weight& weight) {
  std::vector<float> values(weight.rows * weight.cols);
  for (Size row = 0; row < weight.rows; ++row) {
    weight.decode(row, 0, weight.cols, &values[row * weight.cols]);
  }
  return values;
}

// Gathers the items into GGUF's tensors.
class GgufTensorList {
 public:
  GgufTensorList(const ModelConfig& config, const GgufDescription& description,
                 ConversionPlan& plan)
      : config_(config), description_(description), plan_(plan) {}

  void add(const ConversionSource::Item& item) {
    const WeightId& id = item.id;
    if (id.layer >= std::ssize(config_.layers) && !description_.holds_drafters) return;
    if (id.role == Role::key_value_up && description_.split_up) return add_split_up(item);
    std::vector<Size> shape = item.shape();
    if (id.role == Role::engram_table) {
      shape[0] = GgufEngram(config_).rows;
      return bands_of({id.role}, shape).push_back(Band::whole(item.weight));
    }
    if (id.role == Role::engram_key_weight) return add_engram_key_weight(item);
    if (id.expert >= 0) shape.insert(shape.begin(), config_.router.experts);
    std::vector<Band>& bands = bands_of(id, shape);
    for (const Band& band : bands_with_pairing(item, config_, description_.interleaved)) {
      bands.push_back(band);
    }
    if (id.role == Role::embedding && config_.tied_head && !description_.may_tie_head) {
      bands_of({Role::head}, shape).push_back(Band::whole(item.weight));
    }
  }

  std::vector<PlannedTensor> tensors;
  std::vector<PlannedTensor> merged;  // weights whose values are in a table of the plan

 private:
  std::vector<Band>& bands_of(const WeightId& id, const std::vector<Size>& shape) {
    const auto [place, fresh] = places_.try_emplace(gguf_tensor_name(id, config_), tensors.size());
    if (fresh) tensors.push_back({place->first, shape, group_of(id)});
    return tensors[place->second].bands;
  }

  // Each head has its key's rows, and then its value's.
  void add_split_up(const ConversionSource::Item& item) {
    const Size heads = config_.attention.heads;
    const Size rank = item.weight.cols;
    const Size head = item.weight.rows / heads;
    const Size value = config_.attention.value_width;
    const Size key = head - value;
    for (Size first = 0; first < item.weight.rows; first += head) {
      bands_of({Role::key_up, item.id.layer}, {heads, rank, key})
          .push_back({item.weight, first, key, Band::Order::transposed});
      bands_of({Role::value_up, item.id.layer}, {heads, value, rank})
          .push_back({item.weight, first + key, value});
    }
  }

  // It comes after the query's weight, and GGUF holds only their product.
  void add_engram_key_weight(const ConversionSource::Item& item) {
    std::vector<Band>& bands = bands_of({Role::engram_query_weight, item.id.layer}, item.shape());
    const Weight query = bands.at(0).weight;
    std::vector<float> product = decoded(query);
    std::ranges::transform(product, decoded(item.weight), product.begin(), std::multiplies());
    const std::span values = plan_.tables.emplace_back(std::move(product));
    bands = {Band::whole({Format::f32, query.rows, query.cols, std::as_bytes(values).data()})};
    merged.push_back(
        {.name = {}, .shape = {}, .bands = {Band::whole(query), Band::whole(item.weight)}});
  }

  const ModelConfig& config_;
  const GgufDescription& description_;
  ConversionPlan& plan_;
  std::map<std::string, std::size_t> places_;
};

void add_empty_shared_experts(const ConversionSource& source, GgufTensorList& list,
                              ConversionPlan& plan) {
  const Size width = source.config().width;
  const Size hidden = source.config().feed_forward.expert_width;
  const std::byte* const zeros =
      std::as_bytes(std::span(plan.tables.emplace_back(width * hidden))).data();
  for (const ConversionSource::Item& item : source.items()) {
    if (item.id.role != Role::router) continue;
    list.add({{Role::shared_gate, item.id.layer}, {Format::bf16, hidden, width, zeros}});
    list.add({{Role::shared_up, item.id.layer}, {Format::bf16, hidden, width, zeros}});
    list.add({{Role::shared_down, item.id.layer}, {Format::bf16, width, hidden, zeros}});
  }
  plan.notes.emplace_back(
      "added a shared expert of zeros, which changes no result: llama.cpp needs one");
}

void give_exact_formats(const ConversionSource& source, std::span<PlannedTensor> tensors) {
  for (PlannedTensor& tensor : tensors) {
    tensor.format = exact_gguf_format(tensor);
    for (const Band& band : tensor.bands) release_scales(source.files(), band);
  }
}

// `beside` are the tensors of the drafter's file.
std::vector<PlannedTensor> from_checkpoint(const ConversionSource& source,
                                           std::vector<PlannedTensor> beside, GgufHeader& header,
                                           ConversionPlan& plan) {
  ModelConfig config = source.config();
  fill_token_map(config, source.path());
  GgufDescription description =
      describe_for_gguf(config, source.path() / "config.json", header, plan.notes);
  add_tokenizer_keys(source.path(), source.config(), header, plan.notes);
  GgufTensorList list(source.config(), description, plan);
  if (!description.rope_divisors.empty()) {
    const std::vector<float>& table =
        plan.tables.emplace_back(std::move(description.rope_divisors));
    const Weight weight{Format::f32, 1, std::ssize(table), std::as_bytes(std::span(table)).data()};
    list.tensors.push_back(
        {gguf_rope_divisors_name, {weight.cols}, WeightGroup::small, {Band::whole(weight)}});
  }
  for (const ConversionSource::Item& item : source.items()) list.add(item);
  if (description.adds_shared_expert) add_empty_shared_experts(source, list, plan);
  give_exact_formats(source, list.tensors);
  for (const auto* more : {&list.tensors, &list.merged}) {
    beside.insert(beside.end(), more->begin(), more->end());
  }
  source.note_left_out(beside, "llama.cpp does not load a file of this kind that has them",
                       plan.notes);
  return std::move(list.tensors);
}

std::vector<PlannedTensor> from_gguf(const ConversionSource& source, GgufHeader& header) {
  for (const auto& [key, value] : source.metadata()) {
    if (!key.starts_with("split.") && key != "general.alignment") header.set(key, value);
  }
  std::vector<PlannedTensor> tensors = source.stored();
  for (PlannedTensor& tensor : tensors) {
    if (tensor.group == WeightGroup::other || !tensor.bands.empty()) continue;
    const Size cols = tensor.shape.empty() ? 1 : tensor.shape.back();
    const Size rows = tensor.bytes() / bytes_of(tensor.format, cols);
    tensor.bands = {Band::whole({tensor.format, rows, cols, tensor.verbatim.data()})};
    tensor.verbatim = {};
  }
  return tensors;
}

// llama.cpp's label for a file: the type that most of its bytes have.
void add_file_type(std::span<const PlannedTensor> tensors, std::optional<Quantization> quantize,
                   GgufHeader& header) {
  constexpr std::array quantized_labels = {7, 18, 15, 38, 15, 17};
  std::map<Format, Size> bytes;
  for (const PlannedTensor& tensor : tensors) bytes[tensor.format] += tensor.bytes();
  const Format most =
      std::max_element(bytes.begin(), bytes.end(), [](const auto& a, const auto& b) {
        return a.second < b.second;
      })->first;
  header.count("general.file_type", quantize ? quantized_labels[static_cast<int>(*quantize)]
                                    : most == Format::mxfp4 ? 38
                                    : most == Format::q4_0  ? 2
                                    : most == Format::bf16  ? 32
                                    : most == Format::f16   ? 1
                                                            : 0);
  header.count("general.quantization_version", 2);
}

// DSpark's own file describes a model whose layers are the stages.
ModelConfig stages_of(const ModelConfig& config) {
  ModelConfig stages = config;
  stages.layers = std::exchange(stages.drafters, {});
  stages.router = config.dspark.router;
  return stages;
}

std::vector<PlannedTensor> dspark_tensors(const ConversionSource& source, ConversionPlan& plan) {
  const ModelConfig& config = source.config();
  if (config.dspark.block == 0 || config.drafters.empty() ||
      config.layers[0].attention != AttentionKind::compressed) {
    return {};
  }
  const ModelConfig stages = stages_of(config);
  const GgufDescription description;
  GgufTensorList list(stages, description, plan);
  for (ConversionSource::Item item : source.items()) {
    if (item.id.layer < std::ssize(config.layers)) continue;
    item.id = in_dflash_file(item.id, std::ssize(config.layers));
    list.add(item);
  }
  give_exact_formats(source, list.tensors);
  return std::move(list.tensors);
}

}  // namespace

ConversionPlan plan_gguf(const ConversionSource& source, std::optional<Quantization> quantize) {
  ConversionPlan plan;
  GgufHeader header;
  std::vector<PlannedTensor> drafter = dspark_tensors(source, plan);
  std::vector<PlannedTensor> tensors =
      source.is_gguf() ? from_gguf(source, header) : from_checkpoint(source, drafter, header, plan);
  if (source.chat_template()) {
    for (const std::string_view start : {gguf_template_key, std::string_view(gguf_encoder_key)})
      header.erase_under(start);
    header.text(gguf_template_key, *source.chat_template());
  }
  if (quantize) apply_type_mix(*quantize, source.config(), tensors, plan.notes);
  if (quantize || !source.is_gguf()) add_file_type(tensors, quantize, header);
  plan.files.push_back(header.file(staged_gguf_model, std::move(tensors)));
  if (drafter.empty()) return plan;

  GgufHeader own = header.under("tokenizer.ggml.");
  describe_dspark_for_gguf(stages_of(source.config()), own);
  if (quantize) apply_type_mix(*quantize, source.config(), drafter, plan.notes);
  add_file_type(drafter, quantize, own);
  plan.files.push_back(own.file(staged_gguf_drafter, std::move(drafter)));
  return plan;
}

}  // namespace kogia
