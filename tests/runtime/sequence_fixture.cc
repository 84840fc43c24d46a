#include "sequence_fixture.h"

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace kogia::test {

void LongModel::copy_model(const std::string& name) {
  std::filesystem::copy(data_path("models") / name, path);
  Json config = read_json(path / "config.json");
  config["max_position_embeddings"] = 1 << 20;
  folder.write("model/config.json", config.dump());
}

LongModel::Tokens LongModel::draw(std::int64_t count) {
  Tokens ids(count);
  for (std::int32_t& id : ids) id = static_cast<std::int32_t>(below(50));
  return ids;
}

}  // namespace kogia::test
