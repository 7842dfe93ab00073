#pragma once

#include <cstdint>
#include <map>

#include "quantize/codecs/codec.h"

namespace onnxq {

// Symmetric 8-bit codes with a scale for each channel or for the tensor. Unsigned codes are centred on 128.
class EightBitCodec final : public Codec {
 public:
  explicit EightBitCodec(const CodecRequest& request);

  Result multiply(Builder& builder, Activations& activations, const Operand& operand) override;
  ValueId look_up(Builder& builder, ValueId indices) override;
  ValueId unpack() override;

  // Each of these replaces a node that reads the weight, or adds nothing and returns false if no runtime has the
  // operator.
  bool rewrite_conv(Builder& builder, Activations& activations, const Node& conv, ElementType type);
  bool rewrite_attention(Builder& builder, Activations& activations, const Node& attention, ElementType type);
  static bool rewrite_lstm(Builder& builder, const Node& lstm, EightBitCodec& input_weights, EightBitCodec& recurrence);

 private:
  enum class Layout : std::uint8_t {
    kAsStored,
    kTransposed,  // For an LSTM, each direction by itself.
  };

  bool is_unsigned() const { return scheme_.storage == Scheme::Storage::kUint8; }
  bool channels_are_last() const { return (weight_.channels.axis == Axis::kColumns) == (layout_ == Layout::kAsStored); }
  Layout choose_layout() const;
  Dims channel_dims(std::int64_t rank) const;
  ValueId scales(const Dims& dims);
  ValueId channel_scales(const Dims& dims) { return scales(scheme_.per_tensor ? Dims{} : dims); }
  ValueId depth_major_codes();
  ValueId zero_point();
  ValueId to_float(Builder& builder, ValueId codes, ValueId scales);

  const Weight& weight_;
  Scheme scheme_;
  Builder prologue_;
  bool for_lstm_;
  Layout layout_;
  Int8Tensors tensors_;
  ValueId codes_ = kAbsent;
  ValueId transposed_codes_ = kAbsent;
  ValueId zero_point_ = kAbsent;
  ValueId stored_scales_ = kAbsent;
  std::map<Dims, ValueId> scales_;
};

}  // namespace onnxq
