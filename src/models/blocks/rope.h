// Rotary position embeddings, with the ways to stretch them over longer texts.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "models/blocks/attention.h"

namespace onnxq::models {

// Where an architecture keeps the settings that transformers 5 has moved into `rope_parameters`.
struct RopeKeys {
  std::string_view base = "rope_theta";
  double usual_base = 10000;
  std::string_view fraction;  // Empty if all channels turn.
  double usual_fraction = 1;
  std::string_view layer_type;  // If each kind of layer has its own parameters.
  bool is_scaled = true;        // Whether `rope_scaling` is meant for this kind.
  bool yarn_is_longrope = false;
};

// The cosine and sine of each step's angles.
struct Angles {
  Value cos;
  Value sin;
  std::int64_t turned = 0;  // Channels of each head.
};

class Rope {
 public:
  Rope(const Config& config, std::int64_t head_width, std::int64_t longest, const RopeKeys& keys = {});

  std::int64_t turned() const { return 2 * std::ssize(frequencies_); }
  // Whether the frequencies change with every step of a long text.
  bool drifts() const { return growth_ != 0; }
  // For rotate(), from positions of [batch, steps].
  Angles angles(const Value& positions) const;
  // As [positions, turned / 2], for the first `count` positions of which none past `highest` is a token's.
  Angles table(const Value& count, const Value& highest) const;

 private:
  void stretch_as_llama3(const Config& parameters, double original);
  void stretch_as_yarn(const Config& parameters, double base, double original);
  void stretch_as_longrope(const Config& parameters, std::int64_t original);
  // Some kinds change once a text outgrows what the model was trained on.
  Value frequencies(const Value& highest_position) const;
  Angles of(const Value& radians) const;

  std::vector<float> frequencies_;
  std::vector<float> long_frequencies_;  // If not empty, for texts longer than `longest_`.
  double growth_ = 0;                    // Unless zero, the base grows with such texts.
  std::int64_t longest_;
  double gain_ = 1;
};

// Turns the query and the key, whose heads are split.
Projected rotate(Projected split, const Angles& angles);

}  // namespace onnxq::models
