// What all decoders share: the cache, the causal mask, and the parts that clients load.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "models/blocks/rope.h"
#include "models/request.h"

namespace onnxq::models {

inline constexpr const char* kEncoderSteps = "encoder_sequence_length";

enum class Pass : std::uint8_t {
  kWhole,  // No cache.
  kFirst,  // It gives a cache.
  kLater,  // It takes one, which may be empty, and extends it.
};

struct DecoderShape {
  std::int64_t layers = 1;
  Heads heads;
  bool keeps_encoder = false;  // Whether the cache holds the keys and values of the encoder's output too.
  bool is_fused = false;       // GroupQueryAttention, where the heads suit it.
};

struct SelfAttention {
  std::int64_t window = 0;  // The steps that each one sees, itself included. Zero means all.
  const Rope* rope = nullptr;
  Value bias;
  double scale = 1;  // On top of the heads' own.
};

// The attention of one part's layers. It declares the cache's inputs at once, and its outputs in finish().
class Decoder {
 public:
  // `steps` is any input of [rows, steps]. `mask`, of [batch, past and steps], may be absent.
  Decoder(Part& part, Pass pass, const DecoderShape& shape, const Value& steps, Value mask = {});

  // The new steps' places in the cache, as a list.
  const Value& places() const { return places_; }
  const Value& distances() const { return distances_; }
  // Declares the input position_ids, by which rotary embeddings then turn.
  Value take_positions();
  // The same, unless the fused operator counts the positions itself.
  void take_positions_for(const Rope& rope);

  // Both take merged heads. In a later pass, `cross` takes keys and values from the cache if that keeps them.
  Value self(std::int64_t layer, const Projected& merged, const SelfAttention& options = {});
  Value cross(std::int64_t layer, const Projected& merged, const Value& bias = {}, Value* weights = nullptr);
  void finish();

 private:
  struct Entry {
    Value key;
    Value value;
  };

  bool fuses(const Rope* rope) const;
  Value attend_fused(std::int64_t layer, const Projected& merged, const SelfAttention& options);
  const Value& causal_bias(std::int64_t window, float hidden);
  std::string name(const char* stem, std::int64_t layer, const char* side) const;
  Extents extents(const char* length) const { return {kBatch, shape_.heads.groups, length, shape_.heads.width}; }

  Part& part_;
  Pass pass_;
  DecoderShape shape_;
  Value mask_;
  std::vector<Entry> own_;      // For each layer: the past, and once it has attended, the present.
  std::vector<Entry> encoder_;  // Likewise.
  Value total_;
  Value places_;
  Value distances_;
  Value positions_;
  std::map<std::pair<std::int64_t, float>, Value> biases_;
  std::map<const Rope*, Angles> angles_;
};

// The input attention_mask of a decoder that has one.
Value decoder_mask(Part& part, Pass pass);

// What an encoder gave, as a decoder reads it.
struct Memory {
  Value states;  // Absent where the cache has all that is needed of them.
  Value mask;
  Value bias;
};

// Declares encoder_hidden_states if the pass needs it, and encoder_attention_mask if `has_mask`.
Memory encoder_memory(Part& part, Pass pass, std::int64_t width, bool has_mask);

// The part that turns input_ids and attention_mask into last_hidden_state.
ModelGraph text_encoder_part(std::int64_t width,
                             const std::function<Value(const Value& ids, const Value& mask)>& encode);

using MakeDecoder = std::function<Part(Pass)>;

// Adds decoder_model_merged, and its two halves if they are wanted.
void add_decoders(Parts& parts, const Request& request, const MakeDecoder& make);

}  // namespace onnxq::models
