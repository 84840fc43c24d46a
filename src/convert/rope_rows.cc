#include "convert/rope_rows.h"

namespace kogia {

std::vector<Band> bands_with_pairing(const ConversionSource::Item& item, const ModelConfig& config,
                                     bool interleaved) {
  const Role role = item.id.role;
  const bool of_heads = role == Role::query || role == Role::query_up || role == Role::key;
  if ((!of_heads && role != Role::key_value_down) ||
      config.layer(item.id.layer).rope.interleaved == interleaved) {
    return {Band::whole(item.weight)};
  }
  Weight weight = item.weight;
  if (item.vector) std::swap(weight.rows, weight.cols);  // a bias has a value for each row
  const Size head = of_heads ? config.attention.head_width : weight.rows;
  const Size turned = config.layer(item.id.layer).rope.width();  // a head's last rows
  std::vector<Band> bands;
  for (Size first = 0; first < weight.rows; first += head) {
    if (head > turned) bands.push_back({weight, first, head - turned});
    bands.push_back({weight, first + head - turned, turned,
                     interleaved ? Band::Order::interleaved : Band::Order::half_split});
  }
  return bands;
}

}  // namespace kogia
