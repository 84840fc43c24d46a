#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/integers.h"

namespace kogia {

// One model's entries in a cache folder: FOLDER/IDENTITY/KEY.KIND, with SHA-256s in hexadecimal.
// An entry is a line with the format's version, its bytes, and a checksum of its name and those.
// Nothing here fails: what cannot be written is not stored, and what is damaged is not there.
// Entries appear whole, so processes need no lock.
class DiskStore {
 public:
  // `heat` is for the expert cache, a float32 for each expert, and `hash` for FileHashes.
  enum class Kind : std::uint8_t { block, state, end, heat, hash };

  struct Name {
    std::string key;
    Kind kind;
  };

  // Identities that start with this many equal digits are the stages of one pipeline.
  static constexpr std::size_t family_digits = 56;

  // `label` is for people. `limit` is for the whole folder, and 0 chooses one that suits the disk.
  // Whenever `shared_identity` gives one, that takes the place of `identity` and gets its entries.
  DiskStore(std::filesystem::path folder, const std::string& identity, std::string label,
            Size limit, std::function<std::string()> shared_identity = {});

  // Asks for the shared identity, as every write does.
  void follow_identity();

  [[nodiscard]] bool holds(const Name& name) const;
  // The same, and moves its time of last use forward.
  [[nodiscard]] bool touch(const Name& name, Size time) const;
  // Several threads may read at once. The result lies in `buffer`, and is empty for a miss.
  std::span<const char> read(const Name& name, Size bytes, std::vector<char>& buffer) const;
  void read_ahead(const Name& name) const;
  // Makes room by dropping entries last used before `time`, but not those of the keys that lead up
  // to it.
  bool write(const Name& name, std::span<const char> bytes, Size time,
             std::span<const std::string> lead_up);
  void remove(const Name& name) const;

  // Why the last write failed; empty if it did not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  [[nodiscard]] std::filesystem::path path_of(const Name& name) const;
  void put(const std::filesystem::path& path, std::initializer_list<std::string_view> parts,
           Size time) const;
  void claim_folder();
  void adopt_entries() const;
  bool make_room(Size bytes, Size time, std::span<const std::string> lead_up);

  std::filesystem::path folder_;
  std::filesystem::path unshared_;
  std::function<std::string()> shared_identity_;
  std::filesystem::path own_;
  std::string label_;
  Size limit_;
  bool trusted_ = false;
  Size room_ = 0;             // the limit, or less on a disk that is nearly full
  std::optional<Size> used_;  // when the folder was last counted, plus what this has written since
  Size uncounted_ = 0;
  std::string problem_;
};

struct StoredEntry {
  std::filesystem::path path;
  Size bytes = 0;  // on the disk
  Size used = 0;   // nanoseconds since 1970
  bool is_block = false;
};

// The models' folders, and their entries. Only a folder with a label is ours.
std::vector<std::filesystem::path> stored_models(const std::filesystem::path& folder);
std::vector<StoredEntry> stored_entries(const std::filesystem::path& model);
std::string stored_label(const std::filesystem::path& model);
// If it has no entries.
void remove_stored_model(const std::filesystem::path& model);

}  // namespace kogia
