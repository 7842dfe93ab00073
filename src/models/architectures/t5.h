#pragma once

#include <cstdint>
#include "models/blocks/decoder.h"
#include "models/blocks/layers.h"
#include "models/blocks/relative_positions.h"
#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

class T5 {
 public:
  T5(const Config& config, Module root);

  std::int64_t width() const { return width_; }
  Value encode(const Value& ids, const Value& mask) const;
  Part decoder_part(Pass pass) const;

 private:
  Vocabulary vocabulary(const char* side) const;
  Value position_bias(const Module& stack, const Value& distances, bool is_causal) const;
  Value norm(const Value& x, const Module& module) const { return rms_norm(x, module, width_, epsilon_); }
  // Both have their norm and their sum. Keys and values are those of `memory`, unless that is null.
  Value attention(const Value& x, const Module& module, const Attend& attend, const Value* memory = nullptr) const;
  Value feed_forward(const Value& x, const Module& module) const;

  Config config_;
  Module root_;
  std::int64_t width_;
  std::int64_t inner_;
  Heads heads_;
  double epsilon_;
  bool is_gated_ = false;
  Activation activation_;
};

}  // namespace onnxq::models
