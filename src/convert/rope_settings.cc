#include "convert/rope_settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "io/config/rope_config.h"

namespace kogia {
namespace {

constexpr ConfigKeys::Range<double> any_number{0, 1e300};
constexpr ConfigKeys::Range<Size> any_length{0, Size{1} << 40};
constexpr const char* original_context_key = "original_max_position_embeddings";

// 0 stands for the default too.
double beta(const ConfigKeys& keys, std::string_view key, double usual) {
  const double given = keys.number(key, any_number, 0);
  return given > 0 ? given : usual;
}

RopeSettings read_settings(const ConfigKeys& owner, const ConfigKeys& scaling, double theta,
                           Size context) {
  RopeSettings settings{theta};
  const std::string type =
      scaling.word(scaling.spelling({"rope_type", "type"}),
                   {"default", "linear", "dynamic", "llama3", "yarn"}, "default");
  if (type != "default") settings.mscale_all_dim = scaling.number("mscale_all_dim", any_number, 0);
  if (type != "linear" && type != "yarn") return settings;
  settings.type = type;
  settings.original_context = static_cast<Size>(original_context(owner, scaling, context));
  settings.factor =
      scaling.number("factor", any_number,
                     static_cast<double>(context) / static_cast<double>(settings.original_context));
  settings.beta_fast = beta(scaling, "beta_fast", settings.beta_fast);
  settings.beta_slow = beta(scaling, "beta_slow", settings.beta_slow);
  return settings;
}

Rope rope_of(double theta, const Json& scaling, Size width) {
  const Json config = {{"rope_theta", theta}, {"rope_scaling", scaling}};
  return read_rope(ConfigKeys(config, "RoPE's settings"), width, 1).rope;
}

// Within a few roundings of the float32 numbers that GGUF stores.
bool same_frequencies(const Rope& a, const Rope& b) {
  return std::equal(a.frequencies.begin(), a.frequencies.end(), b.frequencies.begin(),
                    [](double x, double y) { return std::abs(x / y - 1) < 2e-6; });
}

// Llama 3 slows a pair by a share that falls along a line in its frequency, cut off at 0 and 1.
// Where nothing is cut off, the steps between neighbours are steepest.
Json llama3_scaling(const Rope& plain, const Rope& wanted) {
  const std::vector<double>& f = plain.frequencies;
  const double factor = f.back() / wanted.frequencies.back();
  const auto share = [&](std::size_t i) {
    return (1 - wanted.frequencies[i] / f[i]) / (1 - 1 / factor);
  };
  double slope = 0;
  double start = 0;  // the share at frequency 0
  for (std::size_t i = 1; i < f.size() && factor > 1; ++i) {
    const double step = (share(i) - share(i - 1)) / (f[i - 1] - f[i]);
    if (step <= slope) continue;
    slope = step;
    start = share(i) + slope * f[i];
  }
  const double turn = 2 * std::numbers::pi;
  if (!(start > 1.001 && start < 1e6 && factor < 1e9 && turn * slope < 1e9)) return nullptr;
  // Only its ratios to the two other numbers count. This one makes the lower about 1, as released.
  const double context = std::max(std::round(turn * slope / (start - 1)), 1.0);
  const double ramp = context / (turn * slope);
  return {{"rope_type", "llama3"},
          {"factor", factor},
          {original_context_key, static_cast<Size>(context)},
          {"low_freq_factor", (start - 1) * ramp},
          {"high_freq_factor", start * ramp}};
}

}  // namespace

RopeSettings RopeSettings::of_config(const Json& config, std::string_view origin, Size context) {
  const ConfigKeys keys(config, origin);
  const ConfigKeys scaling = rope_scaling_keys(keys);
  const double base = keys.number("rope_theta", any_number, 10000);
  return read_settings(keys, scaling, scaling.number("rope_theta", any_number, base), context);
}

std::pair<RopeSettings, RopeSettings> RopeSettings::of_v4_config(const Json& config,
                                                                 std::string_view origin,
                                                                 Size context) {
  const ConfigKeys keys(config, origin);
  const ConfigKeys scaling = rope_scaling_keys(keys);
  const double base = keys.number("rope_theta", any_number, 10000);
  if (!scaling.has("main") || !scaling.has("compress")) {
    const double compressing = keys.number("compress_rope_theta", any_number, 160000);
    return {RopeSettings{base}, read_settings(keys, scaling, compressing, context)};
  }
  const auto section = [&](std::string_view name) {
    const ConfigKeys part = scaling.object(name);
    return read_settings(part, part, part.number("rope_theta", any_number, base), context);
  };
  return {section("main"), section("compress")};
}

RopeSettings RopeSettings::of_gguf(const ConfigKeys& keys, Size context) {
  RopeSettings settings{keys.number("rope.freq_base", any_number, 10000)};
  const std::string type = keys.word("rope.scaling.type", {"none", "linear", "yarn"}, "linear");
  const double factor =
      keys.number(keys.spelling({"rope.scaling.factor", "rope.scale_linear"}), any_number, 0);
  if (type == "none" || factor == 0) return settings;
  settings.type = type;
  settings.factor = factor;
  settings.original_context =
      keys.integer("rope.scaling.original_context_length", any_length, context);
  settings.beta_fast = beta(keys, "rope.scaling.yarn_beta_fast", settings.beta_fast);
  settings.beta_slow = beta(keys, "rope.scaling.yarn_beta_slow", settings.beta_slow);
  settings.mscale_all_dim = 10 * keys.number("rope.scaling.yarn_log_multiplier", any_number, 0);
  return settings;
}

Json RopeSettings::scaling() const {
  Json keys = {{"rope_type", type}};
  if (type != "default") keys["factor"] = factor;
  if (type != "yarn") return keys;
  keys[original_context_key] = original_context;
  keys["beta_fast"] = beta_fast;
  keys["beta_slow"] = beta_slow;
  if (mscale_all_dim > 0) keys["mscale_all_dim"] = mscale_all_dim;
  return keys;
}

Rope RopeSettings::rope(Size width) const { return rope_of(theta, scaling(), width); }

std::vector<float> RopeSettings::divisors_for(const Rope& wanted) const {
  const Rope own = rope(wanted.width());
  if (same_frequencies(own, wanted)) return {};
  std::vector<float> divisors(own.frequencies.size());
  std::transform(own.frequencies.begin(), own.frequencies.end(), wanted.frequencies.begin(),
                 divisors.begin(), [](double a, double b) { return static_cast<float>(a / b); });
  return divisors;
}

Json scaling_for(const RopeSettings& settings, const Rope& wanted) {
  const auto fits = [&](const Json& scaling) {
    return same_frequencies(rope_of(settings.theta, scaling, wanted.width()), wanted);
  };
  Json scaling = settings.scaling();
  if (settings.type == "yarn") {
    scaling["attention_factor"] = wanted.amplitude;
    if (fits(scaling)) return scaling;
    Json kimi_k2 = scaling;
    kimi_k2["beta_fast"] = 1.0;
    if (fits(kimi_k2)) return kimi_k2;
    scaling["truncate"] = false;
  } else if (!fits(scaling)) {
    scaling = llama3_scaling(RopeSettings{settings.theta}.rope(wanted.width()), wanted);
  }
  return fits(scaling) ? scaling : Json();
}

}  // namespace kogia
