#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "convert/plan.h"
#include "io/gguf/gguf_file.h"
#include "io/open_model.h"

namespace kogia {

// The model to convert, both as the engine sees it and as its files store it.
class ConversionSource {
 public:
  struct Item {
    WeightId id;
    Weight weight;
    bool vector = false;

    [[nodiscard]] std::vector<Size> shape() const {
      return vector ? std::vector{weight.cols} : std::vector{weight.rows, weight.cols};
    }
  };

  // Checks all that loading the model would. Weights come with the terms of `adapter`, if any.
  explicit ConversionSource(const std::filesystem::path& path,
                            const std::filesystem::path& adapter = {});

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_gguf() const { return is_gguf_; }
  // It has drafters only if the files hold all their weights.
  [[nodiscard]] const ModelConfig& config() const { return model_.config; }
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const {
    return model_.weights->files();
  }
  void check_files() const { model_.weights->check_files(); }
  // Why it has no drafters though the files hold some; otherwise empty.
  [[nodiscard]] const std::string& drafter_notice() const { return drafter_notice_; }
  // Of a GGUF file.
  [[nodiscard]] const GgufMetadata& metadata() const { return metadata_; }
  // In the order in which the model asks for them.
  [[nodiscard]] const std::vector<Item>& items() const { return items_; }
  // Every tensor of the files as a verbatim copy, in the group of the weight that it holds.
  // One that the adapter changes has bands instead, and the scales that it had are gone.
  [[nodiscard]] std::vector<PlannedTensor> stored() const;
  // The adapter's, which replaces the model's chat format.
  [[nodiscard]] const std::optional<std::string>& chat_template() const { return chat_template_; }

  // Notes the stored tensors that `written` takes nothing from. `reason` is for a drafter's.
  void note_left_out(std::span<const PlannedTensor> written, std::string_view reason,
                     std::vector<std::string>& notes) const;

 private:
  void list_stored();
  void list_items(const std::filesystem::path& adapter);
  void group_stored();
  // The place in `stored_` of the tensor that holds this byte, or -1.
  [[nodiscard]] Size holder_of(const std::byte* data) const;

  bool is_gguf_;
  std::filesystem::path path_;  // of a GGUF model, its first part
  StoredModel model_;
  std::string drafter_notice_;
  std::optional<std::string> chat_template_;
  GgufMetadata metadata_;
  std::vector<Item> items_;
  std::vector<PlannedTensor> stored_;
  std::vector<Size> by_address_;  // places in `stored_`, without the empty tensors
};

}  // namespace kogia
